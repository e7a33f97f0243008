/* The backward ops of activation functions and dropout. */
#include "core/ops/pointwise/activation.h"

/* The steps of the ops' decompositions: 0 is the gradient, and 1 the forward op's input or result.
 * An op with none has its meta kernel in C++. */
static const char SCALED[] = "~0(((1))(1((1))))";
static const char TANH[] = "0((11))";
static const char SIGMOID[] = "0(1(1))";
static const char SILU[] = "~(0(1))(1)";
static const char ELU[] = "~(1)((0)(1))(0)";
static const char SOFTPLUS[] = "~(1)0((0(1))(1))";
static const char LOGIT[] = "~(1)(0(1))z";
static const char HARDSIGMOID[] = "~(1)(0)z";
static const char HARDSWISH[] = "~(1)z((1)(0(1))0)";
static const char HARDTANH[] = "~(1)z0";
static const char THRESHOLD[] = "(1)z0";
static const char LEAKY[] = "(1)0(0)";
static const char SHRUNK[] = "~((1)(1))z0";

static const struct tensor *second_tensor(struct rule *r)
{
    int position = 1;
    while (parameter_at(r, position)->type != TYPE_TENSOR)
        position++;
    return tensor_arg(r, position);
}

static struct tensor *gradient_result(struct rule *r, const char *steps)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = second_tensor(r);
    enum dtype dtype = computing_dtype(r, OPERANDS(grad, self));
    decline_unfit_scalars(r, dtype);
    if (target_of(r, 0))
        decline_two_devices(r);
    if (follows_fake(r) && steps == THRESHOLD) { /* which alone does not promote */
        enum dtype own = grad->dtype == DTYPE_BOOL ? DTYPE_INT64 : grad->dtype;
        self = converted(r, self, opmath_dtype(self->dtype));
        return stepwise(r, OPERANDS(grad, self), DTYPE_NONE, own, steps);
    }
    if (follows_fake(r) && steps && !(steps == LOGIT && target_of(r, 0)))
        return stepwise(r, OPERANDS(grad, self), dtype, dtype, steps);
    bool self_first = steps == THRESHOLD || steps == LEAKY;
    return iterated(r, self_first ? OPERANDS(self, grad) : OPERANDS(grad, self), dtype, dtype);
}

static void gradient(struct rule *r)
{
    output_pointwise(r, gradient_result(r, ROW(pointwise_row, r)->steps));
}

static void softshrink_backward(struct rule *r)
{
    if (!up_to(r, TORCH_2_15) && follows_fake(r))
        decline_if(r, tensor_arg(r, 0)->dtype != tensor_arg(r, 1)->dtype,
                   "grad_output and self differ in dtype");
    output_pointwise(r, gradient_result(r, up_to(r, TORCH_2_15) ? NULL : SHRUNK));
}

/* For the kernels that promote in a way of their own. */
static void unmixed_gradient(struct rule *r)
{
    decline_if(r, tensor_arg(r, 0)->dtype != second_tensor(r)->dtype,
               "no rule covers a gradient of another dtype than self");
    gradient(r);
}

/* FakeTensor takes other steps where PyTorch was built without the device's kernel. */
static void silu_backward(struct rule *r)
{
    if (r->device.type == DEVICE_CPU) {
        gradient(r);
        return;
    }
    unmixed_gradient(r);
    const struct tensor *other = gradient_result(r, SCALED);
    decline_if(r, other->ndim >= 4 && !ints_equal(strides_of(other), strides_of(r->outputs[0])),
               "the strides depend on how PyTorch was built");
}

static void gelu_backward(struct rule *r)
{
    check_approximation(r);
    decline_if(r, !follows_fake(r) && !same_size(tensor_arg(r, 0), tensor_arg(r, 1)),
               "oneDNN may or may not broadcast");
    decline_if(r, target_of(r, 0) && target_of(r, 0)->dtype != tensor_arg(r, 0)->dtype,
               "no rule covers a grad_input of another dtype");
    unmixed_gradient(r);
}

/* From the result of a falling function, the kernel cannot tell the sign of the input. */
static void require_invertible(struct rule *r, bool is_result, double slope)
{
    kernel_require(r, !is_result || slope >= 0, "the slope is negative, and self is the result");
}

static void elu_backward(struct rule *r)
{
    gradient(r);
    require_invertible(r, bool_arg(r, 4), number_arg(r, 1));
}

static void leaky_relu_backward(struct rule *r)
{
    gradient(r);
    require_invertible(r, bool_arg(r, 3), number_arg(r, 2));
}

static void rrelu_backward(struct rule *r)
{
    decline_two_devices(r);
    const struct tensor *grad = tensor_arg(r, 0), *noise = tensor_arg(r, 2);
    decline_if(r,
               grad->dtype != noise->dtype || grad->dtype != tensor_arg(r, 1)->dtype ||
                   !is_floating(grad->dtype),
               "no rule covers these dtypes");
    if (bool_arg(r, 5)) {
        output_scratch(
            r, promoted(r, follows_fake(r) ? OPERANDS(grad, noise) : OPERANDS(noise, grad)));
        return;
    }
    unmixed_gradient(r);
    require_invertible(r, bool_arg(r, 6), number_arg(r, 3) + number_arg(r, 4));
}

static void log_sigmoid_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *buffer = tensor_arg(r, 2);
    require_same_dtype(r, grad, self);
    require_same_dtype(r, grad, buffer);
    require_kernel(r, grad->dtype);
    bool unused = follows_fake(r) && numel(buffer) == 0;
    decline_if(r, !same_size(grad, self) || !(unused || same_size(grad, buffer)),
               "no rule covers arguments of different sizes");
    if (follows_fake(r))
        output_scratch(r, stepwise(r, OPERANDS(grad, self, unused ? self : buffer), grad->dtype,
                                   grad->dtype, "~0(((1)z)(((1)z)(2)))"));
    else
        output_like(r, grad, grad->dtype);
}

static void prelu_backward(struct rule *r)
{
    decline_two_devices(r);
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *weight = tensor_arg(r, 2);
    require_same_dtype(r, self, grad);
    require_same_dtype(r, self, weight);
    require_kernel(r, self->dtype);
    struct operands operands = OPERANDS(self, weight, grad);
    decline_if(r, follows_fake(r) && !same_size(grad, self),
               "grad_output has another size than self");
    output_scratch(r, stepwise(r, operands, DTYPE_NONE, self->dtype, "~(0)2(12)"));
    output_scratch(r, stepwise(r, operands, DTYPE_NONE, self->dtype, "~(0)z(02)"));
}

static void glu_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1);
    const struct tensor *half = glu_half(r, self, int_arg(r, 2));
    require_same_dtype(r, grad, self);
    require_kernel(r, self->dtype);
    decline_if(r, !same_size(grad, half), "grad_output has size %s, not %s",
               ints_text(r, sizes_of(grad)), ints_text(r, sizes_of(half)));
    struct tensor *out = output(r, sizes_of(self), self->dtype);
    if (!follows_fake(r))
        return;
    /* The two halves are computed in different steps, then joined. */
    const struct tensor *first = stepwise(r, OPERANDS(half, grad), DTYPE_NONE, self->dtype, "(0)1");
    enum memory_format format = suggested_format(first);
    for (int d = 0; d < half->ndim && format != FORMAT_CONTIGUOUS; d++)
        decline_if(r, half->size[d] == 1, "the memory format of the halves is not certain");
    set_format(out, format);
}

static void native_dropout_backward(struct rule *r)
{
    decline_two_devices(r);
    const struct tensor *grad = tensor_arg(r, 0), *mask = tensor_arg(r, 1);
    const struct tensor *scale = number_operand(r, VALUE_FLOAT);
    if (!follows_fake(r)) {
        pointwise(r, OPERANDS(promoted(r, OPERANDS(grad, mask)), scale), NULL);
        return;
    }
    enum dtype dtype = inexact_dtype(r, grad->dtype);
    if (!up_to(r, TORCH_2_15)) {
        dtype = result_type(r, OPERANDS(grad, mask, scale));
        grad = converted(r, grad, opmath_dtype(dtype));
    }
    struct tensor *result = elementwise(r, OPERANDS(grad, mask), DTYPE_NONE, dtype);
    decline_if(r, result->ndim != grad->ndim, "mask has more dimensions than grad_output");
    set_format(result, suggested_format(grad));
    output_pointwise(r, result);
}

static const struct pointwise_row rows[] = {
    {{"threshold_backward", gradient, UNGUARDED, REALS}, .steps = THRESHOLD},
    {{"tanh_backward", gradient, CASTING, INEXACT}, .steps = TANH},
    {{"sigmoid_backward", gradient, CASTING, INEXACT}, .steps = SIGMOID},
    {{"gelu_backward", gelu_backward, CASTING, FLOATS}, .steps = SCALED},
    {{"mish_backward", unmixed_gradient, CASTING | DECOMPOSED, FLOATS}, .steps = SCALED},
    {{"silu_backward", silu_backward, CASTING, INEXACT}, .steps = SILU},
    {{"elu_backward", elu_backward, CASTING | DECOMPOSED, FLOATS}, .steps = ELU},
    {{"softplus_backward", gradient, CASTING | DECOMPOSED, FLOATS}, .steps = SOFTPLUS},
    {{"logit_backward", gradient, CASTING, FLOATS}, .steps = LOGIT},
    {{"hardsigmoid_backward", gradient, CASTING, FLOATS}, .steps = HARDSIGMOID},
    {{"hardswish_backward", gradient, CASTING, FLOATS}, .steps = HARDSWISH},
    {{"hardtanh_backward", gradient, CASTING, FLOATS}, .steps = HARDTANH},
    {{"leaky_relu_backward", leaky_relu_backward, CASTING | DECOMPOSED, FLOATS}, .steps = LEAKY},
    {.op = {"hardshrink_backward", gradient, CASTING, FLOATS}},
    {.op = {"softshrink_backward", softshrink_backward, CASTING, FLOATS}},
    {{"rrelu_with_noise_backward", rrelu_backward, MIXED_DEVICES, FLOATS}, .steps = LEAKY},
    {.op = {"log_sigmoid_backward", log_sigmoid_backward, 0, FLOATS}},
    {.op = {"_prelu_kernel_backward", prelu_backward, 0, FLOATS}},
    {.op = {"glu_backward", glu_backward, 0, FLOATS}},
    {.op = {"native_dropout_backward", native_dropout_backward, SHARDS | MIXED_DEVICES,
            ORDINARY_DTYPES | HALF_COMPLEXES}},
};

FAMILY(gradient, rows);
