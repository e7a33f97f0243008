/* Ops that look values up, or draw positions. Mirrors bucketize_single_dim_strategy. */
#include "core/ops/index/indexing.h"
#include "core/ops/pointwise/elementwise.h"
#include "core/rule/targets.h"

static const struct tensor *positions(struct rule *r, const struct tensor *sorted,
                                      const struct tensor *values)
{
    decline_stray_scalars(r);
    bool batches_fit =
        sorted->ndim == 1 || (sorted->ndim && values->ndim == sorted->ndim &&
                              ints_equal((struct ints){sorted->ndim - 1, sorted->size},
                                         (struct ints){values->ndim - 1, values->size}));
    kernel_require(r, batches_fit, "%s must be a vector, or batched like the values",
                   name_of(r, sorted));
    if (numel(values))
        require_kernel(r, result_type(r, OPERANDS(sorted, values)));
    bool narrow = named_arg(r, "out_int32")->integer;
    kernel_require(r, !narrow || sorted->size[sorted->ndim - 1] < INT32_MAX,
                   "%s is too long for out_int32", name_of(r, sorted));
    return output(r, sizes_of(values), narrow ? DTYPE_INT32 : DTYPE_INT64);
}

static const struct tensor *values_arg(struct rule *r, int position)
{
    return is_number(arg(r, position)) ? operand_arg(r, position) : tensor_arg(r, position);
}

static void searchsorted(struct rule *r)
{
    const struct tensor *sorted = tensor_arg(r, 0), *sorter = optional_tensor_arg(r, 5);
    if (has_arg(r, 4))
        kernel_require(r,
                       text_is(text_arg(r, 4), "right") ||
                           (text_is(text_arg(r, 4), "left") && !bool_arg(r, 3)),
                       "side must be left or right, and agree with right");
    if (sorter) {
        require(r, same_size(sorter, sorted), "sorter must have the size of sorted_sequence");
        require_dtype_in(r, sorter, ONLY(INT64));
    }
    const struct tensor *values = values_arg(r, 1), *out = positions(r, sorted, values);
    for (int d = 0; d < values->ndim; d++) {
        bool is_batch = d < sorted->ndim - 1;
        OFFER(r, {out, split(d)}, {values, split(d)}, {is_batch ? sorted : NULL, split(d)},
              {is_batch ? sorter : NULL, split(d)});
    }
    r->sharding.takes_empty_shards = true;
}

static void offer_buckets(struct rule *r, const struct tensor *out, const struct tensor *self,
                          const struct tensor *boundaries)
{
    for (int d = 0; d < self->ndim; d++)
        OFFER(r, {out, split(d)}, {self, split(d)});
    OFFER(r, {out, partial(REDUCE_SUM)}, {boundaries, split(0)});
    if (up_to(r, TORCH_2_15) && !stands_for_number(self))
        untrue_if(r, OFFER_PARTIALS(r, ((struct reduces){2, {REDUCE_MAX, REDUCE_MIN}}), out, self),
                  true, LOSES_NAN);
}

static void bucketize(struct rule *r)
{
    const struct tensor *self = values_arg(r, 0), *boundaries = tensor_arg(r, 1);
    kernel_require(r, boundaries->ndim == 1, "boundaries must be a vector");
    const struct tensor *out = positions(r, boundaries, self);
    offer_buckets(r, out, self, boundaries);
}

static void isin(struct rule *r)
{
    const struct tensor *elements = values_arg(r, 0), *tests = values_arg(r, 1);
    decline_stray_scalars(r);
    require_kernel(r, elements->dtype);
    require_kernel(r, tests->dtype);
    decline_if(r, !is_contiguous(tests) && tests->ndim > 1,
               "the kernel may fail to view test_elements");
    layout_varies_unless_plain(r);
    const struct tensor *out = output(r, sizes_of(elements), DTYPE_BOOL);
    for (int d = 0; d < elements->ndim; d++)
        OFFER(r, {out, split(d)}, {elements, split(d)});
    r->sharding.is_approximate = true;
}

static void multinomial(struct rule *r)
{
    enum { MOST_CATEGORIES = 1 << 24 };
    const struct tensor *self = tensor_arg(r, 0);
    int64_t samples = int_arg(r, 1);
    require(r, self->ndim == 1 || self->ndim == 2, "self must be a vector or a matrix");
    int64_t categories = self->size[self->ndim - 1];
    require_kernel(r, self->dtype);
    kernel_require(r, samples > 0 && (bool_arg(r, 2) || samples <= categories),
                   "num_samples cannot be %" PRId64, samples);
    kernel_require(r, categories <= MOST_CATEGORIES, "self has over 2^24 categories");
    decline_if(r, !numel(self), "self is empty");
    decline_overlapping_targets(r);
    const struct tensor *out =
        output(r, self->ndim == 1 ? INTS(samples) : INTS(self->size[0], samples), DTYPE_INT64);
    if (self->ndim == 2)
        OFFER(r, {out, split(0)}, {self, split(0)});
}

static const struct op_row rows[] = {
    {"searchsorted.Tensor", searchsorted, SHARDS | OUT, REALS},
    {"searchsorted.Scalar", searchsorted, SHARDS | OUT, REALS},
    {"bucketize.Tensor", bucketize, SHARDS | OUT, REALS},
    {"bucketize.Scalar", bucketize, SHARDS, REALS},
    {"isin.Tensor_Tensor", isin, SHARDS | DECOMPOSED, REALS},
    {"isin.Tensor_Scalar", isin, SHARDS | DECOMPOSED, REALS},
    {"isin.Scalar_Tensor", isin, SHARDS | DECOMPOSED, REALS},
    {"multinomial", multinomial, SHARDS | OUT, FLOATS},
};

FAMILY(lookups, rows);
