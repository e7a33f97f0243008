/* How a rule says where DTensor is wrong, or has no answer. offers.h describes the functions. */
#include "core/rule/rule.h"

#include <stdio.h>

void untrue_if(struct rule *r, int first, bool condition, const char *fault)
{
    for (int i = first; condition && i < r->sharding.candidate_count; i++)
        r->sharding.candidates[i].fault = fault;
}

void mark_added(struct rule *r, int first)
{
    for (int i = first; i < r->sharding.candidate_count; i++)
        r->sharding.candidates[i].is_added = true;
}

void untrue_unless(struct rule *r, const struct tensor *tensor, enum shard_need kind, dim_set dims,
                   const char *fault)
{
    struct sharding *s = &r->sharding;
    if (!is_sharded(r) || !tensor)
        return;
    s->needs = scope_grow(r->scope, s->needs, s->need_count, sizeof *s->needs);
    s->needs[s->need_count++] = (struct need){tensor, kind, dims, fault};
}

void kernel_needs_elements(struct rule *r, const struct tensor *tensor, dim_set dims)
{
    untrue_unless(r, tensor, NOT_EMPTY, dims,
                  "a rank would get an empty shard, which the kernel does not take");
}

void depart(struct rule *r, enum departure departure, const char *why)
{
    if (!is_sharded(r))
        return;
    add_correction(&r->correction, (struct correction){departure, .why = why});
    r->sharding.is_past_dtensor |= departure >= DTENSOR_REFUSES;
}

dim_set sharded_dims(const struct rule *r, const struct tensor *input)
{
    dim_set dims = 0;
    for (int m = 0; is_sharded(r) && m < mesh_of(r, input)->ndim; m++)
        dims |= is_shard(input->spec.placements[m]) ? DIM(input->spec.placements[m].dim) : 0;
    return dims;
}

bool has_sharded_input(const struct rule *r)
{
    for (int slot = 0; slot < r->call->tensor_count; slot++)
        if (sharded_dims(r, r->call->tensors[slot]))
            return true;
    return false;
}

bool is_sharded_along(const struct rule *r, const struct tensor *input, dim_set dims)
{
    for (int m = 0; is_sharded(r) && m < mesh_of(r, input)->ndim; m++) {
        struct placement placement = input->spec.placements[m];
        if (is_shard(placement) && has_dim(dims, placement.dim) && mesh_of(r, input)->shape[m] > 1)
            return true;
    }
    return false;
}

bool has_partial(const struct rule *r, const struct tensor *input)
{
    for (int m = 0; is_sharded(r) && m < mesh_of(r, input)->ndim; m++)
        if (is_partial(input->spec.placements[m]) && mesh_of(r, input)->shape[m] > 1)
            return true;
    return false;
}

void refuse_untrue(struct rule *r, const char *fault, const char *message)
{
    r->scope->error = (struct error){ERROR_NO_SHARDING, .corrected = fault};
    snprintf(r->scope->error.message, sizeof r->scope->error.message, "%s", message);
    scope_refail(r->scope, "%s", "");
}
