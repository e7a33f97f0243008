/* Losses that compare each element of the input with one of the target, and their gradients. */
#include "core/ops/reduce/loss.h"
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

/* The kernels refuse or promote other dtypes, each in its own way, and so does FakeTensor. */
static void admit_operands(struct rule *r, bool keeps_size)
{
    holds_for_symbols(r);
    const struct tensor *self = named_arg(r, "self")->tensor;
    for (int i = 0; i < r->call->positional_tensor_count && fake_checks(r); i++) {
        const struct tensor *operand = r->call->tensors[i];
        decline_if(r, !is_floating(operand->dtype) && !is_sharded(r), "%s is not floating-point",
                   name_of(r, operand));
        layout_varies_if(r, operand->dtype != self->dtype);
    }
    if (keeps_size)
        layout_varies_unless_plain(r);
}

static void finish_loss(struct rule *r, struct tensor *losses, const struct tensor *weight)
{
    enum loss_reduction reduction = loss_reduction(r);
    admit_operands(r, reduction == LOSS_NONE);
    const struct tensor *out = output_loss(r, losses);
    /* From 2.16 on, the decomposition of this one checks all elements at once, and so gathers them.
     */
    bool gathers = !up_to(r, TORCH_2_15) && !strcmp(r->row->name, "binary_cross_entropy");
    if (reduction == LOSS_NONE && !gathers)
        offer_broadcast_splits(r);
    else if (!gathers)
        offer_reduced_splits(r, pending_loss(r, OPERANDS(tensor_arg(r, 0), tensor_arg(r, 1))));
    if (weight && reduction != LOSS_MEAN)
        OFFER(r, {out, partial(REDUCE_SUM)}, {weight, partial(REDUCE_SUM)});
    if (weight && reduction != LOSS_SUM)
        OFFER(r, {out, partial(REDUCE_AVG)}, {weight, partial(REDUCE_AVG)});
}

static const struct tensor *output_gradient(struct rule *r, struct tensor *gradient)
{
    admit_operands(r, true);
    decline_if(r, off_cpu(r) && !is_sharded(r) && !numel(gradient), "self is empty");
    output_scratch(r, gradient);
    decline_unlike_targets(r);
    untrue_if_mean(r, offer_broadcast_splits(r));
    return gradient;
}

static void require_expands(struct rule *r, const struct tensor *tensor, const struct tensor *to)
{
    kernel_require(r, !tensor || expands_to(sizes_of(tensor), sizes_of(to)),
                   "%s has size %s, which does not broadcast to %s", name_of(r, tensor),
                   ints_text(r, sizes_of(tensor)), ints_text(r, sizes_of(to)));
}

/* For a tensor that multiplies a floating-point result in place. */
static void require_factor(struct rule *r, const struct tensor *factor, const struct tensor *result)
{
    require_expands(r, factor, result);
    decline_if(r, factor && is_complex(factor->dtype), "%s is complex", name_of(r, factor));
}

static void mse_loss(struct rule *r)
{
    struct tensor *losses = promoted(r, OPERANDS(tensor_arg(r, 0), tensor_arg(r, 1)));
    require_kernel_for(r, losses, losses->dtype);
    finish_loss(r, losses, NULL);
    decline_cast_targets(r);
}

static void smooth_l1_loss(struct rule *r)
{
    kernel_require(r, number_arg(r, 3) >= 0, "beta must not be negative");
    mse_loss(r);
}

/* The kernel writes to a tensor made like self, which TensorIterator resizes if it must. */
static struct tensor *written_over(struct rule *r, struct tensor *initial, struct operands operands)
{
    struct tensor *result = promoted(r, operands);
    require_kernel_for(r, result, result->dtype);
    kernel_require(r, can_cast(result->dtype, initial->dtype), "self must be floating-point");
    decline_if(r, !same_size(result, initial), "self is broadcast");
    return initial;
}

static void huber_loss(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *target = tensor_arg(r, 1);
    require(r, number_arg(r, 3) > 0, "delta must be positive");
    finish_loss(r, written_over(r, scratch_like(r, self, self->dtype), OPERANDS(self, target)),
                NULL);
    decline_unlike_targets(r);
}

static void difference_backward(struct rule *r)
{
    const struct value *delta = named_arg(r, "delta");
    decline_if(r, is_number(delta) && number_of(delta) <= 0, "delta is not positive");
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *target = tensor_arg(r, 2);
    if (!is_sharded(r)) {
        decline_other_dtype(r, self, grad);
        decline_other_dtype(r, self, target);
    }
    decline_if(r, !is_floating(self->dtype), "self is not floating-point");
    output_gradient(
        r, written_over(r, scratch(r, sizes_of(self), self->dtype), OPERANDS(self, target, grad)));
}

static void mse_loss_backward(struct rule *r)
{
    difference_backward(r);
    const struct tensor *out = r->outputs[0], *self = tensor_arg(r, 1), *target = tensor_arg(r, 2);
    OFFER_PARTIALS(r, SUM_AVG, out, tensor_arg(r, 0));
    OFFER_PARTIALS(r, SUM_AVG, out, self, target);
    OFFER(r, {out, partial(REDUCE_AVG)}, {self, partial(REDUCE_AVG)});
    OFFER(r, {out, partial(REDUCE_AVG)}, {target, partial(REDUCE_AVG)});
}

static void soft_margin_loss(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *target = tensor_arg(r, 1);
    decline_if(r, !is_floating(self->dtype), "self is not floating-point");
    require_factor(r, target, self);
    finish_loss(r, promoted(r, OPERANDS(self)), NULL);
    decline_unlike_targets(r);
}

static void soft_margin_loss_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *target = tensor_arg(r, 2);
    decline_if(r, !is_floating(self->dtype), "self is not floating-point");
    decline_other_dtype(r, self, target);
    const struct tensor *exponent = combined(r, promoted(r, OPERANDS(target)), self);
    struct tensor *out = promoted(r, OPERANDS(target, promoted(r, OPERANDS(exponent))));
    require_factor(r, grad, out);
    OFFER_PARTIALS(r, SUM_AVG, output_gradient(r, out), grad);
}

/* The kernel squeezes its arguments, so it takes sizes that do not broadcast. */
static struct tensor *like_probabilities(struct rule *r, const struct tensor *self,
                                         const struct tensor *target, const struct tensor *weight)
{
    decline_if(r, !same_size(self, target), "self and target differ in size");
    decline_other_dtype(r, self, target);
    require_kernel_for(r, self, self->dtype);
    require_factor(r, weight, self);
    return scratch_like(r, self, self->dtype);
}

static void cross_entropy(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *target = tensor_arg(r, 1);
    const struct tensor *weight = optional_tensor_arg(r, 2);
    decline_if(r, target_of(r, 0) && loss_reduction(r) != LOSS_NONE,
               "the kernel writes the losses to out before it reduces them");
    finish_loss(r, like_probabilities(r, self, target, weight), weight);
    decline_unlike_targets(r);
}

static void cross_entropy_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *target = tensor_arg(r, 2);
    const struct tensor *weight = optional_tensor_arg(r, 3);
    decline_if(r, numel(grad) != 1 && !same_size(grad, self), "grad_output has an unusual size");
    decline_other_dtype(r, self, grad);
    const struct tensor *out = output_gradient(r, like_probabilities(r, self, target, weight));
    OFFER_PARTIALS(r, SUM_AVG, out, grad);
    OFFER(r, {out, partial(REDUCE_AVG)}, {target, partial(REDUCE_AVG)});
    if (weight)
        OFFER_PARTIALS(r, SUM_AVG, out, weight);
}

static void cross_entropy_with_logits(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *target = tensor_arg(r, 1);
    const struct tensor *weight = optional_tensor_arg(r, 2),
                        *pos_weight = optional_tensor_arg(r, 3);
    decline_if(r,
               !is_floating(self->dtype) || !is_floating(target->dtype) ||
                   (pos_weight && pos_weight->dtype == DTYPE_BOOL),
               "self or target is not floating-point, or pos_weight is bool");
    decline_if(r, !same_size(self, target), "self and target differ in size");
    require_factor(r, weight, target);
    require_factor(r, pos_weight, target);
    struct tensor *losses = promoted(r, OPERANDS(number_operand(r, VALUE_INT), target));
    decline_if(r,
               !is_sharded(r) && (marks_channels_last(target) || marks_channels_last(losses)) &&
                   is_dense(target) && !ints_equal(strides_of(target), strides_of(losses)),
               "the strides of dimensions of size 1 are not certain");
    finish_loss(r, losses, weight);
}

#define LOSS (SHARDS | DECOMPOSED | OUT)

static const struct op_row rows[] = {
    {"mse_loss", mse_loss, LOSS, FLOATS},
    {"smooth_l1_loss", smooth_l1_loss, LOSS, FLOATS},
    {"huber_loss", huber_loss, LOSS, FLOATS},
    {"soft_margin_loss", soft_margin_loss, LOSS, FLOATS},
    {"binary_cross_entropy", cross_entropy, LOSS, FLOATS},
    {"binary_cross_entropy_with_logits", cross_entropy_with_logits, LOSS, FLOATS},
    {"mse_loss_backward", mse_loss_backward, LOSS, FLOATS},
    {"smooth_l1_loss_backward", difference_backward, LOSS, FLOATS},
    {"huber_loss_backward", difference_backward, LOSS, FLOATS},
    {"soft_margin_loss_backward", soft_margin_loss_backward, LOSS, FLOATS},
    {"binary_cross_entropy_backward", cross_entropy_backward, LOSS, FLOATS},
};

FAMILY(pairwise_loss, rows);
