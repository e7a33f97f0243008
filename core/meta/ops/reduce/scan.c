/* Ops that work along one dimension and keep it: cumulative ones, sorting, and top-k. */
#include "core/meta/ops/reduce/reduction.h"

enum { LINEAR = 1 };
enum { LAZY_DIM = 1 }; /* the kernel looks at "dim" only if there is work to do */

static int scanned_dim(struct rule *r, const struct tensor *self)
{
    decline_overlapping_targets(r);
    int64_t dim = named_arg(r, "dim")->integer, range = self->ndim ? self->ndim : 1;
    decline_if(r,
               (dim < -range || dim >= range) &&
                   (follows_fake(r) || (numel(self) <= 1 && r->row->kind == LAZY_DIM)),
               "dim %" PRId64 " is out of range", dim);
    return wrap_dim(r, dim, self->ndim);
}

static void offer_other_dims(struct rule *r, const struct tensor *self, int dim)
{
    offer_splits(r, all_dims(self->ndim) & ~DIM(dim));
}

static void accumulate(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    enum dtype dtype = requested_dtype(r, widened_dtype(self->dtype));
    require_kernel_for(r, self, dtype);
    output(r, sizes_of(self), dtype);
    offer_other_dims(r, self, dim);
    if (r->row->partial == LINEAR)
        offer_partials(r, SUM_AVG, NULL, 0);
}

static void logcumsumexp(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    require_kernel_for(r, self, self->dtype);
    output(r, sizes_of(self), self->dtype);
    offer_other_dims(r, self, dim);
}

static void running_extreme(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    require_kernel_for(r, self, self->dtype);
    output(r, sizes_of(self), self->dtype);
    output(r, sizes_of(self), DTYPE_INT64);
    offer_other_dims(r, self, dim);
}

static void sort(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    require_kernel_for(r, self, self->dtype);
    decline_if(r, follows_fake(r) && target_of(r, 0), "FakeTensor gives the outs new strides");
    output_like(r, self, self->dtype);
    output_like(r, self, DTYPE_INT64);
    offer_other_dims(r, self, dim);
}

static void topk(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    int64_t k = int_arg(r, 1), length = self->ndim ? self->size[dim] : 1;
    require(r, k >= 0 && k <= length, "k is %" PRId64 ", but must be from 0 to %" PRId64, k,
            length);
    require_kernel_for(r, self, self->dtype);

    struct shape shape = {0};
    shape_add_all(r, &shape, sizes_of(self));
    shape.size[dim] = k;
    output(r, shape_sizes(&shape), self->dtype);
    output(r, shape_sizes(&shape), DTYPE_INT64);
    offer_other_dims(r, self, dim);
}

static const struct op_row rows[] = {
    {"cumsum", accumulate, SHARDS | OUT | INPLACE, NUMBERS, .partial = LINEAR},
    {"cumprod", accumulate, SHARDS | OUT | INPLACE, .dtypes = NUMBERS},
    {"logcumsumexp", logcumsumexp, SHARDS | OUT, .dtypes = FLOATS | COMPLEXES},
    {"_logcumsumexp", logcumsumexp, SHARDS | OUT, .dtypes = FLOATS | COMPLEXES},
    {"cummax", running_extreme, SHARDS | OUT, REALS | BOOLS, .kind = LAZY_DIM},
    {"cummin", running_extreme, SHARDS | OUT, REALS | BOOLS, .kind = LAZY_DIM},
    {"sort", sort, SHARDS | OUT, .dtypes = REALS | BOOLS},
    {"sort.stable", sort, SHARDS | OUT, .dtypes = REALS | BOOLS},
    {"topk", topk, SHARDS | OUT, .dtypes = REALS},
};

FAMILY(scan, rows);
