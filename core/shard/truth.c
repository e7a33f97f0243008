#include "core/shard/truth.h"

#include "core/meta/local.h"
#include "core/meta/mesh_placements.h"

const char *move_fault(const struct rule *r, const struct tensor *input, int mesh_dim,
                       struct placement target)
{
    struct placement from = input->spec.placements[mesh_dim];
    if (equal_placement(from, target))
        return NULL;
    if (input->slot >= r->call->positional_tensor_count)
        return "a tensor given by keyword is never redistributed, and would be used as it lies";
    if (input->slot == 0 && schema_has(r, SCHEMA_INPLACE))
        return "the op would write to a redistributed copy of its first argument";
    if (from.kind != PLACE_REPLICATE || target.kind != PLACE_PARTIAL)
        return NULL;
    if (target.reduce >= REDUCE_PRODUCT)
        return "a replicated tensor cannot be made a partial one of this kind";
    if (target.reduce == REDUCE_SUM && !is_inexact(input->dtype))
        return "integers would be divided among the ranks, and become floats";
    return NULL;
}

static bool is_met(const struct mesh *mesh, const struct need *need,
                   const struct placement *placements)
{
    const struct tensor *tensor = need->tensor;
    if (need->kind == NOT_EMPTY)
        return !has_empty_shard(mesh, placements, sizes_of(tensor), need->dims);
    if (need->kind == EVEN)
        return has_even_shards(mesh, placements, sizes_of(tensor), need->dims);
    dim_set cut = 0;
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement p = placements[m];
        if (mesh->shape[m] == 1)
            continue;
        if ((need->kind == STAYS && !equal_placement(p, tensor->spec.placements[m])) ||
            (need->kind == REPLICATED_ONLY && p.kind != PLACE_REPLICATE) ||
            (need->kind == CUT_ONCE && is_shard(p) && has_dim(cut & need->dims, p.dim)))
            return false;
        cut |= is_shard(p) ? DIM(p.dim) : 0;
    }
    return true;
}

static bool shards_missing_dim(const struct mesh *mesh, const struct tensor *tensor,
                               const struct placement *placements)
{
    for (int m = 0; m < mesh->ndim; m++)
        if (is_shard(placements[m]) && placements[m].dim >= tensor->ndim)
            return true;
    return false;
}

static bool survives_cast(enum reduce reduce, enum dtype from, enum dtype to)
{
    if (reduce == REDUCE_MIN || reduce == REDUCE_MAX)
        return to != DTYPE_BOOL;
    /* Booleans add as "or", and narrow integers wrap around at their own width. */
    bool wraps = !is_inexact(from) && dtype_bytes(from) < 4 && dtype_bytes(to) > dtype_bytes(from);
    bool truncates = is_inexact(from) && !is_inexact(to);
    bool drops_imaginary = reduce == REDUCE_PRODUCT && is_complex(from) && !is_complex(to);
    return !wraps && !truncates && !drops_imaginary && from != DTYPE_BOOL && to != DTYPE_BOOL;
}

static bool casts_parts(const struct rule *r, const struct mesh *mesh,
                        const struct placement *const *placements)
{
    const struct placement *result = r->output_count ? placements[r->call->tensor_count] : NULL;
    for (int m = 0; result && m < mesh->ndim; m++) {
        for (int slot = 0;
             is_partial(result[m]) && mesh->shape[m] > 1 && slot < r->call->positional_tensor_count;
             slot++) {
            enum dtype from = r->call->tensors[slot]->dtype, to = r->outputs[0]->dtype;
            if (from != to && placements[slot][m].kind == PLACE_PARTIAL &&
                !survives_cast(placements[slot][m].reduce, from, to))
                return true;
        }
    }
    return false;
}

const char *mesh_fault(struct rule *r, const struct mesh *mesh,
                       const struct placement *const *placements)
{
    const struct sharding *s = &r->sharding;
    for (int i = 0; i < r->output_count; i++) {
        const struct placement *own = placements[r->call->tensor_count + i];
        if (own && shards_missing_dim(mesh, r->outputs[i], own))
            return "the result would be sharded along a dimension that it lacks";
    }
    for (int i = 0; i < s->need_count; i++) {
        const struct need *need = &s->needs[i];
        const struct placement *own = placements[need->tensor->slot];
        if (own && !is_met(mesh, need, own))
            return need->fault;
    }
    if (!s->ignores_values && casts_parts(r, mesh, placements))
        return "each part of a partial tensor would be cast on its own";
    return s->truth && !s->truth(r, mesh, placements) ? s->truth_fault : NULL;
}
