/* Hinge losses over classes, with one label for each sample or several. */
#include "core/ops/reduce/loss.h"
#include "core/ops/reduce/reduction.h"

struct scores {
    const struct tensor *self, *target;
    int64_t samples, classes;
};

/* Self is at this position, and the target follows it. */
static struct scores scores_args(struct rule *r, int position)
{
    struct scores scores = {tensor_arg(r, position), tensor_arg(r, position + 1), 1, 1};
    const struct tensor *self = scores.self;
    require(r, self->ndim <= 2, "self must have at most 2 dimensions, but has %d", self->ndim);
    if (self->ndim == 2)
        scores.samples = self->size[0];
    if (self->ndim > 0)
        scores.classes = self->size[self->ndim - 1];
    require(r, scores.classes > 0, "self has no classes");
    decline_if(r, !numel(self), "self is empty");
    decline_if(r, off_cpu(r) && !is_sharded(r) && position > 0, "FakeTensor cannot run this op");
    require_kernel(r, self->dtype);
    kernel_require(r, scores.target->dtype == DTYPE_INT64, "target must be int64, but is %s",
                   dtype_name(scores.target->dtype));
    return scores;
}

/* Self is at this position; target, p, margin and weight follow it. */
static struct scores single_label_args(struct rule *r, int position)
{
    struct scores scores = scores_args(r, position);
    const struct tensor *weight = optional_tensor_arg(r, position + 4);
    double p = number_arg(r, position + 2);
    decline_if(r, arg(r, position + 2)->kind == VALUE_COMPLEX || (p != 1 && p != 2),
               "p is not 1 or 2");
    decline_if(r, arg(r, position + 3)->kind == VALUE_COMPLEX, "margin is complex");
    require(r, scores.target->ndim <= 1 && numel(scores.target) == scores.samples,
            "target must have a label for each of the %" PRId64 " samples", scores.samples);
    require(r, !weight || (weight->ndim <= 1 && numel(weight) == scores.classes),
            "weight must have an element for each of the %" PRId64 " classes", scores.classes);
    decline_other_dtype(r, scores.self, weight);
    return scores;
}

static void offer_samples(struct rule *r, struct scores scores, const struct tensor *is_target)
{
    if (scores.self->ndim == 2 && scores.target->ndim)
        OFFER(r,
              {r->outputs[0],
               loss_reduction(r) == LOSS_NONE ? split(0) : pending_loss(r, OPERANDS(scores.self))},
              {scores.self, split(0)}, {scores.target, split(0)}, {is_target, split(0)});
}

static void multi_margin_loss(struct rule *r)
{
    struct scores scores = single_label_args(r, 0);
    bool batched = scores.target->ndim > 0;
    layout_varies_if(r, !batched);
    output_loss(r, scratch(r, batched ? INTS(scores.samples) : NO_INTS, scores.self->dtype));
    decline_unlike_targets(r);
    offer_samples(r, scores, NULL);
}

static void output_gradient(struct rule *r, struct scores scores)
{
    const struct tensor *grad = tensor_arg(r, 0);
    bool per_sample = loss_reduction(r) == LOSS_NONE && scores.self->ndim == 2;
    decline_if(r, !ints_equal(sizes_of(grad), per_sample ? INTS(scores.samples) : NO_INTS),
               "grad_output does not have the size of the loss");
    decline_other_dtype(r, scores.self, grad);
    const struct tensor *out = output(r, sizes_of(scores.self), scores.self->dtype);
    decline_unlike_targets(r);
    if (scores.self->ndim == 2 && scores.target->ndim)
        untrue_if_mean(r, OFFER(r, {out, split(0)}, {per_sample ? grad : NULL, split(0)},
                                {scores.self, split(0)}, {scores.target, split(0)},
                                {named_arg(r, "is_target")->tensor, split(0)}));
}

static void multi_margin_loss_backward(struct rule *r)
{
    output_gradient(r, single_label_args(r, 1));
}

static struct scores multilabel_args(struct rule *r, int position)
{
    struct scores scores = scores_args(r, position);
    decline_if(r, !same_size(scores.self, scores.target), "self and target differ in size");
    return scores;
}

static void multilabel_margin_loss(struct rule *r)
{
    struct scores scores = multilabel_args(r, 0);
    bool batched = scores.self->ndim == 2;
    layout_varies_if(r, !batched);
    output_loss(r, scratch(r, batched ? INTS(scores.samples) : NO_INTS, scores.self->dtype));
    offer_samples(r, scores, output(r, sizes_of(scores.target), scores.self->dtype));
    decline_unlike_targets(r);
}

static void multilabel_margin_loss_backward(struct rule *r)
{
    struct scores scores = multilabel_args(r, 1);
    const struct tensor *is_target = tensor_arg(r, 4);
    require(r, same_size(is_target, scores.target), "is_target must have target's size");
    decline_other_dtype(r, scores.self, is_target);
    output_gradient(r, scores);
}

static const struct op_row rows[] = {
    {"multi_margin_loss", multi_margin_loss, SHARDS | OUT, FULL_FLOATS},
    {"multi_margin_loss_backward", multi_margin_loss_backward, SHARDS | OUT, FULL_FLOATS},
    {"multilabel_margin_loss_forward", multilabel_margin_loss, SHARDS | OUT, FULL_FLOATS},
    {"multilabel_margin_loss_backward", multilabel_margin_loss_backward, SHARDS | OUT, FULL_FLOATS},
};

FAMILY(margin_loss, rows);
