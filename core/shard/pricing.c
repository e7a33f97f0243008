#include "core/shard/pricing.h"

#include "core/shard/placements.h"
#include "core/shard/set_order.h"
#include "core/shard/shortest.h"

#include <math.h>

enum { GREEDY_UNITS = 4, LOOKUP_UNITS = 16, RECORD_UNITS = 100 };

/* DTensor keeps one for all tensors of the same sizes, strides and dtype. */
struct planner {
    int strided_count;
    struct placement strided[MAX_SET_SIZE];
};

/* The inputs that share a planner and placements, and so their prices. */
struct traveller {
    struct planner *planner;
    struct map journeys; /* by target */
};

struct journey {
    bool announced, priced;
    int strided_count; /* the planner's, when the target was announced */
    double hopeful_price;
};

void pricing_init(struct pricing *pricing, struct budget *budget, const struct mesh *mesh,
                  const struct call *call)
{
    *pricing = (struct pricing){.budget = budget, .call = call, .targets_ordered = true};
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
}

void forget_targets(struct pricing *pricing)
{
    pricing->planners = pricing->travellers = (struct map){0};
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

static struct planner *planner_of(struct pricing *pricing, const struct tensor *tensor)
{
    int64_t key[1 + 2 * MAX_DIMS];
    int length = 0;
    key[length++] = tensor->dtype;
    for (int d = 0; d < tensor->ndim; d++) {
        key[length++] = tensor->size[d];
        key[length++] = tensor->stride[d];
    }
    size_t known = pricing->planners.count;
    struct planner *planner = map_record(pricing->budget->scope, &pricing->planners, key,
                                         length * sizeof *key, sizeof *planner);
    if (pricing->planners.count > known)
        budget_spend(pricing->budget, sizeof *planner);
    return planner;
}

static struct traveller *traveller_of(struct pricing *pricing, struct source *source)
{
    if (source->traveller)
        return source->traveller;
    struct {
        struct planner *planner;
        struct placement placements[MAX_MESH_DIMS];
    } key = {.planner = planner_of(pricing, source->tensor)};
    memcpy(key.placements, source->placements, pricing->topology.ndim * sizeof *key.placements);
    source->traveller = map_record(pricing->budget->scope, &pricing->travellers, &key, sizeof key,
                                   sizeof(struct traveller));
    source->traveller->planner = key.planner;
    return source->traveller;
}

static _Noreturn void refuse_target(const struct pricing *pricing, const struct source *source)
{
    struct scope *scope = pricing->budget->scope;
    scope_fail(scope, ERROR_NO_SHARDING,
               "DTensor finds no way to make %s partial beside a strided shard",
               call_tensor_name(scope, pricing->call, source->tensor));
}

/* A path can keep a norm's or a mask's partial, but cannot make one. */
static bool cannot_be_made(struct placement from, struct placement to)
{
    return is_partial(to) && to.kind != PLACE_PARTIAL && !equal_placement(from, to);
}

static struct journey *journey_to(struct pricing *pricing, struct source *source,
                                  const struct placement *target)
{
    size_t mesh_ndim = (size_t)pricing->topology.ndim;
    struct traveller *traveller = traveller_of(pricing, source);
    struct journey *journey = map_record(pricing->budget->scope, &traveller->journeys, target,
                                         mesh_ndim * sizeof *target, sizeof *journey);
    budget_spend(pricing->budget, journey->announced ? LOOKUP_UNITS : RECORD_UNITS);
    if (journey->announced)
        return journey;

    struct planner *planner = traveller->planner;
    for (size_t m = 0; m < mesh_ndim; m++) {
        if (cannot_be_made(source->placements[m], target[m]))
            refuse_target(pricing, source);
        if (target[m].kind != PLACE_STRIDED_SHARD)
            continue;
        if (planner->strided_count == MAX_SET_SIZE)
            budget_exceeded(pricing->budget);
        intern_placement(planner->strided, &planner->strided_count, target[m]);
    }
    *journey = (struct journey){.announced = true, .strided_count = planner->strided_count};
    return journey;
}

/* Lets goals with partials on different mesh dimensions share one search. The extra partials are on
 * no shortest path. Without the free sums, the path is still DTensor's unless that has one. */
static void widen(struct terrain *terrain)
{
    const unsigned linear = 1U << REDUCE_SUM | 1U << REDUCE_AVG;
    unsigned all = 0;
    for (int m = 0; m < MAX_MESH_DIMS; m++)
        all |= terrain->reductions[m];
    memset(terrain->reductions, (int)(all & linear ? all | linear : all),
           sizeof terrain->reductions);
    terrain->free_sums = 0;
}

static double path_price(struct pricing *pricing, const struct source *source,
                         const struct placement *target, int strided_count, bool hopeful)
{
    budget_spend(pricing->budget, RECORD_UNITS);
    struct arrangement start, goal;
    arrange(source->placements, pricing->topology.ndim, &start);
    arrange(target, pricing->topology.ndim, &goal);
    struct terrain terrain;
    terrain_for(source->tensor, pricing->topology.ndim, &start, target,
                source->traveller->planner->strided, strided_count, &terrain);
    if (hopeful)
        widen(&terrain);

    struct explorer **explorer = map_record(pricing->budget->scope, &pricing->explorers, &terrain,
                                            terrain_size(&terrain), sizeof(struct explorer *));
    if (!*explorer)
        *explorer = explorer_create(pricing->budget, &pricing->topology, &terrain);
    struct route route;
    if (!explorer_route(*explorer, &goal, &route))
        refuse_target(pricing, source);
    return route_cost(&pricing->topology, &route, source->gib);
}

static bool has_sum(const struct placement *placements, int count)
{
    for (int m = 0; m < count; m++)
        if (same_placement(placements[m], partial(REDUCE_SUM)))
            return true;
    return false;
}

static double shortest_price(struct pricing *pricing, struct source *source,
                             const struct placement *target, bool hopeful)
{
    struct journey *journey = journey_to(pricing, source, target);
    if (!hopeful && has_sum(target, pricing->topology.ndim))
        return path_price(pricing, source, target, journey->strided_count, false);
    if (!journey->priced)
        journey->hopeful_price = path_price(pricing, source, target, journey->strided_count, true);
    journey->priced = true;
    return journey->hopeful_price;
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
        return shortest_price(pricing, source, target, hopeful);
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

/* The smallest that the piece can be when this mesh dimension first moves. Each mesh dimension that
 * has moved before may have cut it once more, unless it began as a plain shard. */
static double least_gib(const struct pricing *pricing, const struct source *source, int mesh_dim,
                        bool any_order)
{
    const struct topology *topology = &pricing->topology;
    bool inner_first = shard_count(topology, source->placements) > 1;
    int64_t cuts = 1;
    for (int m = 0; m < topology->ndim; m++) {
        bool moves_before = m != mesh_dim && (any_order || inner_first == (m > mesh_dim));
        if (moves_before && source->placements[m].kind != PLACE_SHARD)
            cuts *= topology->links[m].devices;
    }
    return source->gib / (double)cuts;
}

double least_price(const struct pricing *pricing, int slot, int mesh_dim, struct placement target)
{
    const struct source *source = &pricing->sources[slot];
    struct placement from = source->placements[mesh_dim];
    if (source->replicated || equal_placement(from, target))
        return 0;
    if (source->ordered || (target.kind == PLACE_STRIDED_SHARD && pricing->targets_ordered))
        return INFINITY;
    if (from.kind == PLACE_REPLICATE || from.kind == PLACE_STRIDED_SHARD)
        return 0;

    const struct link *link = &pricing->topology.links[mesh_dim];
    bool any_route = may_take_shortest(pricing, source);
    double gib = least_gib(pricing, source, mesh_dim, any_route);
    /* No collective is cheaper, and a route may use another than the direct one. */
    if (any_route || is_shard(target))
        return all_gather_cost(link, gib);
    return move_cost(link, from, target, &gib);
}

/* A plain shard that ends as it began still makes way if an outer cut of its dimension changes. */
static bool must_make_way(const struct placement *from, const struct placement *to, int mesh_dim)
{
    if (from[mesh_dim].kind != PLACE_SHARD || !same_placement(from[mesh_dim], to[mesh_dim]))
        return false;
    int dim = from[mesh_dim].dim;
    for (int m = 0; m < mesh_dim; m++) {
        bool cuts =
            (is_shard(from[m]) && from[m].dim == dim) || (is_shard(to[m]) && to[m].dim == dim);
        if (cuts && !same_placement(from[m], to[m]))
            return true;
    }
    return false;
}

struct estimate estimate_price(struct pricing *pricing, int slot, const struct placement *target)
{
    struct source *source = &pricing->sources[slot];
    if (!pricing->uses_shortest || method_for(pricing, source, target) != SHORTEST)
        return (struct estimate){price(pricing, slot, target), true};
    const struct journey *journey = journey_to(pricing, source, target);
    if (journey->priced)
        return (struct estimate){journey->hopeful_price, true};

    double least = 0;
    for (int m = 0; m < pricing->topology.ndim; m++) {
        bool makes_way = must_make_way(source->placements, target, m);
        least += least_price(pricing, slot, m, makes_way ? replicate() : target[m]);
    }
    return (struct estimate){least, false};
}

void announce_target(struct pricing *pricing, int slot, const struct placement *target)
{
    struct source *source = &pricing->sources[slot];
    if (method_for(pricing, source, target) == SHORTEST)
        journey_to(pricing, source, target);
}

bool is_unheard_of(struct pricing *pricing, int slot, struct placement target)
{
    struct source *source = &pricing->sources[slot];
    if (target.kind != PLACE_STRIDED_SHARD || pricing->targets_ordered ||
        !may_take_shortest(pricing, source))
        return false;
    const struct planner *planner = traveller_of(pricing, source)->planner;
    for (int i = 0; i < planner->strided_count; i++)
        if (same_placement(planner->strided[i], target))
            return false;
    return true;
}

bool may_have_no_path(const struct pricing *pricing, int slot, int mesh_dim,
                      struct placement target)
{
    const struct source *source = &pricing->sources[slot];
    return may_take_shortest(pricing, source) &&
           cannot_be_made(source->placements[mesh_dim], target);
}
