/* Negative log-likelihood, and connectionist temporal classification. Mirrors
 * nll_loss_forward_single_dim_strategy. */
#include "core/ops/reduce/loss.h"
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

struct nll_row {
    struct op_row op;
    bool spatial;
};

struct nll {
    const struct tensor *self, *target, *weight;
    enum loss_reduction reduction;
    bool per_element; /* the loss has the target's size; else it is a scalar */
};

static void check_sizes(struct rule *r, const struct nll *nll)
{
    const struct tensor *self = nll->self, *target = nll->target;
    bool spatial = ROW(nll_row, r)->spatial;
    kernel_require(r, spatial ? self->ndim == 4 : self->ndim == 1 || self->ndim == 2,
                   "self must have %s dimensions, but has %d", spatial ? "4" : "1 or 2",
                   self->ndim);
    int class_dim = self->ndim > 1;
    const struct tensor *expected =
        scratch_reduced(r, (struct reduction){self, .dims = DIM(class_dim)}, DTYPE_INT64);
    if (!same_size(target, expected)) {
        decline_if(r, self->ndim == 1 || target->ndim == 0, "target has an unusual size");
        kernel_require(r, false, "target has size %s, but must have size %s",
                       ints_text(r, sizes_of(target)), ints_text(r, sizes_of(expected)));
    }

    int64_t classes = self->size[class_dim];
    decline_if(r, classes == 0, "there are no classes");
    if (nll->weight) {
        kernel_require(r, numel(nll->weight) == classes,
                       "weight must have an element for each of the %" PRId64 " classes", classes);
        decline_if(r, nll->weight->ndim != 1, "weight is not a vector");
    }
}

/* Self is at this position, and the target and the weight follow it. */
static struct nll nll_args(struct rule *r, int position)
{
    holds_for_symbols(r);
    struct nll nll = {tensor_arg(r, position), tensor_arg(r, position + 1),
                      optional_tensor_arg(r, position + 2), .reduction = loss_reduction(r)};
    nll.per_element = nll.reduction == LOSS_NONE && nll.self->ndim > 1;
    check_sizes(r, &nll);

    decline_if(r,
               nll.target->dtype != DTYPE_INT64 &&
                   (nll.target->dtype == DTYPE_UINT8 || !numel(nll.target)),
               "target is not int64");
    kernel_require(r, nll.target->dtype == DTYPE_INT64, "target must be int64, but is %s",
                   dtype_name(nll.target->dtype));
    require_kernel_for(r, nll.self, nll.self->dtype);
    decline_other_dtype(r, nll.self, nll.weight);
    decline_if(r, target_of(r, 0) && !numel(nll.target), "no rule covers out= for an empty target");
    return nll;
}

/* A candidate that splits self and the target alike. The classes, dimension 1, are never split. */
static int offer_samples(struct rule *r, const struct nll *nll, int target_dim)
{
    return OFFER(r, {nll->self, split(target_dim ? target_dim + 1 : 0)},
                 {nll->target, split(target_dim)});
}

static void offer_losses(struct rule *r, struct nll nll)
{
    const struct tensor *out = r->outputs[0], *total_weight = r->outputs[1];
    for (int d = 0; d < nll.target->ndim && nll.reduction != LOSS_MEAN; d++) {
        int candidate = offer_samples(r, &nll, d);
        place(r, candidate, out, nll.per_element ? split(d) : partial(REDUCE_SUM));
        place(r, candidate, total_weight, nll.per_element ? replicate() : partial(REDUCE_SUM));
    }
}

static void nll_loss(struct rule *r)
{
    struct nll nll = nll_args(r, 0);
    output(r, nll.per_element ? sizes_of(nll.target) : NO_INTS, nll.self->dtype);
    output(r, NO_INTS, nll.self->dtype);
    fake_may_differ_if(r, nll.per_element && !is_contiguous(nll.target));
    offer_losses(r, nll);
}

static void offer_gradients(struct rule *r, const struct nll *nll)
{
    const struct tensor *grad = tensor_arg(r, 0), *total_weight = tensor_arg(r, 6);
    for (int d = 0; d < nll->target->ndim; d++) {
        /* Only a mean reads the total weight, so for a sum it may stay partial. */
        for (int pending = 0; pending <= (nll->reduction == LOSS_SUM); pending++) {
            int candidate = offer_samples(r, nll, d);
            place(r, candidate, r->outputs[0], split(d ? d + 1 : 0));
            place(r, candidate, grad, nll->per_element ? split(d) : replicate());
            place(r, candidate, total_weight, pending ? partial(REDUCE_SUM) : replicate());
        }
    }
    if (nll->reduction != LOSS_MEAN)
        OFFER(r, {total_weight, partial(REDUCE_SUM)});
}

static void nll_loss_backward(struct rule *r)
{
    struct nll nll = nll_args(r, 1);
    const struct tensor *grad = tensor_arg(r, 0), *self = nll.self,
                        *total_weight = tensor_arg(r, 6);
    decline_if(r, !ints_equal(sizes_of(grad), nll.per_element ? sizes_of(nll.target) : NO_INTS),
               "grad_output does not have the size of the loss");
    decline_if(r, total_weight->ndim != 0, "total_weight is not a scalar");
    decline_other_dtype(r, self, grad);
    decline_other_dtype(r, self, total_weight);
    layout_varies_unless_plain(r);

    struct tensor *out = output(r, sizes_of(self), self->dtype);
    if (ROW(nll_row, r)->spatial && !off_cpu(r) && !target_of(r, 0)) {
        set_preserved(out, self);
        kernel_require(r, is_contiguous(out), "self must be contiguous");
    }
    if (ROW(nll_row, r)->spatial)
        decline_unlike_targets(r);
    offer_gradients(r, &nll);
}

/* Returns the longest target. */
static int64_t check_ctc(struct rule *r, int position)
{
    const struct tensor *log_probs = tensor_arg(r, position),
                        *targets = tensor_arg(r, position + 1);
    struct ints input_lengths = ints_arg(r, position + 2),
                target_lengths = ints_arg(r, position + 3);
    decline_if(r, fake_checks(r), "FakeTensor cannot run this op");
    decline_if(r, !numel(log_probs) || overlaps_itself(targets),
               "log_probs is empty, or targets is expanded");
    require_kernel(r, log_probs->dtype);
    require(r, log_probs->ndim == 3, "log_probs must have 3 dimensions");
    require(r, targets->ndim == 1 || targets->ndim == 2, "targets must have 1 or 2 dimensions");
    require(r, dtype_in(targets->dtype, ONLY(INT64) | ONLY(INT32)),
            "targets must be int32 or int64");
    int64_t batch = log_probs->size[1], blank = named_arg(r, "blank")->integer;
    require(r, blank >= 0 && blank < log_probs->size[2], "blank is not one of the classes");
    require(r, input_lengths.count == batch && target_lengths.count == batch,
            "input_lengths and target_lengths must have an element for each sample");

    int64_t longest = 0, total = 0;
    for (int i = 0; i < batch; i++) {
        require(r, input_lengths.at[i] >= 0 && input_lengths.at[i] <= log_probs->size[0],
                "input_lengths[%d] is out of range", i);
        require(r, target_lengths.at[i] >= 0, "target_lengths[%d] is negative", i);
        longest = target_lengths.at[i] > longest ? target_lengths.at[i] : longest;
        total = checked_add(r, total, target_lengths.at[i]);
    }
    bool fits = targets->ndim == 1 ? targets->size[0] == total
                                   : targets->size[0] == batch && targets->size[1] >= longest;
    require(r, fits, "targets, of size %s, does not fit target_lengths",
            ints_text(r, sizes_of(targets)));
    return longest;
}

static void ctc_loss(struct rule *r)
{
    int64_t longest = check_ctc(r, 0);
    const struct tensor *log_probs = tensor_arg(r, 0);
    output(r, INTS(log_probs->size[1]), log_probs->dtype);
    output(r, INTS(log_probs->size[1], log_probs->size[0], 2 * longest + 1), log_probs->dtype);
}

static void ctc_loss_backward(struct rule *r)
{
    const struct tensor *log_probs = tensor_arg(r, 1), *log_alpha = tensor_arg(r, 6);
    decline_if(r, fake_checks(r), "FakeTensor cannot run this op");

    /* The kernel checks nothing, and trusts that the arguments are the forward op's. */
    decline_if(r,
               log_probs->ndim != 3 || !numel(log_probs) || log_alpha->ndim != 3 ||
                   !ints_equal(sizes_of(tensor_arg(r, 0)), INTS(log_probs->size[1])) ||
                   !same_size(tensor_arg(r, 0), tensor_arg(r, 5)) ||
                   !dtype_in(tensor_arg(r, 2)->dtype, ONLY(INT64) | ONLY(INT32)),
               "the arguments are not those of a forward call");
    for (int i = 3; i <= 4; i++) {
        const struct tensor *lengths = optional_tensor_arg(r, i);
        decline_if(r, lengths && !is_integer(lengths->dtype), "%s does not hold integers",
                   name_of(r, lengths));
    }
    require_kernel(r, log_probs->dtype);
    decline_other_dtype(r, log_probs, tensor_arg(r, 0));
    decline_other_dtype(r, log_probs, tensor_arg(r, 5));
    decline_other_dtype(r, log_probs, log_alpha);
    output(r, sizes_of(log_probs), log_probs->dtype);
}

static const struct nll_row rows[] = {
    {.op = {"nll_loss_forward", nll_loss, SHARDS | OUT, FLOATS}},
    {{"nll_loss2d_forward", nll_loss, SHARDS | OUT, FLOATS}, .spatial = true},
    {.op = {"nll_loss_backward", nll_loss_backward, SHARDS | OUT, FLOATS}},
    {{"nll_loss2d_backward", nll_loss_backward, SHARDS | OUT, FLOATS}, .spatial = true},
    {.op = {"_ctc_loss", ctc_loss, SMALL_INTS, FULL_FLOATS}},
    {.op = {"_ctc_loss_backward", ctc_loss_backward, 0, FULL_FLOATS}},
    {.op = {"_ctc_loss_backward.Tensor", ctc_loss_backward, 0, FULL_FLOATS}},
};

FAMILY(nll_loss, rows);
