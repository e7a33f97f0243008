/* Split factors do not shape a path. A strided shard that it makes only for a while is the first
 * that DTensor knows on its dimension, and one that it makes for good is made as soon as it can be.
 * So the search knows one new strided shard for each dimension, with the split factor ANY. Mirrors
 * the caches of get_redistribute_planner and _gen_transform_infos. */
#include "core/shard/strided/path_cache.h"

#include "core/meta/mesh_placements.h"
#include "core/shard/strided/dijkstra.h"

enum { ANY = 0, LOOKUP_UNITS = 8, PATH_UNITS = 40, RECORD_UNITS = 100 };

/* The strided shards that a path may make, in the order in which DTensor tries them. */
struct shard_order {
    int count;
    struct placement at[];
};

/* DTensor keeps one for all tensors of the same sizes, strides and dtype. */
struct shard_history {
    int round;
    int strided_count;
    struct placement strided[MAX_SET_SIZE];
    const struct shard_order *order;
};

/* The inputs that share a history and placements, and so their costs. */
struct path_source {
    struct shard_history *history;
    struct map paths;
    struct map registrations; /* by target */
    struct map searches;      /* for relaxed costs, by what else decides the problem */
    double *pattern_bounds;
};

/* DTensor keeps the path that it found when it first met the target. */
struct registration {
    int round;
    const struct shard_order *order;
};

/* Where there is no other, the real one does, and states that are equal in DTensor stay so. */
static int64_t split_factor_for(const struct input_costs *costs,
                                const struct shard_history *history)
{
    for (int i = 0; i < history->strided_count; i++)
        if (history->strided[i].split_factor != costs->only_split_factor)
            return ANY;
    return costs->only_split_factor;
}

/* Equal orders have one address. */
static void update_shard_order(struct input_costs *costs, struct shard_history *history)
{
    budget_spend(costs->budget, RECORD_UNITS);
    struct placement strided[MAX_SET_SIZE];
    int known = shards_in_set_order(history->strided, history->strided_count, NULL, strided);
    int64_t split_factor = split_factor_for(costs, history);
    int count = 0;
    uint8_t key[1 + MAX_SET_SIZE] = {split_factor == ANY};
    for (int i = 0; i < known; i++) {
        int dim = strided[i].dim;
        key[1 + intern_placement(strided, &count, strided_shard(dim, split_factor))] = (uint8_t)dim;
    }
    size_t bytes = count * sizeof *strided;
    struct shard_order *order =
        map_record(costs->budget->scope, &costs->orders, key, 1 + count, sizeof *order + bytes);
    order->count = count;
    memcpy(order->at, strided, bytes);
    history->order = order;
}

static struct shard_history *history_of(struct input_costs *costs, const struct tensor *tensor)
{
    int64_t key[1 + 2 * MAX_DIMS];
    int length = 0;
    key[length++] = tensor->dtype;
    for (int d = 0; d < tensor->ndim; d++) {
        key[length++] = tensor->size[d];
        key[length++] = tensor->stride[d];
    }
    struct shard_history *history = map_record(costs->budget->scope, &costs->histories, key,
                                               length * sizeof *key, sizeof *history);
    if (history->round != costs->round) {
        budget_spend(costs->budget, sizeof *history);
        history->round = costs->round;
        history->strided_count = 0;
        update_shard_order(costs, history);
    }
    return history;
}

static struct path_source *find_path_source(struct input_costs *costs, const struct source *source)
{
    struct {
        struct shard_history *history;
        struct placement placements[MAX_MESH_DIMS];
    } key = {.history = history_of(costs, source->tensor)};
    memcpy(key.placements, source->placements, costs->topology.ndim * sizeof *key.placements);
    struct path_source *path_source = map_record(costs->budget->scope, &costs->path_sources, &key,
                                                 sizeof key, sizeof *path_source);
    path_source->history = key.history;
    return path_source;
}

static inline struct path_source *path_source_of(struct input_costs *costs, struct source *source)
{
    if (!source->path_source)
        source->path_source = find_path_source(costs, source);
    return source->path_source;
}

double *pattern_bounds_of(struct input_costs *costs, struct source *source)
{
    struct path_source *path_source = path_source_of(costs, source);
    if (!path_source->pattern_bounds) {
        size_t count = DIM(2 * costs->topology.ndim);
        budget_spend(costs->budget, (int64_t)count * 4);
        path_source->pattern_bounds = NEW(costs->budget->scope, double, count);
    }
    return path_source->pattern_bounds;
}

struct cached_path *cached_path_to(struct input_costs *costs, struct source *source,
                                   const struct placement *target)
{
    struct {
        uint8_t kind, detail;
    } key[MAX_MESH_DIMS];
    int mesh_ndim = costs->topology.ndim;
    for (int m = 0; m < mesh_ndim; m++) {
        key[m].kind = equal_placement(source->placements[m], target[m]) ? 0 : 1 + target[m].kind;
        key[m].detail = is_shard(target[m]) ? (uint8_t)target[m].dim : target[m].reduce;
    }
    struct map *paths = &path_source_of(costs, source)->paths;
    size_t known = paths->count;
    struct cached_path *cached =
        map_record(costs->budget->scope, paths, key, mesh_ndim * sizeof *key, sizeof *cached);
    budget_spend(costs->budget, paths->count == known ? LOOKUP_UNITS : RECORD_UNITS);
    return cached;
}

static _Noreturn void refuse_target(const struct input_costs *costs, const struct source *source)
{
    struct scope *scope = costs->budget->scope;
    scope_fail(scope, ERROR_NO_SHARDING,
               "DTensor finds no way to make %s partial beside a strided shard",
               call_tensor_name(scope, costs->call, source->tensor));
}

bool cannot_be_made(struct placement from, struct placement to)
{
    return is_partial(to) && to.kind != PLACE_PARTIAL && !equal_placement(from, to);
}

bool knows_shard(struct input_costs *costs, struct source *source, struct placement strided)
{
    const struct shard_history *history = path_source_of(costs, source)->history;
    for (int i = 0; i < history->strided_count; i++)
        if (same_placement(history->strided[i], strided))
            return true;
    return false;
}

static struct registration *registration_of(struct input_costs *costs, const struct source *source,
                                            const struct placement *target)
{
    struct map *registrations = &source->path_source->registrations;
    size_t known = registrations->count;
    struct registration *registration =
        map_record(costs->budget->scope, registrations, target,
                   costs->topology.ndim * sizeof *target, sizeof *registration);
    budget_spend(costs->budget, registrations->count == known ? LOOKUP_UNITS : RECORD_UNITS);
    return registration;
}

void register_path(struct input_costs *costs, struct source *source, const struct placement *target)
{
    struct shard_history *history = path_source_of(costs, source)->history;
    struct registration *registration = registration_of(costs, source, target);
    if (registration->round == costs->round)
        return;

    for (int m = 0; m < costs->topology.ndim; m++) {
        if (cannot_be_made(source->placements[m], target[m]))
            refuse_target(costs, source);
        if (target[m].kind != PLACE_STRIDED_SHARD || knows_shard(costs, source, target[m]))
            continue;
        if (history->strided_count == MAX_SET_SIZE)
            budget_exceeded(costs->budget);
        history->strided[history->strided_count++] = target[m];
        update_shard_order(costs, history);
    }
    *registration = (struct registration){costs->round, history->order};
    cached_path_to(costs, source, target)->round = costs->round;
}

static const struct shard_order *shard_order_for(struct input_costs *costs,
                                                 const struct source *source,
                                                 const struct cached_path *cached,
                                                 const struct placement *target)
{
    if (cached->round == costs->round) {
        const struct registration *registration = registration_of(costs, source, target);
        if (registration->round == costs->round)
            return registration->order;
    }
    return source->path_source->history->order;
}

bool has_cached_cost(struct input_costs *costs, struct source *source,
                     const struct cached_path *cached, const struct placement *target)
{
    return cached->order && cached->order == shard_order_for(costs, source, cached, target);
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

static struct dijkstra *search_for(struct input_costs *costs, const struct source *source,
                                   const struct placement *target, const struct shard_order *order,
                                   bool relaxed)
{
    int mesh_ndim = costs->topology.ndim;
    budget_spend(costs->budget, RECORD_UNITS);
    struct arrangement start;
    arrange(source->placements, mesh_ndim, &start);
    struct path_problem problem;
    path_problem_for(source->tensor, mesh_ndim, &start, target, order->at, order->count, &problem);
    if (relaxed) {
        memset(problem.reductions, (int)widened_reductions(target, mesh_ndim),
               sizeof problem.reductions);
        problem.free_sums = 0;
    }

    struct dijkstra **search = map_record(costs->budget->scope, &costs->searches, &problem,
                                          path_problem_size(&problem), sizeof(struct dijkstra *));
    if (!*search)
        *search = dijkstra_create(costs->budget, &costs->topology, &problem);
    return *search;
}

/* A problem is slow to make, and a source's many targets share a few. */
static struct dijkstra *relaxed_search(struct input_costs *costs, const struct source *source,
                                       const struct placement *target,
                                       const struct shard_order *order)
{
    int mesh_ndim = costs->topology.ndim;
    uintptr_t key[] = {(uintptr_t)order, widened_reductions(target, mesh_ndim),
                       first_spare_dim(source->tensor, target, mesh_ndim, order->at, order->count)};
    struct dijkstra **search = map_record(costs->budget->scope, &source->path_source->searches, key,
                                          sizeof key, sizeof(struct dijkstra *));
    if (!*search)
        *search = search_for(costs, source, target, order, true);
    return *search;
}

static double searched_cost(struct input_costs *costs, const struct source *source,
                            const struct placement *target, const struct shard_order *order,
                            struct dijkstra *search)
{
    budget_spend(costs->budget, PATH_UNITS);
    struct arrangement goal;
    arrange(target, costs->topology.ndim, &goal);
    for (int m = 0; m < costs->topology.ndim; m++)
        if (target[m].kind == PLACE_STRIDED_SHARD && !keeps_cut(source->placements, target, m))
            goal.placements[m].split_factor = order->at[0].split_factor;
    struct path path;
    if (!dijkstra_path(search, &goal, &path))
        refuse_target(costs, source);
    return path_cost(&costs->topology, &path, source->gib);
}

static bool has_sum(const struct placement *placements, int count)
{
    for (int m = 0; m < count; m++)
        if (same_placement(placements[m], partial(REDUCE_SUM)))
            return true;
    return false;
}

double cached_path_cost(struct input_costs *costs, struct source *source,
                        const struct placement *target, bool relaxed)
{
    if (!relaxed)
        register_path(costs, source, target);
    struct cached_path *cached = cached_path_to(costs, source, target);
    const struct shard_order *order = shard_order_for(costs, source, cached, target);
    if (!relaxed && has_sum(target, costs->topology.ndim))
        return searched_cost(costs, source, target, order,
                             search_for(costs, source, target, order, false));
    if (cached->order != order)
        cached->relaxed_cost = searched_cost(costs, source, target, order,
                                             relaxed_search(costs, source, target, order));
    cached->order = order;
    return cached->relaxed_cost;
}
