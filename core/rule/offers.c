#include "core/rule/offers.h"

#include "core/rule/rule.h"

void place(struct rule *r, int candidate, const struct tensor *tensor, struct placement placement)
{
    if (!is_sharded(r) || !tensor)
        return;
    struct candidate *c = &r->sharding.candidates[candidate];
    c->cells = scope_grow(r->scope, c->cells, c->cell_count, sizeof *c->cells);
    c->cells[c->cell_count++] = (struct cell){tensor->slot, placement};
}

int offer(struct rule *r, const struct placed *parts, size_t count)
{
    if (!is_sharded(r))
        return 0;
    struct sharding *s = &r->sharding;
    s->candidates = scope_grow(r->scope, s->candidates, s->candidate_count, sizeof *s->candidates);
    int candidate = s->candidate_count++;
    for (size_t i = 0; i < count; i++)
        place(r, candidate, parts[i].tensor, parts[i].placement);
    return candidate;
}

void place_broadcast(struct rule *r, int candidate, const struct tensor *tensor, struct ints size,
                     int dim)
{
    int own = tensor ? dim - (size.count - tensor->ndim) : -1;
    if (own >= 0 && tensor->size[own] == size.at[dim])
        place(r, candidate, tensor, split(own));
}

int offer_for_all(struct rule *r, struct placement placement)
{
    if (!is_sharded(r))
        return 0;
    int candidate = offer(r, NULL, 0);
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        place(r, candidate, r->call->tensors[i], placement);
    for (int i = 0; i < r->output_count; i++)
        place(r, candidate, r->outputs[i], placement);
    return candidate;
}

int offer_splits(struct rule *r, dim_set dims)
{
    int first = r->sharding.candidate_count;
    for (; dims && is_sharded(r); dims &= dims - 1)
        offer_for_all(r, split(__builtin_ctzll(dims)));
    return first;
}

int offer_partials(struct rule *r, struct reduces reduces, const struct tensor *const *tensors,
                   size_t count)
{
    int first = r->sharding.candidate_count;
    for (int i = 0; i < reduces.count && is_sharded(r); i++) {
        struct placement placement = partial(reduces.at[i]);
        int candidate = count ? offer(r, NULL, 0) : offer_for_all(r, placement);
        for (size_t t = 0; t < count; t++)
            place(r, candidate, tensors[t], placement);
    }
    return first;
}

void leave_unplaced(struct rule *r, const struct tensor *output)
{
    if (output)
        r->sharding.unplaced_outputs |= DIM(output->slot - r->call->tensor_count);
}

struct placement *decide(struct rule *r, const struct tensor *tensor, bool strided_as_order)
{
    if (!r->sharding.decided)
        r->sharding.decided = NEW(r->scope, struct spec, r->call->tensor_count + r->output_count);
    const struct tensor *first = r->call->tensors[0];
    struct placement *placements = NEW(r->scope, struct placement, mesh_of(r, first)->ndim);
    r->sharding.decided[tensor->slot] =
        (struct spec){placements, first->spec.mesh, strided_as_order};
    return placements;
}

static bool pass_local_size(struct rule *r, const int64_t *const *local_sizes,
                            struct local_call *local)
{
    (void)local_sizes;
    const struct tensor *out = r->outputs[0];
    for (int m = 0; m < mesh_of(r, out)->ndim; m++) {
        if (is_shard(out->spec.placements[m])) {
            local->args.at[r->sharding.size_arg] =
                (struct value){.kind = VALUE_INTS, .ints = {out->ndim, out->local_size}};
            return true;
        }
    }
    return false;
}

void localize_size_arg(struct rule *r, int position)
{
    if (target_of(r, 0) && is_sharded_along(r, target_of(r, 0), ~(dim_set)0))
        depart(r, DTENSOR_ERRS, "beside out=, each rank would be given the global size");
    else if (target_of(r, 0))
        return;
    r->sharding.size_arg = position;
    r->sharding.rewrite = pass_local_size;
}
