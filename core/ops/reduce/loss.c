#include "core/ops/reduce/loss.h"

#include "core/rule/targets.h"

enum loss_reduction loss_reduction(struct rule *r)
{
    decline_overlapping_targets(r);
    int64_t reduction = named_arg(r, "reduction")->integer;
    decline_if(r, reduction < LOSS_NONE || reduction > LOSS_SUM,
               "reduction is not 0 (none), 1 (mean) or 2 (sum)");
    return (enum loss_reduction)reduction;
}

struct tensor *output_loss(struct rule *r, struct tensor *losses)
{
    if (loss_reduction(r) == LOSS_NONE)
        return output_scratch(r, losses);
    return output(r, NO_INTS, losses->dtype);
}

void decline_other_dtype(struct rule *r, const struct tensor *input, const struct tensor *other)
{
    decline_if(r, other && other->dtype != input->dtype, "%s is %s, but %s is %s",
               name_of(r, other), dtype_name(other->dtype), name_of(r, input),
               dtype_name(input->dtype));
}

struct placement pending_loss(struct rule *r, struct operands sharded)
{
    if (loss_reduction(r) != LOSS_MEAN)
        return partial(REDUCE_SUM);
    for (int i = 0; i < sharded.count; i++)
        untrue_unless(r, sharded.at[i], EVEN, ~(dim_set)0,
                      "the means of uneven shards would be averaged with equal weights");
    return partial(REDUCE_AVG);
}

void untrue_if_mean(struct rule *r, int first)
{
    untrue_if(r, first, loss_reduction(r) == LOSS_MEAN,
              "each rank would divide the gradient of a mean by its own number of elements");
}
