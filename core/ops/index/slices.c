/* Ops that read or write whole slices along one dimension, chosen by a vector of indices. Mirrors
 * index_select_single_dim_strategy and its neighbours. */
#include "core/ops/index/indexing.h"

struct slices_row {
    struct op_row op;
    enum { COPY, ADD, REDUCE } update;
};

static void require_vector(struct rule *r, const struct tensor *index, dtype_set dtypes)
{
    decline_stray_scalars(r);
    kernel_require(r, index->ndim <= 1, "index must be a vector, but its size is %s",
                   ints_text(r, sizes_of(index)));
    require_dtype_in(r, index, dtypes);
}

static void require_something_to_index(struct rule *r, const struct tensor *self, int dim,
                                       const struct tensor *index)
{
    /* Whether the kernel notices depends on the path that it takes. */
    decline_if(r, numel(index) && size_or_one(self, dim) == 0, "self's dimension %d is empty", dim);
}

static int slice_dim(struct rule *r, const struct tensor *self)
{
    int64_t dim = int_arg(r, 1);
    decline_if(r, fake_checks(r) && (dim < -ndim_or_one(self) || dim >= ndim_or_one(self)),
               "dim %" PRId64 " is out of range", dim);
    return wrap_dim(r, dim, self->ndim);
}

static void offer_other_dims(struct rule *r, const struct tensor *out, const struct tensor *self,
                             const struct tensor *source, int dim)
{
    for (int d = 0; d < self->ndim; d++)
        if (d != dim)
            OFFER(r, {out, split(d)}, {self, split(d)}, {source, split(d)});
}

static void select_slices(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    int dim = slice_dim(r, self);
    require_vector(r, index, INDEX_DTYPES);
    require_something_to_index(r, self, dim, index);
    kernel_require(r, self->ndim || numel(index) == 1, "a 0-d self takes exactly one index");
    decline_if(r, is_sharded(r) && !self->ndim && dim != int_arg(r, 1), "self is 0-d");

    struct ints size = sizes_with(r, self, dim, numel(index));
    const struct tensor *out = output(r, size, self->dtype);
    offer_other_dims(r, out, self, NULL, dim);
    OFFER(r, {out, split(dim)}, {index, split(0)});
    OFFER_PARTIALS(r, SUM_AVG_MIN_MAX, out, self);
}

static void check_source(struct rule *r, const struct tensor *self, int dim,
                         const struct tensor *index, const struct tensor *source)
{
    require_same_dtype(r, source, self);
    decline_if(r, self->ndim != source->ndim && (!self->ndim || !source->ndim),
               "only one of self and source is 0-d");
    bool fits = source->ndim == self->ndim && size_or_one(source, dim) == numel(index);
    for (int d = 0; fits && d < self->ndim; d++)
        fits = d == dim || source->size[d] == self->size[d];
    kernel_require(r, fits, "source has size %s, but self has %s and there are %" PRId64 " indices",
                   ints_text(r, sizes_of(source)), ints_text(r, sizes_of(self)), numel(index));
}

static void check_operation(struct rule *r, enum dtype dtype)
{
    static const char *const reductions[] = {"prod", "mean", "amax", "amin"};
    if (ROW(slices_row, r)->update == REDUCE) {
        kernel_require(r, text_find(text_arg(r, 4), reductions, 4) >= 0,
                       "reduce must be prod, mean, amax or amin");
        decline_if(r, !dtype_in(dtype, REALS), "no rule covers reducing %s", dtype_name(dtype));
    } else if (ROW(slices_row, r)->update == ADD) {
        const struct value *alpha = arg(r, 4);
        decline_unless_number_fits(r, alpha, dtype);
        decline_if(r,
                   fake_checks(r) && alpha->kind > VALUE_INT &&
                       !(alpha->kind == VALUE_FLOAT ? is_inexact(dtype) : is_complex(dtype)),
                   "alpha is of a higher kind than self");
    }
}

static void write_slices(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    const struct tensor *source = tensor_arg(r, 3);
    int dim = slice_dim(r, self);
    require_vector(r, index, ROW(slices_row, r)->update == COPY ? ONLY(INT64) : INDEX_DTYPES);
    check_source(r, self, dim, index, source);
    check_operation(r, self->dtype);
    require_something_to_index(r, self, dim, index);
    decline_if(r, fake_checks(r) && ROW(slices_row, r)->update == REDUCE && !numel(index),
               "index is empty");

    decline_if(r, is_sharded(r) && target_of(r, 0) && !numel(index), "index is empty");
    const struct tensor *out = output(r, sizes_of(self), self->dtype);
    /* The decomposition broadcasts source along its dimensions of size 1. */
    r->sharding.is_approximate = numel(index) == 1 || dims_of_size(sizes_of(source), 1);
    offer_other_dims(r, out, self, source, dim);
    if (ROW(slices_row, r)->update != REDUCE)
        OFFER(r, {out, partial(REDUCE_SUM)}, {self, partial(REDUCE_SUM)},
              {source, partial(REDUCE_SUM)});
}

static void fill_slices(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *index = tensor_arg(r, 2);
    const struct tensor *value = optional_tensor_arg(r, 3);
    int dim = slice_dim(r, self);
    require_vector(r, index, ONLY(INT64));
    require_something_to_index(r, self, dim, index);
    if (is_number(arg(r, 3)))
        decline_unless_number_fits(r, arg(r, 3), self->dtype);
    else
        require(r, tensor_arg(r, 3)->ndim == 0, "value must be 0-d");
    bool complex = value ? is_complex(value->dtype) : arg(r, 3)->kind == VALUE_COMPLEX;
    decline_if(r, complex && !is_complex(self->dtype), "value is complex");

    struct tensor *out = output_like(r, self, self->dtype);
    fake_may_differ_if(r, !is_dense(self));
    offer_other_dims(r, out, self, NULL, dim);
    struct reduces reduces = {3, {REDUCE_AVG, REDUCE_MAX, REDUCE_MIN}};
    OFFER_PARTIALS(r, value ? SUM_AVG_MIN_MAX : reduces, out, self, value);
}

static const struct slices_row rows[] = {
    {.op = {"index_select", select_slices, .flags = SHARDS | OUT}},
    {{"index_copy", write_slices, .flags = SHARDS | DECOMPOSED | INPLACE | OUT}, .update = COPY},
    {{"index_add", write_slices, .flags = SHARDS | DECOMPOSED | INPLACE | OUT}, .update = ADD},
    {{"index_reduce", write_slices, .flags = SHARDS | INPLACE | OUT}, .update = REDUCE},
    {.op = {"index_fill.int_Scalar", fill_slices, .flags = SHARDS | INPLACE | OUT | MAY_OVERLAP}},
    {.op = {"index_fill.int_Tensor", fill_slices, .flags = SHARDS | INPLACE | OUT | MAY_OVERLAP}},
};

FAMILY(slices, rows);
