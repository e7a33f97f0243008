/* Losses that compare each element of the input with one of the target, and their gradients. */
#include "core/ops/reduce/loss.h"
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

/* Whether the tensor's strides alone fix the memory order of any result that it comes first in. */
static bool fixes_order(const struct tensor *tensor, const struct tensor *result)
{
    bool ones_count = tensor->ndim == 4 || tensor->ndim == 5;
    for (int d = 0; d < tensor->ndim; d++)
        if (tensor->stride[d] == 0 || (ones_count && tensor->size[d] == 1))
            return false;
    return same_size(tensor, result);
}

/* FakeTensor goes through a long chain of elementwise ops, which meets the operands in the order
 * given. The strides are certain if the first one fixes them, or if all are laid out alike. */
static struct tensor *fake_result(struct rule *r, struct operands operands, bool reduced)
{
    struct tensor *result = promoted(r, operands);
    const struct tensor *first = NULL;
    bool alike = true;
    for (int i = 0; i < operands.count; i++) {
        const struct tensor *operand = operands.at[i];
        decline_if(r, operand && !is_floating(operand->dtype), "%s is not floating-point",
                   name_of(r, operand));
        if (!operand || operand->ndim == 0)
            continue;
        first = first ? first : operand;
        alike = alike && same_size(operand, result) &&
                ints_equal(strides_of(operand), strides_of(result));
    }
    decline_if(r, !reduced && !alike && numel(result) > 0 && !fixes_order(first, result),
               "the strides of the result are not certain");
    return result;
}

/* Whether the tensor is replicated or evenly sharded. */
static bool has_even_shards(struct rule *r, const struct tensor *tensor)
{
    const struct mesh *mesh = mesh_of(r, tensor);
    struct shape left = {0};
    shape_add_all(r, &left, sizes_of(tensor));
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement placement = tensor->spec.placements[m];
        if (placement.kind == PLACE_REPLICATE)
            continue;
        if (placement.kind != PLACE_SHARD || left.size[placement.dim] % mesh->shape[m] != 0)
            return false;
        left.size[placement.dim] /= mesh->shape[m];
    }
    return numel(tensor) > 0;
}

/* Whether the operand is sharded as self is, or is a replicated scalar. */
static bool lines_up(struct rule *r, const struct tensor *operand, const struct tensor *self)
{
    bool fits = operand->spec.mesh == self->spec.mesh && operand->dtype == self->dtype &&
                (operand->ndim == 0 || same_size(operand, self));
    for (int m = 0; fits && m < mesh_of(r, self)->ndim; m++)
        fits = same_placement(operand->spec.placements[m],
                              operand->ndim ? self->spec.placements[m] : replicate());
    return fits;
}

/* DTensor traces the op's decomposition. Its candidates then come in the order of a Python set,
 * which decides ties, so the answer is certain only where nothing need move. */
static void offer_elements(struct rule *r, enum loss_reduction reduction)
{
    if (!is_sharded(r))
        return;
    const struct tensor *self = named_arg(r, "self")->tensor;
    bool settled = has_even_shards(r, self);
    for (int i = 0; i < r->call->tensor_count; i++)
        settled = settled && lines_up(r, r->call->tensors[i], self);
    decline_if(r, !settled, "DTensor decomposes the op, and an input may move");

    struct placement pending = partial(reduction == LOSS_MEAN ? REDUCE_AVG : REDUCE_SUM);
    for (int d = 0; d < self->ndim; d++) {
        int candidate = OFFER(r, {r->outputs[0], reduction == LOSS_NONE ? split(d) : pending});
        for (int i = 0; i < r->call->tensor_count; i++)
            if (r->call->tensors[i]->ndim)
                place(r, candidate, r->call->tensors[i], split(d));
    }
}

/* Answers for FakeTensor where that decides, and says whether it did. */
static bool fake_loss(struct rule *r, struct operands operands)
{
    if (follows_fake(r)) {
        output_loss(r, fake_result(r, operands, loss_reduction(r) != LOSS_NONE));
        offer_elements(r, loss_reduction(r));
    }
    return follows_fake(r);
}

static bool fake_gradient(struct rule *r, struct operands operands)
{
    loss_reduction(r);
    if (follows_fake(r)) {
        decline_if(r, !numel(tensor_arg(r, 1)), "self is empty");
        decline_uncertain_marks(r);
        output_scratch(r, fake_result(r, operands, false));
        offer_elements(r, LOSS_NONE);
    }
    return follows_fake(r);
}

static void require_expands(struct rule *r, const struct tensor *tensor, const struct tensor *to)
{
    require(r, !tensor || expands_to(sizes_of(tensor), sizes_of(to)),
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
    struct operands operands = OPERANDS(tensor_arg(r, 0), tensor_arg(r, 1));
    if (fake_loss(r, operands))
        return;
    struct tensor *losses = promoted(r, operands);
    require_kernel_for(r, losses, losses->dtype);
    output_loss(r, losses);
    decline_cast_targets(r);
}

static void smooth_l1_loss(struct rule *r)
{
    require(r, follows_fake(r) || number_arg(r, 3) >= 0, "beta must not be negative");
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
    if (!fake_loss(r, OPERANDS(self, target)))
        output_loss(r, written_over(r, scratch_like(r, self, self->dtype), OPERANDS(self, target)));
    decline_unlike_targets(r);
}

static void difference_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *target = tensor_arg(r, 2);
    if (fake_gradient(r, OPERANDS(self, target, grad)))
        return;
    decline_other_dtype(r, self, grad);
    decline_other_dtype(r, self, target);
    decline_if(r, !is_floating(self->dtype), "self is not floating-point");
    output_scratch(
        r, written_over(r, scratch(r, sizes_of(self), self->dtype), OPERANDS(self, target, grad)));
    decline_unlike_targets(r);
}

static void soft_margin_loss(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *target = tensor_arg(r, 1);
    if (fake_loss(r, OPERANDS(self, target)))
        return;
    decline_if(r, !is_floating(self->dtype), "self is not floating-point");
    require_factor(r, target, self);
    output_loss(r, promoted(r, OPERANDS(self)));
    decline_unlike_targets(r);
}

static void soft_margin_loss_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *target = tensor_arg(r, 2);
    if (fake_gradient(r, OPERANDS(target, grad, self)))
        return;
    decline_if(r, !is_floating(self->dtype), "self is not floating-point");
    decline_other_dtype(r, self, target);
    const struct tensor *exponent = combined(r, promoted(r, OPERANDS(target)), self);
    struct tensor *out = promoted(r, OPERANDS(target, promoted(r, OPERANDS(exponent))));
    require_factor(r, grad, out);
    output_scratch(r, out);
    decline_unlike_targets(r);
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
    for (int m = 0; is_sharded(r) && !up_to(r, TORCH_2_15) && m < mesh_of(r, self)->ndim; m++)
        decline_if(r, is_shard(self->spec.placements[m]),
                   "DTensor's decomposition checks all elements, and so moves self");
    if (!fake_loss(r, OPERANDS(target, self, weight)))
        output_loss(r, like_probabilities(r, self, target, weight));
    decline_unlike_targets(r);
}

static void cross_entropy_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *self = tensor_arg(r, 1),
                        *target = tensor_arg(r, 2);
    const struct tensor *weight = optional_tensor_arg(r, 3);
    if (fake_gradient(r, OPERANDS(grad, self, target, weight)))
        return;
    decline_if(r, numel(grad) != 1 && !same_size(grad, self), "grad_output has an unusual size");
    decline_other_dtype(r, self, grad);
    output_scratch(r, like_probabilities(r, self, target, weight));
    decline_unlike_targets(r);
}

static void cross_entropy_with_logits(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *target = tensor_arg(r, 1);
    const struct tensor *weight = optional_tensor_arg(r, 2),
                        *pos_weight = optional_tensor_arg(r, 3);
    if (fake_loss(r, OPERANDS(target, self, weight, pos_weight))) {
        r->outputs[0]->dtype = target->dtype;
        return;
    }
    decline_if(r,
               !is_floating(self->dtype) || !is_floating(target->dtype) ||
                   (pos_weight && pos_weight->dtype == DTYPE_BOOL),
               "self or target is not floating-point, or pos_weight is bool");
    decline_if(r, !same_size(self, target), "self and target differ in size");
    require_factor(r, weight, target);
    require_factor(r, pos_weight, target);
    struct tensor *losses = promoted(r, OPERANDS(number_operand(r, VALUE_INT), target));
    decline_if(r,
               marks_channels_last(target) && is_dense(target) &&
                   !ints_equal(strides_of(target), strides_of(losses)),
               "the strides of dimensions of size 1 are not certain");
    output_loss(r, losses);
}

#define LOSS (SHARDS | DECOMPOSED | OUT)

static const struct op_row rows[] = {
    {"mse_loss", mse_loss, LOSS, FLOATS},
    {"smooth_l1_loss", smooth_l1_loss, LOSS, FLOATS},
    {"huber_loss", huber_loss, LOSS, FLOATS},
    {"soft_margin_loss", soft_margin_loss, LOSS, FLOATS},
    {"binary_cross_entropy", cross_entropy, LOSS, FLOATS},
    {"binary_cross_entropy_with_logits", cross_entropy_with_logits, LOSS, FLOATS},
    {"mse_loss_backward", difference_backward, LOSS, FLOATS},
    {"smooth_l1_loss_backward", difference_backward, LOSS, FLOATS},
    {"huber_loss_backward", difference_backward, LOSS, FLOATS},
    {"soft_margin_loss_backward", soft_margin_loss_backward, LOSS, FLOATS},
    {"binary_cross_entropy_backward", cross_entropy_backward, LOSS, FLOATS},
};

FAMILY(pairwise_loss, rows);
