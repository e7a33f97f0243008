/* Products of two matrices or vectors, alone or added to a third tensor. Mirrors
 * mm_single_dim_strategy and its neighbours. */
#include "core/ops/matrix/matmul.h"

#include "core/rule/factors.h"

struct tensor *product(struct rule *r, const struct tensor *a, const struct tensor *b,
                       const struct tensor *addend, enum dtype dtype)
{
    const struct product_row *row = ROW(product_row, r);
    struct factors batch =
        row->sums_batch ? FACTORS(contracted(r, REDUCE_SUM)) : kept_factors(r, row->batch);
    struct factors k = FACTORS(row->activates ? whole(r, -1) : contracted(r, REDUCE_SUM));
    struct factors m = kept_factors(r, row->rows);
    struct factors n = kept_factors(r, row->columns);
    struct factors result = JOINED(r, row->sums_batch ? NO_FACTORS : batch, m, n);

    input_dims(r, a, JOINED(r, batch, m, k));
    input_dims(r, b, JOINED(r, batch, k, n));
    addend_dims(r, addend, result);
    decline_overlapping_targets(r);
    struct tensor *out = output_dims(r, result, dtype);
    if (has_empty_input(r))
        decline_cast_targets(r);

    /* A product is linear in each operand. */
    for (int i = 0; i < SUM_AVG.count && !row->activates; i++) {
        struct placement linear = partial(SUM_AVG.at[i]);
        OFFER(r, {out, linear}, {addend, linear}, {a, linear});
        OFFER(r, {out, linear}, {addend, linear}, {b, linear});
    }
    r->sharding.is_approximate = true;
    return out;
}

static void matmul(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    product(r, a, b, NULL, operand_dtype(r, a, b));
}

static void add_matmul(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *addend = tensor_arg(r, 0), *a = tensor_arg(r, 1), *b = tensor_arg(r, 2);
    enum dtype dtype = operand_dtype(r, a, b);
    decline_if(r, schema_has(r, SCHEMA_OUT) && addend->dtype != dtype,
               "the kernel may convert self as it copies it to out");
    operand_dtype(r, addend, a);
    admit_coefficients(r, dtype);
    const struct tensor *out = product(r, a, b, addend, dtype), *target = target_of(r, 0);

    /* addbmm_ grows a smaller self, and addmv returns it as it is when there is nothing to add. */
    bool grows = ROW(product_row, r)->sums_batch && target == addend;
    decline_if(r, !same_size(addend, out) && (grows || (out->ndim == 1 && !numel(a))),
               "self is not broadcast as usual");
    if (out->ndim == 1 && !same_size(addend, out))
        kernel_needs_elements(r, a, ~(dim_set)0);

    /* The kernel works in place if out is self. */
    if (target && target->id == addend->id && target->storage != a->storage &&
        target->storage != b->storage)
        r->flags |= MAY_ALIAS;
}

static void add_matmul_activation(struct rule *r)
{
    decline_if(r, !is_floating(tensor_arg(r, 0)->dtype), "self is not floating-point");
    add_matmul(r);
}

/* The kernel moves a conjugation from the operands to the result where it can. */
static void dot(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    struct tensor *out = product(r, a, b, NULL, operand_dtype(r, a, b));
    out->is_conj = b->is_conj && a->is_conj != ROW(product_row, r)->conjugates;
}

static const struct product_row rows[] = {
    {{"mm", matmul, SHARDS | OUT, NUMBERS}, .rows = 1, .columns = 1},
    {{"bmm", matmul, SHARDS | OUT, NUMBERS}, .batch = 1, .rows = 1, .columns = 1},
    {{"mv", matmul, SHARDS | DECOMPOSED | OUT, NUMBERS}, .rows = 1},
    {.op = {"dot", dot, SHARDS | OUT, NUMBERS}},
    {{"vdot", dot, SHARDS | DECOMPOSED | OUT, NUMBERS}, .conjugates = true},
    {{"addmm", add_matmul, SHARDS | INPLACE | OUT, NUMBERS}, .rows = 1, .columns = 1},
    {{"_addmm_activation", add_matmul_activation, SHARDS | DECOMPOSED | OUT, FLOATS},
     .activates = true,
     .rows = 1,
     .columns = 1},
    {{"baddbmm", add_matmul, SHARDS | INPLACE | OUT, NUMBERS}, .batch = 1, .rows = 1, .columns = 1},
    {{"addbmm", add_matmul, SHARDS | INPLACE | OUT, NUMBERS},
     .batch = 1,
     .sums_batch = true,
     .rows = 1,
     .columns = 1},
    {{"addmv", add_matmul, SHARDS | DECOMPOSED | INPLACE | OUT, NUMBERS}, .rows = 1},
};

FAMILY(matmul, rows);
