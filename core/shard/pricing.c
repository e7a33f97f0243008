#include "core/shard/pricing.h"

#include "core/shard/placements.h"
#include "core/shard/set_order.h"
#include "core/shard/shortest.h"

#include <math.h>

enum { GREEDY_UNITS = 4, LOOKUP_UNITS = 16, PATH_UNITS = 40, RECORD_UNITS = 100 };

/* DTensor keeps one for all tensors of the same sizes, strides and dtype. */
struct planner {
    int round;
    int strided_count;
    struct placement strided[MAX_SET_SIZE];
};

/* The inputs that share a planner and placements, and so their prices. */
struct traveller {
    int round;
    struct planner *planner;
    struct map journeys;    /* by target */
    struct map explorers;   /* for hopeful prices, by what else decides the terrain */
    double *outline_prices; /* 0 where not yet known */
};

struct journey {
    int round;              /* the last in which the target was announced */
    int strided_count;      /* the planner's, at that time */
    bool estimated, priced; /* the latter in that round */
    double estimate, hopeful_price;
    const struct explorer *explorer; /* which gave the price; a later round mostly has the same */
};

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

static struct planner *planner_of(struct pricing *pricing, const struct tensor *tensor)
{
    int64_t key[1 + 2 * MAX_DIMS];
    int length = 0;
    key[length++] = tensor->dtype;
    for (int d = 0; d < tensor->ndim; d++) {
        key[length++] = tensor->size[d];
        key[length++] = tensor->stride[d];
    }
    struct planner *planner = map_record(pricing->budget->scope, &pricing->planners, key,
                                         length * sizeof *key, sizeof *planner);
    if (planner->round != pricing->round) {
        budget_spend(pricing->budget, sizeof *planner);
        planner->round = pricing->round;
        planner->strided_count = 0;
    }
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
    if (source->traveller->round != pricing->round) {
        source->traveller->round = pricing->round;
        source->traveller->planner = key.planner;
        source->traveller->explorers = (struct map){0};
    }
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
    budget_spend(pricing->budget, journey->round ? LOOKUP_UNITS : RECORD_UNITS);
    if (journey->round == pricing->round)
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
    journey->round = pricing->round;
    journey->strided_count = planner->strided_count;
    journey->priced = false;
    return journey;
}

/* Lets goals with partials on different mesh dimensions share one search. The extra partials are on
 * no shortest path. Without the free sums, the path is still DTensor's unless that has one. */
static unsigned widened_reductions(const struct placement *target, int mesh_ndim)
{
    const unsigned linear = 1U << REDUCE_SUM | 1U << REDUCE_AVG;
    unsigned all = 0;
    for (int m = 0; m < mesh_ndim; m++)
        if (target[m].kind == PLACE_PARTIAL)
            all |= 1U << target[m].reduce;
    return all & linear ? all | linear : all;
}

static struct explorer *explorer_for(struct pricing *pricing, const struct source *source,
                                     const struct placement *target, int strided_count,
                                     bool hopeful)
{
    int mesh_ndim = pricing->topology.ndim;
    budget_spend(pricing->budget, RECORD_UNITS);
    struct arrangement start;
    arrange(source->placements, mesh_ndim, &start);
    struct terrain terrain;
    terrain_for(source->tensor, mesh_ndim, &start, target, source->traveller->planner->strided,
                strided_count, &terrain);
    if (hopeful) {
        memset(terrain.reductions, (int)widened_reductions(target, mesh_ndim),
               sizeof terrain.reductions);
        terrain.free_sums = 0;
    }

    struct explorer **explorer = map_record(pricing->budget->scope, &pricing->explorers, &terrain,
                                            terrain_size(&terrain), sizeof(struct explorer *));
    if (!*explorer)
        *explorer = explorer_create(pricing->budget, &pricing->topology, &terrain);
    return *explorer;
}

/* A terrain is slow to make, and a traveller's many targets share a few. */
static struct explorer *hopeful_explorer(struct pricing *pricing, const struct source *source,
                                         const struct placement *target, int strided_count)
{
    int key[] = {strided_count, (int)widened_reductions(target, pricing->topology.ndim)};
    struct explorer **explorer = map_record(pricing->budget->scope, &source->traveller->explorers,
                                            key, sizeof key, sizeof(struct explorer *));
    if (!*explorer)
        *explorer = explorer_for(pricing, source, target, strided_count, true);
    return *explorer;
}

static double path_price(struct pricing *pricing, const struct source *source,
                         const struct placement *target, struct explorer *explorer)
{
    budget_spend(pricing->budget, PATH_UNITS);
    struct arrangement goal;
    arrange(target, pricing->topology.ndim, &goal);
    struct route route;
    if (!explorer_route(explorer, &goal, &route))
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
        return path_price(pricing, source, target,
                          explorer_for(pricing, source, target, journey->strided_count, false));
    if (journey->priced)
        return journey->hopeful_price;
    struct explorer *explorer = hopeful_explorer(pricing, source, target, journey->strided_count);
    if (explorer != journey->explorer)
        journey->hopeful_price = path_price(pricing, source, target, explorer);
    journey->explorer = explorer;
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
    struct traveller *traveller = traveller_of(pricing, source);
    if (!traveller->outline_prices) {
        budget_spend(pricing->budget, (int64_t)DIM(2 * mesh_ndim) * 4);
        traveller->outline_prices = NEW(pricing->budget->scope, double, DIM(2 * mesh_ndim));
    }
    double *least = &traveller->outline_prices[whole];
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
    if (journey->priced)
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
