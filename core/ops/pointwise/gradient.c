/* The backward ops of activation functions and dropout. */
#include "core/ops/pointwise/activation.h"

static const struct tensor *second_tensor(struct rule *r)
{
    int position = 1;
    while (parameter_at(r, position)->type != TYPE_TENSOR)
        position++;
    return tensor_arg(r, position);
}

static void output_gradient(struct rule *r, bool self_first)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = second_tensor(r);
    enum dtype dtype = computing_dtype(r, OPERANDS(grad, self));
    decline_unfit_scalars(r, dtype);
    if (target_of(r, 0))
        decline_two_devices(r);
    output_pointwise(
        r, elementwise(r, self_first ? OPERANDS(self, grad) : OPERANDS(grad, self), dtype, dtype));
}

static void gradient(struct rule *r)
{
    output_gradient(r, false);
}

static void threshold_backward(struct rule *r)
{
    output_gradient(r, true);
    layout_varies_if(r, r->outputs[0]->dtype !=
                            tensor_arg(r, 0)->dtype); /* FakeTensor does not promote */
}

static void softshrink_backward(struct rule *r)
{
    if (!up_to(r, TORCH_2_15) && fake_checks(r))
        decline_if(r, tensor_arg(r, 0)->dtype != tensor_arg(r, 1)->dtype,
                   "grad_output and self differ in dtype");
    gradient(r);
}

/* For the kernels that promote in a way of their own. */
static void unmixed_gradient(struct rule *r)
{
    decline_if(r, tensor_arg(r, 0)->dtype != second_tensor(r)->dtype,
               "no rule covers a gradient of another dtype than self");
    gradient(r);
}

static void gelu_backward(struct rule *r)
{
    check_approximation(r);
    decline_if(r, !fake_checks(r) && !same_size(tensor_arg(r, 0), tensor_arg(r, 1)),
               "oneDNN may or may not broadcast");
    decline_if(r, target_of(r, 0) && target_of(r, 0)->dtype != tensor_arg(r, 0)->dtype,
               "no rule covers a grad_input of another dtype");
    unmixed_gradient(r);
    if (!is_sharded(r) && !same_size(tensor_arg(r, 0), tensor_arg(r, 1)))
        layout_varies_unless_plain(r); /* the CPU's kernel cannot vouch for a broadcast */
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
    output_gradient(r, true);
    require_invertible(r, bool_arg(r, 3), number_arg(r, 2));
}

static void rrelu_backward(struct rule *r)
{
    decline_two_devices(r);
    const struct tensor *grad = tensor_arg(r, 0), *noise = tensor_arg(r, 2);
    decline_if(r, is_sharded(r) && !(same_size(grad, noise) && same_size(grad, tensor_arg(r, 1))),
               "noise or self does not have the gradient's size");
    decline_if(r,
               grad->dtype != noise->dtype || grad->dtype != tensor_arg(r, 1)->dtype ||
                   !is_floating(grad->dtype),
               "no rule covers these dtypes");
    r->sharding.is_approximate = true;
    if (bool_arg(r, 5)) {
        output_pointwise(r, promoted(r, OPERANDS(noise, grad)));
        return;
    }
    output_gradient(r, true);
    require_invertible(r, bool_arg(r, 6), number_arg(r, 3) + number_arg(r, 4));
}

static void log_sigmoid_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *buffer = tensor_arg(r, 2);
    require_same_dtype(r, grad, self);
    require_same_dtype(r, grad, buffer);
    require_kernel(r, grad->dtype);
    bool unused = off_cpu(r) && numel(buffer) == 0;
    decline_if(r, !same_size(grad, self) || !(unused || same_size(grad, buffer)),
               "no rule covers arguments of different sizes");
    layout_varies_unless_plain(r);
    const struct tensor *out = output_like(r, grad, grad->dtype);
    for (int d = 0; d < self->ndim; d++)
        OFFER(r, {out, split(d)}, {grad, split(d)}, {self, split(d)},
              {unused && d ? NULL : buffer, split(d)});
    r->sharding.takes_empty_shards = true;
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
    decline_if(r, fake_checks(r) && !same_size(grad, self),
               "grad_output has another size than self");
    output_scratch(r, elementwise(r, operands, DTYPE_NONE, self->dtype));
    output_pointwise(r, elementwise(r, operands, DTYPE_NONE, self->dtype));
    decline_if(r, fake_checks(r) && !same_size(r->outputs[0], self), "weight is larger than self");
}

static void glu_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1);
    const struct tensor *half = glu_half(r, self, int_arg(r, 2));
    require_same_dtype(r, grad, self);
    require_kernel(r, self->dtype);
    decline_if(r, !same_size(grad, half), "grad_output has size %s, not %s",
               ints_text(r, sizes_of(grad)), ints_text(r, sizes_of(half)));
    fake_may_differ_if(r, self->ndim >= 4 && !(has_plain_strides(self) && has_plain_strides(grad)));
    const struct tensor *out = output(r, sizes_of(self), self->dtype);
    offer_splits(r, all_dims(self->ndim) & ~DIM(wrap_dim(r, int_arg(r, 2), self->ndim)));
    OFFER_PARTIALS(r, SUM_AVG, out, grad);
    r->sharding.is_approximate = !numel(self);
}

static void native_dropout_backward(struct rule *r)
{
    decline_two_devices(r);
    const struct tensor *grad = tensor_arg(r, 0), *mask = tensor_arg(r, 1);
    decline_if(r, is_complex(mask->dtype), "the mask is complex");
    fake_may_differ_if(r, !is_contiguous(grad) &&
                              (suggested_format(grad) == FORMAT_CONTIGUOUS || !is_dense(grad)));
    layout_varies_if(r, !is_inexact(grad->dtype) || mask->dtype != DTYPE_BOOL);
    pointwise(r, OPERANDS(promoted(r, OPERANDS(grad, mask)), number_operand(r, VALUE_FLOAT)));
}

static const struct pointwise_row rows[] = {
    {.op = {"threshold_backward", threshold_backward, UNGUARDED, REALS}},
    {.op = {"tanh_backward", gradient, CASTING, INEXACT}},
    {.op = {"sigmoid_backward", gradient, CASTING, INEXACT}},
    {.op = {"gelu_backward", gelu_backward, CASTING, FLOATS}},
    {{"mish_backward", unmixed_gradient, CASTING | DECOMPOSED, FLOATS},
     .partials = LINEAR_IN_FIRST},
    {.op = {"silu_backward", gradient, CASTING, INEXACT}},
    {.op = {"elu_backward", elu_backward, CASTING | DECOMPOSED, FLOATS}},
    {.op = {"softplus_backward", gradient, CASTING | DECOMPOSED, FLOATS}},
    {.op = {"logit_backward", gradient, CASTING, FLOATS}},
    {.op = {"hardsigmoid_backward", gradient, CASTING, FLOATS}},
    {.op = {"hardswish_backward", gradient, CASTING, FLOATS}},
    {.op = {"hardtanh_backward", gradient, CASTING, FLOATS}},
    {.op = {"leaky_relu_backward", leaky_relu_backward, CASTING | DECOMPOSED, FLOATS}},
    {.op = {"hardshrink_backward", gradient, CASTING, FLOATS}},
    {.op = {"softshrink_backward", softshrink_backward, CASTING, FLOATS}},
    {.op = {"rrelu_with_noise_backward", rrelu_backward, SHARDS | DECOMPOSED | MIXED_DEVICES,
            FLOATS}},
    {.op = {"log_sigmoid_backward", log_sigmoid_backward, SHARDS, FLOATS}},
    {.op = {"_prelu_kernel_backward", prelu_backward, SHARDS, FLOATS}},
    {.op = {"glu_backward", glu_backward, SHARDS | DECOMPOSED, FLOATS}},
    {.op = {"native_dropout_backward", native_dropout_backward, SHARDS | MIXED_DEVICES,
            ORDINARY_DTYPES | HALF_COMPLEXES}},
};

FAMILY(gradient, rows);
