/* Reductions that accumulate: sums, products, means, variances, and logical ones. Mirrors
 * mean_single_dim_strategy and its neighbours. */
#include "core/ops/pointwise/elementwise.h"
#include "core/ops/reduce/reduction.h"

static void accumulate(struct rule *r)
{
    holds_for_symbols(r);
    struct reduction reduction = reduction_args(r);
    output_reduced(r, reduction, requested_dtype(r, widened_dtype(reduction.input->dtype)));
    offer_linear_reduction(r, reduction, ROW(reduction_row, r)->combines);
}

static void nansum(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    kernel_require(r, !is_complex(self->dtype), "self must not be complex");
    struct reduction reduction = reduction_args(r);
    output_reduced(r, reduction, requested_dtype(r, widened_dtype(self->dtype)));
    offer_reduction(r, reduction, partial(REDUCE_SUM));
    if (up_to(r, TORCH_2_15))
        untrue_if(r, offer_for_all(r, partial(REDUCE_SUM)), is_inexact(self->dtype), LOSES_NAN);
    decline_if(r, is_floating(self->dtype) && !is_floating(r->outputs[0]->dtype),
               "dtype is not floating-point, but self is");
    decline_cast_targets(r);
}

/* An average of averages is right only if every shard has as many elements. */
static bool reduces_even_shards(struct rule *r, const struct mesh *mesh,
                                const struct placement *const *placements)
{
    struct reduction reduction = reduction_args(r);
    const struct placement *input = placements[reduction.input->slot];
    for (int m = 0; m < mesh->ndim; m++) {
        if (!is_shard(input[m]) || !has_dim(reduction.dims, input[m].dim))
            continue;
        int64_t left = reduction.input->size[input[m].dim];
        for (int n = 0; n < mesh->ndim; n++) {
            if (!is_shard(input[n]) || input[n].dim != input[m].dim)
                continue;
            int64_t factor = input[n].kind == PLACE_STRIDED_SHARD ? input[n].split_factor : 1;
            if (left % mesh->shape[n] != 0 || left / mesh->shape[n] % factor != 0)
                return false;
            left = left / mesh->shape[n] / factor;
        }
    }
    return true;
}

static void mean(struct rule *r)
{
    holds_for_symbols(r);
    struct reduction reduction = reduction_args(r);
    const struct value *given = named_arg(r, "dtype");
    enum dtype dtype = given->kind == VALUE_NIL ? reduction.input->dtype : given->integer;
    require(r, is_inexact(dtype), "self or dtype must be floating-point or complex, but is %s",
            dtype_name(dtype));
    decline_if(r, target_of(r, 0) && !can_cast(reduction.input->dtype, dtype),
               "self is complex, but out is not");
    output_reduced(r, reduction, dtype);
    decline_cast_targets(r);
    offer_linear_reduction(r, reduction, REDUCE_AVG);
    r->sharding.filter = reduces_even_shards;
    untrue_unless(r, reduction.input, EVEN, reduction.dims,
                  "the means of uneven shards would be averaged with equal weights");
}

static void variance(struct rule *r)
{
    holds_for_symbols(r);
    struct reduction reduction = reduction_args(r);
    enum dtype dtype = reduction.input->dtype;
    kernel_require(r, is_inexact(dtype), "self must be floating-point or complex, but is %s",
                   dtype_name(dtype));
    decline_if(r, named_arg(r, "correction")->kind == VALUE_COMPLEX, "correction is complex");
    output_reduced(r, reduction, real_dtype(dtype));
    if (return_count(r) == 2)
        output_reduced(r, reduction, dtype);
    decline_cast_targets(r);
    offer_reduction(r, reduction, replicate());
}

static void logsumexp(struct rule *r)
{
    holds_for_symbols(r);
    struct reduction reduction = reduction_args(r);
    const struct tensor *self = reduction.input;
    decline_if(r, !ints_arg(r, 1).count && self->ndim && (!reduction.keepdim || !numel(self)),
               "no rule covers an empty 'dim'");
    output_reduced(r, reduction, inexact_dtype(r, self->dtype));
    decline_cast_targets(r);

    if (reduction.listed_none || !reduction.keepdim) {
        offer_reduction(r, reduction, replicate());
        return;
    }
    /* DTensor looks for keepdim among the keywords, where it never arrives. */
    for (int d = 0, kept = 0; d < self->ndim; kept += !has_dim(reduction.dims, d++)) {
        if (has_dim(reduction.dims, d))
            continue;
        untrue_if(r, OFFER(r, {self, split(d)}, {r->outputs[0], split(kept)}), kept != d,
                  "keepdim would be overlooked, and the sharded dimension renumbered");
        if (kept != d)
            mark_added(r, offer_for_all(r, split(d)));
    }
}

static void count_nonzero(struct rule *r)
{
    struct reduction reduction = reduction_args(r);
    output_reduced(r, reduction, DTYPE_INT64);
    offer_reduction(r, reduction, partial(REDUCE_SUM));
}

static void hash(struct rule *r)
{
    struct reduction reduction = reduction_args(r);
    decline_if(r, int_arg(r, 3) != 0, "no rule covers this mode");
    require_elements(r, reduction);
    require_kernel_for(r, reduction.input, reduction.input->dtype);
    output_reduced(r, reduction, DTYPE_UINT64);
}

static void all_or_any(struct rule *r)
{
    holds_for_symbols(r);
    struct reduction reduction = reduction_args(r);
    const struct tensor *self = reduction.input, *target = target_of(r, 0);
    enum dtype dtype = self->dtype == DTYPE_UINT8 ? DTYPE_UINT8 : DTYPE_BOOL;
    if (target && !fake_checks(r) && dtype_in(target->dtype, BOOLS | ONLY(UINT8)))
        dtype = target->dtype;

    /* Unlike in other reductions, an empty list means no dimensions. */
    if (reduction.listed_none)
        reduction = (struct reduction){.input = self};
    output_reduced(r, reduction, dtype);
    layout_varies_if(r, !reduction.dims && !has_plain_strides(self));
    offer_reduction(r, reduction, replicate());
}

static void is_true(struct rule *r)
{
    kernel_require(r, tensor_arg(r, 0)->dtype == DTYPE_BOOL, "self must be bool");
    output(r, NO_INTS, DTYPE_BOOL);
}

static void trace(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require(r, self->ndim == 2, "self must be a matrix, but has size %s",
            ints_text(r, sizes_of(self)));
    if (!fake_checks(r))
        require_kernel(r, self->dtype);
    output(r, NO_INTS, widened_dtype(self->dtype));
}

static const struct reduction_row rows[] = {
    {{"sum", accumulate, .flags = SHARDS | OUT}, .combines = REDUCE_SUM},
    {{"sum.dim_IntList", accumulate, .flags = SHARDS | OUT}, .combines = REDUCE_SUM},
    {{"prod", accumulate, .flags = SHARDS | OUT}, .combines = REDUCE_PRODUCT},
    {{"prod.dim_int", accumulate, .flags = SHARDS | OUT | OUT_NOT_SHARDED},
     .combines = REDUCE_PRODUCT},
    {.op = {"nansum", nansum, .flags = SHARDS | OUT}},
    {.op = {"mean", mean, .flags = SHARDS | OUT}},
    {.op = {"mean.dim", mean, .flags = SHARDS | OUT | OUT_NOT_SHARDED}},
    {.op = {"var.correction", variance, .flags = SHARDS | OUT}},
    {.op = {"std.correction", variance, .flags = SHARDS | OUT}},
    {.op = {"var_mean.correction", variance, .flags = SHARDS | OUT}},
    {.op = {"std_mean.correction", variance, .flags = SHARDS | DECOMPOSED | OUT}},
    {.op = {"logsumexp", logsumexp, .flags = SHARDS | OUT}},
    {.op = {"count_nonzero", count_nonzero, .flags = SHARDS | DECOMPOSED | OUT}},
    {.op = {"count_nonzero.dim_IntList", count_nonzero, .flags = SHARDS | DECOMPOSED | OUT}},
    {.op = {"hash_tensor", hash, 0, REALS | BOOLS}},
    {.op = {"all", all_or_any, .flags = SHARDS | OUT}},
    {.op = {"all.dim", all_or_any, .flags = SHARDS | OUT}},
    {.op = {"all.dims", all_or_any, .flags = SHARDS | DECOMPOSED | OUT}},
    {.op = {"any", all_or_any, .flags = SHARDS | OUT}},
    {.op = {"any.dim", all_or_any, .flags = SHARDS | OUT | OUT_NOT_SHARDED}},
    {.op = {"any.dims", all_or_any, .flags = SHARDS | OUT}},
    {.op = {"_is_all_true", is_true, .flags = 0}},
    {.op = {"_is_any_true", is_true, .flags = 0}},
    {.op = {"trace", trace, SHARDS | DECOMPOSED | OUT, NUMBERS}},
};

FAMILY(sum, rows);
