/* Ops that read or write single elements: gather, scatter, take, put and masked_scatter. Mirrors
 * gather_single_dim_strategy and scatter_single_dim_strategy. */
#include "core/ops/index/indexing.h"

struct scatter_row {
    struct op_row op;
    enum { ASSIGN, ADD, OLD_REDUCE, NEW_REDUCE } update;
};

/* The index must fit inside the tensor, except along `free_dim`. */
static void require_within(struct rule *r, const struct tensor *index, const struct tensor *tensor,
                           int free_dim)
{
    bool fits = ndim_or_one(index) == ndim_or_one(tensor);
    for (int d = 0; fits && d < ndim_or_one(index); d++)
        fits = d == free_dim || !size_less(r, size_or_one(tensor, d), size_or_one(index, d));
    require(r, fits, "index has size %s, which does not fit within %s's %s",
            ints_text(r, sizes_of(index)), name_of(r, tensor), ints_text(r, sizes_of(tensor)));
}

static int check_index(struct rule *r, const struct tensor *self, const struct tensor *index)
{
    int dim = wrap_dim(r, int_arg(r, 1), self->ndim);
    decline_stray_scalars(r);
    if (numel(index)) {
        require_dtype_in(r, index, INDEX_DTYPES);
        require_within(r, index, self, dim);
        kernel_require(r, size_or_one(self, dim), "self's dimension %d is empty", dim);
    }
    return dim;
}

/* The kernel looks for shared memory after it has resized out. */
static void check_gather_overlap(struct rule *r, const struct tensor *result)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2), *out = target_of(r, 0);
    if (!out || fake_checks(r) || !numel(result))
        return;
    if (!same_size(out, result))
        out = scratch_view(r, out, sizes_of(result), strides_of(result));
    enum overlap overlap = overlap_of(out, self);
    require(r, overlap != OVERLAP_FULL && overlap != OVERLAP_PARTIAL, "out overlaps self");
    require(r, overlap_of(out, index) != OVERLAP_PARTIAL, "out partly overlaps index");
}

static const char MISALIGNED[] =
    "tensors whose sizes differ would be sharded alike, and so not line up";

static void offer_gather(struct rule *r, const struct tensor *out, int dim)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    if (self->ndim && dim < index->ndim) {
        struct placement masked = mask_partial(self->ndim, self->size, dim);
        if (index->size[dim] == 1)
            OFFER(r, {out, masked}, {self, shard(dim)}, {index, masked});
        OFFER(r, {out, shard(dim)}, {index, shard(dim)});
        needs_maskable_shards(r, self, dim);
    }
    for (int d = 0; d < self->ndim && self->ndim == index->ndim; d++)
        if (d != dim)
            untrue_if(r, offer_for_all(r, split(d)), self->size[d] != index->size[d], MISALIGNED);
}

static void gather(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    int dim = check_index(r, self, index);
    const struct tensor *out = output(r, sizes_of(index), self->dtype);
    check_gather_overlap(r, out);
    offer_gather(r, out, dim);
}

static void check_reduction(struct rule *r, const struct tensor *self, const struct tensor *index)
{
    static const char *const names[] = {"add", "multiply", "sum", "prod", "mean", "amax", "amin"};
    enum { FIRST_NEW = 2, MEAN = 4, COUNT = 7 };
    if (ROW(scatter_row, r)->update < OLD_REDUCE)
        return;
    int name = text_find(text_arg(r, 4), names, COUNT);
    require(r, name >= 0, "reduce cannot be \"%.*s\"", TEXT_ARGS(text_arg(r, 4)));
    decline_if(r, (name >= FIRST_NEW) != (ROW(scatter_row, r)->update == NEW_REDUCE),
               "reduce names a reduction of the other scatter op");
    bool ordered = name > MEAN || (name == MEAN && self->dtype == DTYPE_BOOL);
    decline_if(r, ordered && !dtype_in(self->dtype, name > MEAN ? REALS | BOOLS : REALS),
               "no rule covers this reduction of %s", dtype_name(self->dtype));
    decline_if(r, name == MEAN && !numel(index) && !dtype_in(index->dtype, INDEX_DTYPES),
               "index is empty, and of no integer type");
}

static void offer_scatter(struct rule *r, const struct tensor *source, int dim)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    /* DTensor looks at the source's size for scatter, but not for scatter_add. */
    const struct tensor *alike = source && ROW(scatter_row, r)->update == ASSIGN ? source : index;
    for (int d = 0; d < self->ndim && self->ndim == index->ndim && self->ndim == alike->ndim; d++)
        if (d != dim && self->size[d] == index->size[d] && alike->size[d] == index->size[d])
            untrue_if(r, offer_for_all(r, split(d)),
                      source && (source->ndim != self->ndim || source->size[d] != self->size[d]),
                      MISALIGNED);
    r->sharding.takes_empty_shards = true;
}

static void scatter(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    const struct tensor *source = is_number(arg(r, 3)) ? NULL : tensor_arg(r, 3);
    int dim = check_index(r, self, index);
    check_reduction(r, self, index);
    if (!source)
        decline_unless_number_fits(r, arg(r, 3), self->dtype);
    else
        require_same_dtype(r, source, self);
    if (source && numel(index))
        require_within(r, index, source, -1);
    output(r, sizes_of(self), self->dtype);
    offer_scatter(r, source, dim);
}

static void check_flat_index(struct rule *r, const struct tensor *self, const struct tensor *index)
{
    decline_stray_scalars(r);
    require_dtype_in(r, index, ONLY(INT64));
    kernel_require(r, numel(self) || !numel(index), "self is empty, so no index fits it");
}

static void take(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 1);
    check_flat_index(r, self, index);
    struct tensor *out = output(r, sizes_of(index), self->dtype);
    if (target_of(r, 0) && !off_cpu(r))
        set_iterated(out, &index, 1);
    for (int d = 0; d < index->ndim; d++)
        OFFER(r, {out, split(d)}, {index, split(d)});
    OFFER_PARTIALS(r, SUM_AVG, out, self);
    r->sharding.is_approximate = true;
}

static void put(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 1);
    const struct tensor *source = tensor_arg(r, 2);
    check_flat_index(r, self, index);
    require_same_dtype(r, source, self);
    kernel_require(r, numel(source) == numel(index), "source and index differ in length");
    output_like(r, self, self->dtype);
}

static void masked_scatter(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *mask = tensor_arg(r, 1);
    decline_stray_scalars(r);
    require_same_dtype(r, tensor_arg(r, 2), self);
    require_dtype_in(r, mask, BOOLS);
    struct ints size = broadcast_sizes(r, sizes_of(self), sizes_of(mask));
    OFFER_PARTIALS(r, SUM_AVG, self, tensor_arg(r, 2), output(r, size, self->dtype));
}

static void masked_scatter_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *mask = tensor_arg(r, 1);
    require_dtype_in(r, mask, BOOLS);
    decline_if(r, !expands_to(sizes_of(mask), sizes_of(grad)), "mask does not fit grad_output");
    for (int d = 0; d < ints_arg(r, 2).count; d++)
        decline_if(r, ints_arg(r, 2).at[d] < 0, "sizes holds a negative number");
    output(r, ints_arg(r, 2), grad->dtype);
}

static const struct scatter_row rows[] = {
    {.op = {"gather", gather, .flags = SHARDS | OUT}},
    {{"scatter.src", scatter, .flags = SHARDS | INPLACE | OUT}, .update = ASSIGN},
    {{"scatter.value", scatter, .flags = SHARDS | INPLACE | OUT}, .update = ASSIGN},
    {{"scatter_add", scatter, .flags = SHARDS | INPLACE | OUT}, .update = ADD},
    {{"scatter.reduce", scatter, .flags = SHARDS | INPLACE | OUT}, .update = OLD_REDUCE},
    {{"scatter.value_reduce", scatter, .flags = SHARDS | INPLACE | OUT}, .update = OLD_REDUCE},
    {{"scatter_reduce.two", scatter, .flags = SHARDS | INPLACE | OUT}, .update = NEW_REDUCE},
    {.op = {"take", take, .flags = SHARDS | DECOMPOSED | OUT}},
    {.op = {"put", put, .flags = INPLACE | OUT}},
    {.op = {"masked_scatter", masked_scatter, .flags = SHARDS | INPLACE | OUT}},
    {.op = {"masked_scatter_backward", masked_scatter_backward, .flags = 0}},
};

FAMILY(scatter, rows);
