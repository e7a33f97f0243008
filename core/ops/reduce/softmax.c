/* Softmax, its logarithm, and their gradients. Mirrors softmax_single_dim_strategy. */
#include "core/ops/reduce/reduction.h"

struct softmax_row {
    struct op_row op;
    bool logarithm;
};

static void softmax_result(struct rule *r, const struct tensor *self, int64_t given_dim,
                           enum dtype dtype)
{
    holds_for_symbols(r);
    decline_overlapping_targets(r);
    int range = self->ndim ? self->ndim : 1;
    kernel_require(r, given_dim >= -range && given_dim < range,
                   "dim %" PRId64 " is not in the range %d to %d", given_dim, -range, range - 1);
    require_kernel_for(r, self, dtype);
    output(r, sizes_of(self), dtype);
    offer_splits(r, all_dims(self->ndim) & ~DIM(wrap_dim(r, given_dim, self->ndim)));
}

static void softmax(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    enum dtype dtype = self->dtype;
    if (bool_arg(r, 2)) {
        decline_if(r, !fake_checks(r) && !numel(self), "self is empty");
        require(r, fake_checks(r), "the CPU kernel does not take half_to_float");
        dtype_set widened = ROW(softmax_row, r)->logarithm ? ONLY(FLOAT16) : HALF_FLOATS;
        require(r, dtype_in(dtype, widened), "half_to_float is set, but self is %s",
                dtype_name(dtype));
        dtype = DTYPE_FLOAT32;
    }
    softmax_result(r, self, int_arg(r, 1), dtype);
}

static void safe_softmax(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    kernel_require(r, !is_complex(self->dtype), "self must not be complex");
    softmax_result(r, self, int_arg(r, 1), has_arg(r, 2) ? dtype_arg(r, 2) : self->dtype);
}

static void softmax_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *result = tensor_arg(r, 1);
    enum dtype dtype = dtype_arg(r, 3);
    decline_if(r, !same_size(grad, result) || grad->dtype != result->dtype,
               "grad_output and output differ in size or dtype");
    decline_if(r, !fake_checks(r) && dtype != grad->dtype, "input_dtype is not grad_output's");
    require_kernel_for(r, grad, grad->dtype);
    softmax_result(r, grad, int_arg(r, 2), dtype);
    bool fake_keeps_order =
        ROW(softmax_row, r)->logarithm && !(is_contiguous(grad) && is_contiguous(result));
    fake_may_differ_if(r, fake_keeps_order);
    layout_varies_if(r, fake_keeps_order && dtype != grad->dtype);
}

static const struct softmax_row rows[] = {
    {.op = {"_softmax", softmax, SHARDS | OUT, FLOATS}},
    {{"_log_softmax", softmax, SHARDS | OUT, FLOATS}, .logarithm = true},
    {.op = {"_safe_softmax", safe_softmax, SHARDS, FLOATS}},
    {.op = {"_softmax_backward_data", softmax_backward, SHARDS | OUT, FLOATS}},
    {{"_log_softmax_backward_data", softmax_backward, SHARDS | OUT, FLOATS}, .logarithm = true},
};

FAMILY(softmax, rows);
