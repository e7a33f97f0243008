/* Activation functions and dropout. */
#include "core/ops/pointwise/activation.h"

#include <math.h>

/* The steps of the ops' references. */
static const char CUTS_OFF[] = "(0)z0";
static const char SHRINKS[] = "((0))z0";
static const char SHIFTS[] = "~(0)0((0)(0)((0)(0)z))";
static const char LEAKS[] = "(0)0(0)";
static const char SATURATES[] = "(0)(0)(((0)))";
static const char CURVES[] = "(0)0(((0)))";
static const char LEVELS_OFF[] = "~((((0))(0)z))";
static const char BOUNDED[] = "~(0)z0";
static const char GATED[] = "~0((((0))0))";
static const char HARD_GATED[] = "~(0((((0))(0)z)))";
static const char GAUSSIAN[] = "(0)(((0)))";
static const char SOFTENS[] = "~((0))0((((0))))";

static void activation(struct rule *r)
{
    decline_unfit_scalars(r,
                          pointwise(r, OPERANDS(tensor_arg(r, 0)), ROW(pointwise_row, r)->steps));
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
    const char *steps = r->device.type == DEVICE_CUDA ? "(0)0((0)(0)((0)(0)z))" : SHIFTS;
    if (up_to(r, TORCH_2_15))
        steps = "((0))(0((0)))(0)";
    decline_unfit_scalars(r, pointwise(r, OPERANDS(tensor_arg(r, 0)), steps));
    require(r, number_arg(r, 1) >= 0, "lambd is negative");
    decline_if(r, isinf(number_arg(r, 1)), "lambd is infinite");
}

static void threshold(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    bool floats = arg(r, 1)->kind == VALUE_FLOAT || arg(r, 2)->kind == VALUE_FLOAT;
    decline_if(r, floats && !is_floating(self->dtype) && follows_fake(r),
               "self is %s, but threshold or value is a float", dtype_name(self->dtype));
    activation(r);
}

static void cut_to_range(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel(r, self->dtype);
    if (follows_fake(r) || target_of(r, 0))
        activation(r);
    else
        output_like(r, self, self->dtype);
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

static void log_sigmoid(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel(r, self->dtype);
    if (!follows_fake(r)) {
        output(r, sizes_of(self), self->dtype);
        output(r, sizes_of(self), self->dtype);
        return;
    }
    output_scratch(r, stepwise(r, OPERANDS(self), self->dtype, self->dtype, "(z0)(0)"));
    decline_if(r, r->device.type != DEVICE_CPU && r->device.type != DEVICE_CUDA,
               "the buffer's size depends on the device");
    if (r->device.type == DEVICE_CUDA)
        output(r, INTS(0), self->dtype);
    else
        output_scratch(r, promoted(r, OPERANDS(self)));
}

static void prelu(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *weight = tensor_arg(r, 1);
    require_same_dtype(r, self, weight);
    if (follows_fake(r) || !expands_to(sizes_of(weight), sizes_of(self))) {
        pointwise(r, OPERANDS(self, weight), "(0)0(10)");
        return;
    }
    require_kernel(r, self->dtype);
    output_like(r, self, self->dtype);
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
               bool_arg(r, 4) && !follows_fake(r) &&
                   (!is_contiguous(noise) || self->dtype == DTYPE_FLOAT16),
               "no rule covers drawing this noise");
    output_pointwise(r, follows_fake(r) ? empty_like(r, self, self->dtype)
                                        : scratch(r, sizes_of(self), self->dtype));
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
    const struct tensor *self = tensor_arg(r, 0);
    self = follows_fake(r) ? converted(r, self, opmath_dtype(self->dtype)) : self;
    const struct tensor *half = glu_half(r, self, int_arg(r, 1));
    require_kernel(r, self->dtype);
    output_scratch(r, stepwise(r, OPERANDS(half), DTYPE_NONE, tensor_arg(r, 0)->dtype, "0(0)"));
}

static void native_dropout(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    double p = number_arg(r, 1);
    bool train = has_arg(r, 2) ? bool_arg(r, 2) : !follows_fake(r);
    decline_if(r, train && (!is_floating(input->dtype) || !(p >= 0 && p <= 1)),
               "no rule covers this input with this p");
    if (follows_fake(r)) {
        struct tensor *mask = empty_like(r, input, DTYPE_BOOL);
        if (!train || p == 0)
            output_input(r, input);
        else if (p == 1)
            output_scratch(r, empty_like(r, input, input->dtype));
        else
            output_scratch(r,
                           stepwise(r, OPERANDS(mask, input), input->dtype, input->dtype, "(01)"));
        output_pointwise(r, mask);
    } else if (numel(input) == 0) {
        output_input(r, input);
        output_like(r, input, input->dtype);
    } else {
        struct tensor *mask = scratch_like(r, input, DTYPE_BOOL);
        output_scratch(r, train ? promoted(r, OPERANDS(input, mask))
                                : scratch_like(r, input, input->dtype));
        output_scratch(r, mask);
    }
}

static const struct pointwise_row rows[] = {
    {{"relu", activation, EXACT, REALS}, .partials = RISING, .steps = CUTS_OFF},
    {{"threshold", threshold, UNGUARDED, REALS}, .partials = RISING, .steps = CUTS_OFF},
    {{"hardshrink", activation, EXACT, FLOATS}, .partials = RISING, .steps = SHRINKS},
    {{"hardtanh", hardtanh, EXACT, REALS}, .steps = BOUNDED},
    {{"relu6", cut_to_range, EXACT, REALS}, .steps = BOUNDED},
    {{"hardsigmoid", activation, EXACT, FLOATS}, .steps = LEVELS_OFF},
    {{"hardswish", activation, EXACT | DECOMPOSED, FLOATS}, .steps = HARD_GATED},
    {{"leaky_relu", activation, EXACT, FLOATS}, .steps = LEAKS},
    {{"elu", activation, EXACT, FLOATS}, .steps = SATURATES},
    {{"selu", activation, EXACT, FLOATS}, .steps = SATURATES},
    {{"celu", celu, EXACT, FLOATS}, .steps = CURVES},
    {{"softplus", activation, EXACT, FLOATS}, .steps = SOFTENS},
    {{"softshrink", softshrink, EXACT, FLOATS}, .steps = SHIFTS},
    {{"gelu", gelu, EXACT, FLOATS}, .steps = GAUSSIAN},
    {{"mish", activation, EXACT, FLOATS}, .steps = GATED},
    {.op = {"silu", unary_like_if_fake, EXACT, INEXACT}},
    {.op = {"log_sigmoid_forward", log_sigmoid, 0, FLOATS}},
    {.op = {"_prelu_kernel", prelu, DECOMPOSED | SHARDS, FLOATS}},
    {.op = {"rrelu_with_noise", rrelu, SHARDS | INPLACE, FLOATS}},
    {.op = {"glu", glu, OUT | CASTS, FLOATS}},
    {.op = {"native_dropout", native_dropout, .flags = SHARDS}},
};

FAMILY(activation, rows);
