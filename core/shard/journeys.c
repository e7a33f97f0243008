/* Split factors do not shape a path. A strided shard that it makes only for a while is the first
 * that DTensor knows on its dimension, and one that it makes for good is made as soon as it can be.
 * So the search knows one new strided shard for each dimension, with the split factor ANY. */
#include "core/shard/journeys.h"

#include "core/shard/placements.h"
#include "core/shard/set_order.h"
#include "core/shard/shortest.h"

enum { ANY = 0, LOOKUP_UNITS = 8, PATH_UNITS = 40, RECORD_UNITS = 100 };

/* The strided shards that a path may make, in the order in which DTensor tries them. */
struct parking {
    int count;
    struct placement at[];
};

/* DTensor keeps one for all tensors of the same sizes, strides and dtype. */
struct planner {
    int round;
    int strided_count;
    struct placement strided[MAX_SET_SIZE];
    const struct parking *parking;
};

/* The inputs that share a planner and placements, and so their prices. */
struct traveller {
    struct planner *planner;
    struct map journeys;
    struct map announcements; /* by target */
    struct map explorers;     /* for hopeful prices, by what else decides the terrain */
    double *outline_prices;
};

/* DTensor keeps the path that it found when it first met the target. */
struct announcement {
    int round;
    const struct parking *parking;
};

/* Where there is no other, the real one does, and states that are equal in DTensor stay so. */
static int64_t split_factor_for(const struct pricing *pricing, const struct planner *planner)
{
    for (int i = 0; i < planner->strided_count; i++)
        if (planner->strided[i].split_factor != pricing->only_split_factor)
            return ANY;
    return pricing->only_split_factor;
}

/* Equal parkings have one address. */
static void update_parking(struct pricing *pricing, struct planner *planner)
{
    budget_spend(pricing->budget, RECORD_UNITS);
    struct placement strided[MAX_SET_SIZE];
    int known = shards_in_set_order(planner->strided, planner->strided_count, NULL, strided);
    int64_t split_factor = split_factor_for(pricing, planner);
    int count = 0;
    uint8_t key[1 + MAX_SET_SIZE] = {split_factor == ANY};
    for (int i = 0; i < known; i++) {
        int dim = strided[i].dim;
        key[1 + intern_placement(strided, &count, strided_shard(dim, split_factor))] = (uint8_t)dim;
    }
    size_t bytes = count * sizeof *strided;
    struct parking *parking = map_record(pricing->budget->scope, &pricing->parkings, key, 1 + count,
                                         sizeof *parking + bytes);
    parking->count = count;
    memcpy(parking->at, strided, bytes);
    planner->parking = parking;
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
        update_parking(pricing, planner);
    }
    return planner;
}

static struct traveller *find_traveller(struct pricing *pricing, const struct source *source)
{
    struct {
        struct planner *planner;
        struct placement placements[MAX_MESH_DIMS];
    } key = {.planner = planner_of(pricing, source->tensor)};
    memcpy(key.placements, source->placements, pricing->topology.ndim * sizeof *key.placements);
    struct traveller *traveller = map_record(pricing->budget->scope, &pricing->travellers, &key,
                                             sizeof key, sizeof *traveller);
    traveller->planner = key.planner;
    return traveller;
}

static inline struct traveller *traveller_of(struct pricing *pricing, struct source *source)
{
    if (!source->traveller)
        source->traveller = find_traveller(pricing, source);
    return source->traveller;
}

double *outline_prices_of(struct pricing *pricing, struct source *source)
{
    struct traveller *traveller = traveller_of(pricing, source);
    if (!traveller->outline_prices) {
        size_t count = DIM(2 * pricing->topology.ndim);
        budget_spend(pricing->budget, (int64_t)count * 4);
        traveller->outline_prices = NEW(pricing->budget->scope, double, count);
    }
    return traveller->outline_prices;
}

struct journey *journey_to(struct pricing *pricing, struct source *source,
                           const struct placement *target)
{
    struct {
        uint8_t kind, detail;
    } key[MAX_MESH_DIMS];
    int mesh_ndim = pricing->topology.ndim;
    for (int m = 0; m < mesh_ndim; m++) {
        key[m].kind = equal_placement(source->placements[m], target[m]) ? 0 : 1 + target[m].kind;
        key[m].detail = is_shard(target[m]) ? (uint8_t)target[m].dim : target[m].reduce;
    }
    struct map *journeys = &traveller_of(pricing, source)->journeys;
    size_t known = journeys->count;
    struct journey *journey =
        map_record(pricing->budget->scope, journeys, key, mesh_ndim * sizeof *key, sizeof *journey);
    budget_spend(pricing->budget, journeys->count == known ? LOOKUP_UNITS : RECORD_UNITS);
    return journey;
}

static _Noreturn void refuse_target(const struct pricing *pricing, const struct source *source)
{
    struct scope *scope = pricing->budget->scope;
    scope_fail(scope, ERROR_NO_SHARDING,
               "DTensor finds no way to make %s partial beside a strided shard",
               call_tensor_name(scope, pricing->call, source->tensor));
}

bool cannot_be_made(struct placement from, struct placement to)
{
    return is_partial(to) && to.kind != PLACE_PARTIAL && !equal_placement(from, to);
}

bool has_heard_of(struct pricing *pricing, struct source *source, struct placement strided)
{
    const struct planner *planner = traveller_of(pricing, source)->planner;
    for (int i = 0; i < planner->strided_count; i++)
        if (same_placement(planner->strided[i], strided))
            return true;
    return false;
}

static struct announcement *announcement_of(struct pricing *pricing, const struct source *source,
                                            const struct placement *target)
{
    struct map *announcements = &source->traveller->announcements;
    size_t known = announcements->count;
    struct announcement *announcement =
        map_record(pricing->budget->scope, announcements, target,
                   pricing->topology.ndim * sizeof *target, sizeof *announcement);
    budget_spend(pricing->budget, announcements->count == known ? LOOKUP_UNITS : RECORD_UNITS);
    return announcement;
}

void announce_journey(struct pricing *pricing, struct source *source,
                      const struct placement *target)
{
    struct planner *planner = traveller_of(pricing, source)->planner;
    struct announcement *announcement = announcement_of(pricing, source, target);
    if (announcement->round == pricing->round)
        return;

    for (int m = 0; m < pricing->topology.ndim; m++) {
        if (cannot_be_made(source->placements[m], target[m]))
            refuse_target(pricing, source);
        if (target[m].kind != PLACE_STRIDED_SHARD || has_heard_of(pricing, source, target[m]))
            continue;
        if (planner->strided_count == MAX_SET_SIZE)
            budget_exceeded(pricing->budget);
        planner->strided[planner->strided_count++] = target[m];
        update_parking(pricing, planner);
    }
    *announcement = (struct announcement){pricing->round, planner->parking};
    journey_to(pricing, source, target)->round = pricing->round;
}

static const struct parking *parking_for(struct pricing *pricing, const struct source *source,
                                         const struct journey *journey,
                                         const struct placement *target)
{
    if (journey->round == pricing->round) {
        const struct announcement *announcement = announcement_of(pricing, source, target);
        if (announcement->round == pricing->round)
            return announcement->parking;
    }
    return source->traveller->planner->parking;
}

bool is_priced(struct pricing *pricing, struct source *source, const struct journey *journey,
               const struct placement *target)
{
    return journey->parking && journey->parking == parking_for(pricing, source, journey, target);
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
                                     const struct placement *target, const struct parking *parking,
                                     bool hopeful)
{
    int mesh_ndim = pricing->topology.ndim;
    budget_spend(pricing->budget, RECORD_UNITS);
    struct arrangement start;
    arrange(source->placements, mesh_ndim, &start);
    struct terrain terrain;
    terrain_for(source->tensor, mesh_ndim, &start, target, parking->at, parking->count, &terrain);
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
                                         const struct placement *target,
                                         const struct parking *parking)
{
    int mesh_ndim = pricing->topology.ndim;
    uintptr_t key[] = {
        (uintptr_t)parking, widened_reductions(target, mesh_ndim),
        first_spare_dim(source->tensor, target, mesh_ndim, parking->at, parking->count)};
    struct explorer **explorer = map_record(pricing->budget->scope, &source->traveller->explorers,
                                            key, sizeof key, sizeof(struct explorer *));
    if (!*explorer)
        *explorer = explorer_for(pricing, source, target, parking, true);
    return *explorer;
}

static double path_price(struct pricing *pricing, const struct source *source,
                         const struct placement *target, const struct parking *parking,
                         struct explorer *explorer)
{
    budget_spend(pricing->budget, PATH_UNITS);
    struct arrangement goal;
    arrange(target, pricing->topology.ndim, &goal);
    for (int m = 0; m < pricing->topology.ndim; m++)
        if (target[m].kind == PLACE_STRIDED_SHARD && !keeps_cut(source->placements, target, m))
            goal.placements[m].split_factor = parking->at[0].split_factor;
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

double journey_price(struct pricing *pricing, struct source *source, const struct placement *target,
                     bool hopeful)
{
    if (!hopeful)
        announce_journey(pricing, source, target);
    struct journey *journey = journey_to(pricing, source, target);
    const struct parking *parking = parking_for(pricing, source, journey, target);
    if (!hopeful && has_sum(target, pricing->topology.ndim))
        return path_price(pricing, source, target, parking,
                          explorer_for(pricing, source, target, parking, false));
    if (journey->parking != parking)
        journey->hopeful_price = path_price(pricing, source, target, parking,
                                            hopeful_explorer(pricing, source, target, parking));
    journey->parking = parking;
    return journey->hopeful_price;
}
