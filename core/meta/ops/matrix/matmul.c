/* Products of two matrices or vectors, alone or added to a third tensor. */
#include "core/meta/factors.h"
#include "core/meta/ops/matrix/operands.h"

/* A row's kind: the dimensions that its operands have besides the contracted one. */
enum {
    ROWS = 1,
    COLUMNS = 2,
    BATCH = 4,
    SUMS_BATCH = 8,
    CONJUGATES = 16,
    MATRICES = ROWS | COLUMNS
};

/* Checks a @ b + addend, and makes its result. The addend may be NULL. */
static struct tensor *product(struct rule *r, const struct tensor *a, const struct tensor *b,
                              const struct tensor *addend, enum dtype dtype)
{
    int kind = r->row->kind;
    struct factors batch = kept_factors(r, kind & BATCH ? 1 : 0);
    struct factors k = FACTORS(contracted(r, REDUCE_SUM));
    struct factors m = kept_factors(r, kind & ROWS ? 1 : 0);
    struct factors n = kept_factors(r, kind & COLUMNS ? 1 : 0);
    struct factors result = JOINED(r, kind & SUMS_BATCH ? NO_FACTORS : batch, m, n);

    input_dims(r, a, JOINED(r, batch, m, k));
    input_dims(r, b, JOINED(r, batch, k, n));
    addend_dims(r, addend, result);
    admit_targets(r);
    struct tensor *out = output_dims(r, result, dtype);

    /* A product is linear in each operand. */
    for (int i = 0; i < SUM_AVG.count; i++) {
        struct placement linear = partial(SUM_AVG.at[i]);
        OFFER(r, {out, linear}, {addend, linear}, {a, linear});
        OFFER(r, {out, linear}, {addend, linear}, {b, linear});
    }
    return out;
}

static void matmul(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    product(r, a, b, NULL, operand_dtype(r, a, b));
}

static void add_matmul(struct rule *r)
{
    const struct tensor *addend = tensor_arg(r, 0), *a = tensor_arg(r, 1), *b = tensor_arg(r, 2);
    enum dtype dtype = operand_dtype(r, a, b);
    operand_dtype(r, addend, a);
    admit_coefficients(r, dtype);
    product(r, a, b, addend, dtype);
}

/* The kernel moves a conjugation from the operands to the result where it can. */
static void dot(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    struct tensor *out = product(r, a, b, NULL, operand_dtype(r, a, b));
    out->is_conj = b->is_conj && a->is_conj != (r->row->kind == CONJUGATES);
}

static const struct op_row rows[] = {
    {"mm", matmul, SHARDS | OUT, .dtypes = NUMBERS, .kind = MATRICES},
    {"bmm", matmul, SHARDS | OUT, .dtypes = NUMBERS, .kind = BATCH | MATRICES},
    {"mv", matmul, OUT, .dtypes = NUMBERS, .kind = ROWS},
    {"dot", dot, SHARDS | OUT, .dtypes = NUMBERS},
    {"vdot", dot, OUT, .dtypes = NUMBERS, .kind = CONJUGATES},
    {"addmm", add_matmul, SHARDS | INPLACE | OUT, .dtypes = NUMBERS, .kind = MATRICES},
    {"baddbmm", add_matmul, SHARDS | INPLACE | OUT, .dtypes = NUMBERS, .kind = BATCH | MATRICES},
    {"addbmm", add_matmul, INPLACE | OUT, .dtypes = NUMBERS, .kind = BATCH | SUMS_BATCH | MATRICES},
    {"addmv", add_matmul, INPLACE | OUT, .dtypes = NUMBERS, .kind = ROWS},
};

FAMILY(matmul, rows);
