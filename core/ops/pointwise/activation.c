/* Activation functions and dropout. */
#include "core/ops/pointwise/activation.h"

#include <math.h>

static void activation(struct rule *r)
{
    decline_unfit_scalars(r, pointwise(r, OPERANDS(tensor_arg(r, 0))));
}

static void celu(struct rule *r)
{
    activation(r);
    require(r, number_arg(r, 1) != 0, "alpha is zero");
}

void check_approximation(struct rule *r)
{
    struct text approximate = named_arg(r, "approximate")->text;
    kernel_require(r, text_is(approximate, "none") || text_is(approximate, "tanh"),
                   "approximate must be \"none\" or \"tanh\"");
}

static void gelu(struct rule *r)
{
    check_approximation(r);
    activation(r);
}

static void softshrink(struct rule *r)
{
    activation(r);
    require(r, number_arg(r, 1) >= 0, "lambd is negative");
    decline_if(r, isinf(number_arg(r, 1)), "lambd is infinite");
}

static void threshold(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    bool floats = arg(r, 1)->kind == VALUE_FLOAT || arg(r, 2)->kind == VALUE_FLOAT;
    decline_if(r, floats && !is_floating(self->dtype) && fake_checks(r),
               "self is %s, but threshold or value is a float", dtype_name(self->dtype));
    activation(r);
    if (is_sharded(r) && number_arg(r, 2) > number_arg(r, 1))
        untrue_if(r, self->ndim, true,
                  "a value above the threshold does not keep the order of maxima");
}

/* For the kernels that write to a tensor made like self. */
static void output_like_self(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel(r, self->dtype);
    output_pointwise(r, scratch_like(r, self, self->dtype));
}

static void cut_to_range(struct rule *r)
{
    (target_of(r, 0) ? activation : output_like_self)(r);
}

static void hardtanh(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    cut_to_range(r);
    decline_unfit_scalars(r, self->dtype);
    if (self->dtype == DTYPE_UINT8 && (number_arg(r, 1) < 0 || number_arg(r, 2) < 0)) {
        kernel_require(r, !up_to(r, TORCH_2_14), "self is unsigned, but a bound is negative");
        decline(r, "self is unsigned, and a bound is negative");
    }
}

/* DTensor drops the candidates that would leave a rank no element. */
static bool has_too_few_to_shard(const struct rule *r, const struct tensor *input)
{
    for (int d = 0; d < input->ndim; d++) {
        int64_t ranks = 1;
        for (int m = 0; m < mesh_of(r, input)->ndim; m++)
            if (is_shard(input->spec.placements[m]) && input->spec.placements[m].dim == d)
                ranks *= mesh_of(r, input)->shape[m];
        if (ranks > 1 && input->size[d] < ranks)
            return true;
    }
    return false;
}

static void log_sigmoid(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel(r, self->dtype);
    decline_if(r, r->device.type > DEVICE_CUDA, "the buffer's size depends on the device");
    layout_varies_unless_plain(r);
    const struct tensor *out =
        off_cpu(r) ? output_like(r, self, self->dtype) : output(r, sizes_of(self), self->dtype);
    const struct tensor *buffer = output(r, off_cpu(r) ? INTS(0) : sizes_of(self), self->dtype);
    if (is_sharded(r) && off_cpu(r) && is_sharded_along(r, self, ~DIM(0))) {
        decline_if(r, has_too_few_to_shard(r, self), "DTensor may gather a tensor this small");
        depart(r, DTENSOR_REFUSES,
               "DTensor shards the empty buffer along a dimension that it lacks");
    }
    for (int d = 0; d < self->ndim; d++)
        OFFER(r, {out, split(d)}, {off_cpu(r) && d ? NULL : buffer, split(d)}, {self, split(d)});
}

static void prelu(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *weight = tensor_arg(r, 1);
    require_same_dtype(r, self, weight);
    (expands_to(sizes_of(weight), sizes_of(self)) ? output_like_self : binary)(r);
}

static void rrelu(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *noise = tensor_arg(r, 1);
    kernel_require(r, same_size(self, noise), "self has size %s, but noise has size %s",
                   ints_text(r, sizes_of(self)), ints_text(r, sizes_of(noise)));
    require_kernel(r, self->dtype);
    decline_unfit_scalars(r, self->dtype);
    decline_if(r, noise->dtype != self->dtype || !(number_arg(r, 2) <= number_arg(r, 3)),
               "no rule covers this noise or its bounds");
    decline_if(r,
               bool_arg(r, 4) && !fake_checks(r) &&
                   (!is_contiguous(noise) || self->dtype == DTYPE_FLOAT16),
               "no rule covers drawing this noise");
    layout_varies_unless_plain(r);
    output_pointwise(r, scratch(r, sizes_of(self), self->dtype));
    if (bool_arg(r, 4))
        untrue_unless(r, noise, STAYS, 0, "the noise would be written to a redistributed copy");
}

const struct tensor *glu_half(struct rule *r, const struct tensor *self, int64_t dim_given)
{
    kernel_require(r, self->ndim > 0, "self has no dimensions");
    int dim = wrap_dim(r, dim_given, self->ndim);
    require(r, self->size[dim] % 2 == 0, "self has the odd size %" PRId64 " in dim %d",
            self->size[dim], dim);
    struct tensor *half = scratch_view(r, self, sizes_of(self), strides_of(self));
    half->size[dim] /= 2;
    return half;
}

static void glu(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0), *half = glu_half(r, self, int_arg(r, 1));
    require_kernel(r, self->dtype);
    fake_may_differ_if(r, overlaps_itself(self));
    output_scratch(r, elementwise(r, OPERANDS(half), DTYPE_NONE, self->dtype));
    offer_splits(r, all_dims(self->ndim) & ~DIM(wrap_dim(r, int_arg(r, 1), self->ndim)));
}

static void native_dropout(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    double p = number_arg(r, 1);
    bool train = !has_arg(r, 2) || bool_arg(r, 2);
    decline_if(r, train && (!is_floating(input->dtype) || !(p >= 0 && p <= 1)),
               "no rule covers this input with this p");
    layout_varies_if(r, !train || !has_arg(r, 2) || p == 0 || !numel(input));
    struct tensor *mask = scratch_like(r, input, numel(input) ? DTYPE_BOOL : input->dtype);
    if (!numel(input))
        output_input(r, input);
    else if (train && !off_cpu(r))
        output_scratch(r, promoted(r, OPERANDS(input, mask)));
    else
        output_like(r, input, input->dtype);
    output_pointwise(r, mask);
}

static const struct pointwise_row rows[] = {
    {{"relu", activation, EXACT, REALS}, .partials = RISING},
    {{"threshold", threshold, UNGUARDED, REALS}, .partials = RISING},
    {{"hardshrink", activation, EXACT, FLOATS}, .partials = RISING},
    {.op = {"hardtanh", hardtanh, EXACT, REALS}},
    {.op = {"relu6", cut_to_range, EXACT, REALS}},
    {.op = {"hardsigmoid", activation, EXACT, FLOATS}},
    {.op = {"hardswish", activation, EXACT | DECOMPOSED, FLOATS}},
    {.op = {"leaky_relu", activation, EXACT, FLOATS}},
    {.op = {"elu", activation, EXACT, FLOATS}},
    {.op = {"selu", activation, EXACT, FLOATS}},
    {.op = {"celu", celu, EXACT, FLOATS}},
    {.op = {"softplus", activation, EXACT, FLOATS}},
    {.op = {"softshrink", softshrink, EXACT, FLOATS}},
    {.op = {"gelu", gelu, EXACT, FLOATS}},
    {.op = {"mish", activation, EXACT, FLOATS}},
    {.op = {"silu", unary, EXACT, INEXACT}},
    {.op = {"log_sigmoid_forward", log_sigmoid, SHARDS | DECOMPOSED, FLOATS}},
    {.op = {"_prelu_kernel", prelu, DECOMPOSED | SHARDS, FLOATS}},
    {.op = {"rrelu_with_noise", rrelu, SHARDS | INPLACE, FLOATS}},
    {.op = {"glu", glu, SHARDS | DECOMPOSED | OUT | CASTS, FLOATS}},
    {.op = {"native_dropout", native_dropout, .flags = SHARDS}},
};

FAMILY(activation, rows);
