/* Ops that work along one dimension and keep it: cumulative ones, sorting, and top-k. Mirrors
 * scan_single_dim_strategy. */
#include "core/ops/reduce/reduction.h"

struct scan_row {
    struct op_row op;
    bool is_linear;
    bool lazy_dim; /* the kernel looks at "dim" only if there is work to do */
};

static int scanned_dim(struct rule *r, const struct tensor *self)
{
    decline_overlapping_targets(r);
    int64_t dim = named_arg(r, "dim")->integer, range = self->ndim ? self->ndim : 1;
    decline_if(r,
               (dim < -range || dim >= range) &&
                   (fake_checks(r) || (numel(self) <= 1 && ROW(scan_row, r)->lazy_dim)),
               "dim %" PRId64 " is out of range", dim);
    return wrap_dim(r, dim, self->ndim);
}

static void accumulate(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    enum dtype dtype = requested_dtype(r, widened_dtype(self->dtype));
    require_kernel_for(r, self, dtype);
    output(r, sizes_of(self), dtype);
    offer_splits(r, all_dims(self->ndim) & ~DIM(dim));
    if (ROW(scan_row, r)->is_linear)
        offer_partials(r, SUM_AVG, NULL, 0);
}

static void running_value(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    require_kernel_for(r, self, self->dtype);
    output(r, sizes_of(self), self->dtype);
    if (return_count(r) == 2)
        output(r, sizes_of(self), DTYPE_INT64);
    offer_splits(r, all_dims(self->ndim) & ~DIM(dim));
}

static void sort(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    require_kernel_for(r, self, self->dtype);
    decline_if(r, fake_checks(r) && target_of(r, 0), "FakeTensor gives the outs new strides");
    output_like(r, self, self->dtype);
    output_like(r, self, DTYPE_INT64);
    offer_splits(r, all_dims(self->ndim) & ~DIM(dim));
}

static void topk(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = scanned_dim(r, self);
    int64_t k = int_arg(r, 1), length = self->ndim ? self->size[dim] : 1;
    require(r, k >= 0 && k <= length, "k is %" PRId64 ", but must be from 0 to %" PRId64, k,
            length);
    require_kernel_for(r, self, self->dtype);

    struct ints size = sizes_with(r, self, dim, k);
    output(r, size, self->dtype);
    output(r, size, DTYPE_INT64);
    offer_splits(r, all_dims(self->ndim) & ~DIM(dim));
}

static const struct scan_row rows[] = {
    {{"cumsum", accumulate, SHARDS | OUT | INPLACE, NUMBERS}, .is_linear = true},
    {.op = {"cumprod", accumulate, SHARDS | OUT | INPLACE, NUMBERS}},
    {.op = {"logcumsumexp", running_value, SHARDS | OUT, FLOATS | COMPLEXES}},
    {.op = {"_logcumsumexp", running_value, SHARDS | OUT, FLOATS | COMPLEXES}},
    {{"cummax", running_value, SHARDS | OUT, REALS | BOOLS}, .lazy_dim = true},
    {{"cummin", running_value, SHARDS | OUT, REALS | BOOLS}, .lazy_dim = true},
    {.op = {"sort", sort, SHARDS | OUT, REALS | BOOLS}},
    {.op = {"sort.stable", sort, SHARDS | OUT, REALS | BOOLS}},
    {.op = {"topk", topk, SHARDS | OUT, REALS}},
};

FAMILY(scan, rows);
