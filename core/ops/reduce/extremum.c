/* Reductions that pick an element: extremes, medians and modes, and where those are. Mirrors
 * argmax_argmin_single_dim_strategy. */
#include "core/ops/reduce/reduction.h"

/* The result of an op that has no identity, and no order for some dtypes. */
static struct reduction pick(struct rule *r, enum dtype result)
{
    struct reduction reduction = reduction_args(r);
    require_elements(r, reduction);
    require_kernel_for(r, reduction.input, reduction.input->dtype);
    output_reduced(r, reduction, result == DTYPE_NONE ? reduction.input->dtype : result);
    return reduction;
}

static void extreme(struct rule *r)
{
    holds_for_symbols(r);
    offer_linear_reduction(r, pick(r, DTYPE_NONE), ROW(reduction_row, r)->combines);
}

/* Its out= form checks less than the functional one. */
static void overall_extreme(struct rule *r)
{
    holds_for_symbols(r);
    decline_if(r, target_of(r, 0) && !numel(tensor_arg(r, 0)), "self is empty");
    extreme(r);
    decline_cast_targets(r);
}

static void both_extremes(struct rule *r)
{
    struct reduction reduction = pick(r, DTYPE_NONE);
    output_reduced(r, reduction, reduction.input->dtype);
    if (is_decomposed(r) && up_to(r, TORCH_2_15) && reduction.keepdim &&
        named_arg(r, "dim")->kind == VALUE_NIL && is_sharded(r) && has_sharded_input(r))
        depart(r, DTENSOR_ERRS, LISTS_NO_DIMS);
    offer_reduction(r, reduction, partial(REDUCE_MIN));
    for (int d = 0; d < r->sharding.candidate_count; d++)
        if (has_dim(reduction.dims, d))
            place(r, d, r->outputs[1], partial(REDUCE_MAX));
}

static void value_and_index(struct rule *r)
{
    struct reduction reduction = pick(r, DTYPE_NONE);
    output_reduced(r, reduction, DTYPE_INT64);
    offer_reduction(r, reduction, replicate());
}

static void kthvalue(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = wrap_dim(r, int_arg(r, 2), self->ndim);
    int64_t k = int_arg(r, 1), length = self->ndim ? self->size[dim] : 1;
    require(r, k >= 1 && k <= length, "k is %" PRId64 ", but must be from 1 to %" PRId64, k,
            length);
    value_and_index(r);
}

/* Where the input is partial or sharded along the reduced dimension, DTensor only gathers it. */
static bool gathers_reduced(struct rule *r, const struct mesh *mesh,
                            const struct placement *const *placements)
{
    struct reduction reduction = reduction_args(r);
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement now = reduction.input->spec.placements[m];
        bool blocks = is_partial(now) || (is_shard(now) && has_dim(reduction.dims, now.dim));
        if (blocks && placements[reduction.input->slot][m].kind != PLACE_REPLICATE)
            return false;
    }
    return true;
}

static void index_of_extreme(struct rule *r)
{
    offer_reduction(r, pick(r, DTYPE_INT64), replicate());
    r->sharding.filter = gathers_reduced;
}

/* That of an empty tensor is NaN. */
static void overall_median(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel_for(r, self, self->dtype);
    output(r, NO_INTS, self->dtype);
}

static const struct reduction_row rows[] = {
    {{"max", overall_extreme, SHARDS | OUT, REALS | BOOLS}, .combines = REDUCE_MAX},
    {{"min", overall_extreme, SHARDS | OUT, REALS | BOOLS}, .combines = REDUCE_MIN},
    {{"amax", extreme, SHARDS | OUT | OUT_NOT_SHARDED, REALS | BOOLS}, .combines = REDUCE_MAX},
    {{"amin", extreme, SHARDS | OUT | OUT_NOT_SHARDED, REALS | BOOLS}, .combines = REDUCE_MIN},
    {.op = {"aminmax", both_extremes, SHARDS | DECOMPOSED | OUT, REALS | BOOLS}},
    {.op = {"_aminmax", both_extremes, OUT, REALS | BOOLS}},
    {.op = {"_aminmax.dim", both_extremes, OUT, REALS | BOOLS}},
    {.op = {"max.dim", value_and_index, SHARDS | OUT, REALS | BOOLS}},
    {.op = {"min.dim", value_and_index, SHARDS | OUT, REALS | BOOLS}},
    {.op = {"median.dim", value_and_index, SHARDS | OUT, REALS}},
    {.op = {"nanmedian.dim", value_and_index, SHARDS | OUT, REALS}},
    {.op = {"mode", value_and_index, SHARDS | OUT, REALS | BOOLS}},
    {.op = {"kthvalue", kthvalue, SHARDS | OUT, REALS}},
    {.op = {"argmax", index_of_extreme, SHARDS | OUT, REALS}},
    {.op = {"argmin", index_of_extreme, SHARDS | OUT, REALS}},
    {.op = {"median", overall_median, SHARDS | OUT, REALS}},
    {.op = {"nanmedian", overall_median, SHARDS | OUT, REALS}},
};

FAMILY(extremum, rows);
