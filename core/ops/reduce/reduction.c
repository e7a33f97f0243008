/* Mirrors linear_reduction_single_dim_strategy. */
#include "core/ops/reduce/reduction.h"

struct reduction reduction_args(struct rule *r)
{
    decline_overlapping_targets(r);
    const struct tensor *input = tensor_arg(r, 0);
    const struct value *dim = named_arg(r, "dim");
    struct reduction reduction = {input, all_dims(input->ndim),
                                  .keepdim = named_arg(r, "keepdim")->integer != 0};
    if (dim->kind == VALUE_INT)
        reduction.dims &= DIM(wrap_dim(r, dim->integer, input->ndim));
    else if (dim->kind == VALUE_INTS && dim->ints.count)
        reduction.dims &= wrap_dims(r, dim->ints, input->ndim);
    else if (dim->kind == VALUE_INTS)
        reduction.listed_none = r->call->given > dim - r->call->args;
    return reduction;
}

struct tensor *scratch_reduced(struct rule *r, struct reduction reduction, enum dtype dtype)
{
    int64_t size[MAX_DIMS];
    int ndim = 0;
    for (int d = 0; d < reduction.input->ndim; d++) {
        if (!has_dim(reduction.dims, d))
            size[ndim++] = reduction.input->size[d];
        else if (reduction.keepdim)
            size[ndim++] = 1;
    }
    return scratch(r, (struct ints){ndim, size}, dtype);
}

struct tensor *output_reduced(struct rule *r, struct reduction reduction, enum dtype dtype)
{
    r->flags |= r->output_count ? 0 : KNOWS_FAKE_LAYOUT;
    return output_scratch(r, scratch_reduced(r, reduction, dtype));
}

void require_elements(struct rule *r, struct reduction reduction)
{
    for (int d = 0; d < reduction.input->ndim; d++)
        kernel_require(r, !has_dim(reduction.dims, d) || reduction.input->size[d] > 0,
                       "dim %d of %s is reduced, but is empty", d, name_of(r, reduction.input));
    kernel_needs_elements(r, reduction.input, reduction.dims);
}

void require_kernel_for(struct rule *r, const struct tensor *input, enum dtype dtype)
{
    decline_if(r, !dtype_in(dtype, r->row->dtypes) && numel(input) <= 1,
               "no rule covers the dtype %s for a tensor this small", dtype_name(dtype));
    require_kernel(r, dtype);
}

enum dtype requested_dtype(struct rule *r, enum dtype fallback)
{
    const struct value *dtype = named_arg(r, "dtype");
    if (dtype->kind == VALUE_DTYPE)
        return (enum dtype)dtype->integer;
    const struct tensor *target = target_of(r, 0);
    if (!target)
        return fallback;

    /* A generated out= form computes first, without looking at its target. */
    bool generated = schema_has(r, SCHEMA_GENERATED);
    decline_if(r, fake_checks(r) && target->dtype != fallback,
               "%s has another dtype than the result", name_of(r, target));
    return generated ? fallback : target->dtype;
}

enum dtype widened_dtype(enum dtype dtype)
{
    return is_inexact(dtype) ? dtype : DTYPE_INT64;
}

static void offer_dims(struct rule *r, struct reduction reduction, struct placement pending)
{
    if (reduction.listed_none && up_to(r, TORCH_2_15) && sharded_dims(r, reduction.input))
        depart(r, DTENSOR_ERRS, LISTS_NO_DIMS);

    dim_set reduced = reduction.dims;

    for (int d = 0, kept = 0; d < reduction.input->ndim; d++) {
        struct placement result = has_dim(reduced, d) ? pending : split(kept);
        kept += reduction.keepdim || !has_dim(reduced, d);
        if (result.kind == PLACE_REPLICATE)
            continue;
        int candidate = OFFER(r, {reduction.input, split(d)});
        for (int i = 0; i < r->output_count; i++)
            place(r, candidate, r->outputs[i], result);
    }
}

/* DTensor's candidates lack a placement for out, so it fails where it has any. */
static void note_unsharded_out(struct rule *r)
{
    if (target_of(r, 0) && (r->flags & OUT_NOT_SHARDED) && r->sharding.candidate_count)
        depart(r, DTENSOR_REFUSES, "DTensor's strategy fails for this form");
}

void offer_reduction(struct rule *r, struct reduction reduction, struct placement pending)
{
    if (!is_sharded(r))
        return;
    offer_dims(r, reduction, pending);
    note_unsharded_out(r);
}

void offer_linear_reduction(struct rule *r, struct reduction reduction, enum reduce reduce)
{
    if (!is_sharded(r))
        return;
    offer_dims(r, reduction, partial(reduce));
    bool picks = reduce == REDUCE_MAX || reduce == REDUCE_MIN;
    if (!picks || up_to(r, TORCH_2_15))
        untrue_if(r, offer_for_all(r, partial(reduce)), picks, LOSES_NAN);
    note_unsharded_out(r);
}
