#include "core/shard/pricing.h"

#include "core/shard/journeys.h"
#include "core/shard/placements.h"
#include "core/shard/route.h"

#include <math.h>

enum { GREEDY_UNITS = 4 };

static int64_t only_split_factor(const struct call *call, int mesh_ndim)
{
    int64_t only = 0;
    for (int slot = 0; slot < call->tensor_count; slot++) {
        const struct placement *placements = call->tensors[slot]->spec.placements;
        for (int m = 0; m < mesh_ndim; m++) {
            if (placements[m].kind != PLACE_STRIDED_SHARD)
                continue;
            if (only && only != placements[m].split_factor)
                return 0;
            only = placements[m].split_factor;
        }
    }
    return only;
}

void pricing_init(struct pricing *pricing, struct budget *budget, const struct mesh *mesh,
                  const struct call *call)
{
    *pricing =
        (struct pricing){.budget = budget, .call = call, .targets_ordered = true, .round = 1};
    topology_of(mesh, &pricing->topology);
    pricing->sources = NEW(budget->scope, struct source, call->tensor_count);

    /* Backwards, because the first input with a strided shard decides for the targets. */
    for (int slot = call->tensor_count - 1; slot >= 0; slot--) {
        const struct tensor *tensor = call->tensors[slot];
        struct source *source = &pricing->sources[slot];
        source->tensor = tensor;
        source->placements = tensor->spec.placements;
        source->gib = piece_gib(numel(tensor) * dtype_bytes(tensor->dtype),
                                shard_count(&pricing->topology, source->placements));
        source->replicated = all_replicated(source->placements, mesh->ndim);
        source->strided = has_strided_shard(source->placements, mesh->ndim);
        source->ordered = source->strided && tensor->spec.strided_as_order;
        if (source->strided) {
            pricing->targets_ordered = source->ordered;
            pricing->uses_shortest |= !source->ordered;
        }
    }
    if (pricing->uses_shortest)
        pricing->only_split_factor = only_split_factor(call, mesh->ndim);
}

void forget_targets(struct pricing *pricing)
{
    pricing->round++;
    for (int slot = 0; slot < pricing->call->tensor_count; slot++)
        pricing->sources[slot].traveller = NULL;
}

enum method { FREE, IMPOSSIBLE, GREEDY, SHORTEST };

static enum method method_for(const struct pricing *pricing, const struct source *source,
                              const struct placement *target)
{
    if (source->replicated)
        return FREE;
    bool strided = has_strided_shard(target, pricing->topology.ndim);
    bool ordered = strided && pricing->targets_ordered;
    if (ordered == source->ordered &&
        equal_placements(source->placements, target, pricing->topology.ndim))
        return FREE;
    if (ordered || source->ordered)
        return IMPOSSIBLE;
    return strided || source->strided ? SHORTEST : GREEDY;
}

static bool may_take_shortest(const struct pricing *pricing, const struct source *source)
{
    return !source->replicated && !source->ordered &&
           (source->strided || !pricing->targets_ordered);
}

static double greedy_price(struct pricing *pricing, const struct source *source,
                           const struct placement *target)
{
    budget_spend(pricing->budget, (int64_t)GREEDY_UNITS * pricing->topology.ndim);
    struct route route;
    greedy_route(&pricing->topology, source->placements, target, &route);
    return route_cost(&pricing->topology, &route, source->gib);
}

static double price_of(struct pricing *pricing, int slot, const struct placement *target,
                       bool hopeful)
{
    struct source *source = &pricing->sources[slot];
    switch (method_for(pricing, source, target)) {
    case FREE:
        return 0;
    case GREEDY:
        return greedy_price(pricing, source, target);
    case SHORTEST:
        return journey_price(pricing, source, target, hopeful);
    default:
        return INFINITY;
    }
}

double price(struct pricing *pricing, int slot, const struct placement *target)
{
    return price_of(pricing, slot, target, false);
}

double hopeful_price(struct pricing *pricing, int slot, const struct placement *target)
{
    return price_of(pricing, slot, target, true);
}

/* The smallest that the piece can be when this mesh dimension first moves, if those in `before` may
 * have moved. Each of them may have cut it once more, unless it began as a plain shard. */
static double least_gib(const struct pricing *pricing, const struct source *source, int mesh_dim,
                        dim_set before)
{
    int64_t cuts = 1;
    for (int m = 0; m < pricing->topology.ndim; m++)
        if (m != mesh_dim && has_dim(before, m) && source->placements[m].kind != PLACE_SHARD)
            cuts *= pricing->topology.links[m].devices;
    return source->gib / (double)cuts;
}

/* For a plain shard or a partial that must move. No collective is cheaper than an all-gather of the
 * piece, and whatever is not a plain shard is made from Replicate. */
static double least_departure(const struct link *link, struct placement from, bool to_plain_shard,
                              double gib)
{
    return to_plain_shard ? all_gather_cost(link, gib) : move_cost(link, from, replicate(), &gib);
}

static bool leaves_for_free(struct placement from)
{
    return from.kind == PLACE_REPLICATE || from.kind == PLACE_STRIDED_SHARD;
}

double least_price(const struct pricing *pricing, int slot, int mesh_dim, struct placement target)
{
    const struct source *source = &pricing->sources[slot];
    struct placement from = source->placements[mesh_dim];
    if (source->replicated || equal_placement(from, target))
        return 0;
    if (source->ordered || (target.kind == PLACE_STRIDED_SHARD && pricing->targets_ordered))
        return INFINITY;
    if (leaves_for_free(from))
        return 0;

    bool any_route = may_take_shortest(pricing, source);
    if (is_partial(target) && !any_route)
        return INFINITY;
    dim_set outer = DIM(mesh_dim) - 1;
    bool inner_first = shard_count(&pricing->topology, source->placements) > 1;
    dim_set before = any_route ? ~(dim_set)0 : inner_first ? ~outer : outer;
    return least_departure(&pricing->topology.links[mesh_dim], from, target.kind == PLACE_SHARD,
                           least_gib(pricing, source, mesh_dim, before));
}

/* A plain shard that ends as it began still makes way if an outer cut of its dimension changes. */
static bool must_make_way(const struct placement *from, const struct placement *to, int mesh_dim)
{
    return from[mesh_dim].kind == PLACE_SHARD && !keeps_cut(from, to, mesh_dim);
}

/* What the `paying` mesh dimensions cost at least, if only the `cutting` ones become plain shards.
 */
static double least_departures(const struct pricing *pricing, const struct source *source,
                               dim_set paying, dim_set cutting)
{
    double least = 0;
    for (int m = 0; m < pricing->topology.ndim; m++)
        if (has_dim(paying, m))
            least += least_departure(&pricing->topology.links[m], source->placements[m],
                                     has_dim(cutting, m), least_gib(pricing, source, m, cutting));
    return least;
}

/* A path may cut the piece on a mesh dimension only for a while, but must then gather it again. */
static double least_path_price(const struct pricing *pricing, const struct source *source,
                               dim_set paying, dim_set plain_targets)
{
    dim_set spare = 0;
    for (int m = 0; m < pricing->topology.ndim; m++)
        if (!has_dim(plain_targets, m) && source->placements[m].kind != PLACE_SHARD)
            spare |= DIM(m);

    double least = INFINITY;
    for (dim_set borrowed = spare;; borrowed = (borrowed - 1) & spare) {
        budget_spend(pricing->budget, (int64_t)GREEDY_UNITS * pricing->topology.ndim);
        dim_set cutting = plain_targets | borrowed;
        double cost = least_departures(pricing, source, paying, cutting);
        for (int m = 0; m < pricing->topology.ndim; m++)
            if (has_dim(borrowed, m))
                cost += all_gather_cost(&pricing->topology.links[m],
                                        least_gib(pricing, source, m, cutting));
        least = fmin(least, cost);
        if (!borrowed)
            return least;
    }
}

outline outline_on(const struct pricing *pricing, int slot, int mesh_dim, struct placement target)
{
    struct placement from = pricing->sources[slot].placements[mesh_dim];
    bool pays = !leaves_for_free(from) && !equal_placement(from, target);
    return (outline)((target.kind == PLACE_SHARD) << pricing->topology.ndim | pays) << mesh_dim;
}

double outline_price(struct pricing *pricing, int slot, outline whole)
{
    struct source *source = &pricing->sources[slot];
    int mesh_ndim = pricing->topology.ndim;
    dim_set paying = whole & (DIM(mesh_ndim) - 1);
    if (!paying || !may_take_shortest(pricing, source))
        return 0;
    double *least = &outline_prices_of(pricing, source)[whole];
    if (*least == 0)
        *least = least_path_price(pricing, source, paying, whole >> mesh_ndim);
    return *least;
}

static double shortest_estimate(struct pricing *pricing, int slot, const struct placement *target)
{
    outline whole = 0;
    for (int m = 0; m < pricing->topology.ndim; m++) {
        whole |= outline_on(pricing, slot, m, target[m]);
        whole |= (outline)must_make_way(pricing->sources[slot].placements, target, m) << m;
    }
    return outline_price(pricing, slot, whole);
}

struct estimate estimate_price(struct pricing *pricing, int slot, const struct placement *target)
{
    struct source *source = &pricing->sources[slot];
    if (!pricing->uses_shortest || method_for(pricing, source, target) != SHORTEST)
        return (struct estimate){price(pricing, slot, target), true};
    struct journey *journey = journey_to(pricing, source, target);
    if (is_priced(pricing, source, journey, target))
        return (struct estimate){journey->hopeful_price, true};
    if (!journey->estimated)
        journey->estimate = shortest_estimate(pricing, slot, target);
    journey->estimated = true;
    return (struct estimate){journey->estimate, false};
}

void announce_target(struct pricing *pricing, int slot, const struct placement *target)
{
    struct source *source = &pricing->sources[slot];
    if (method_for(pricing, source, target) == SHORTEST)
        announce_journey(pricing, source, target);
}

bool is_unheard_of(struct pricing *pricing, int slot, struct placement target)
{
    struct source *source = &pricing->sources[slot];
    return target.kind == PLACE_STRIDED_SHARD && !pricing->targets_ordered &&
           may_take_shortest(pricing, source) && !has_heard_of(pricing, source, target);
}

bool may_have_no_path(const struct pricing *pricing, int slot, int mesh_dim,
                      struct placement target)
{
    const struct source *source = &pricing->sources[slot];
    return may_take_shortest(pricing, source) &&
           cannot_be_made(source->placements[mesh_dim], target);
}
