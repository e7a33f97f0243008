/* Mirrors redistribute_cost. */
#include "core/shard/input_costs.h"

#include "core/meta/mesh_placements.h"
#include "core/shard/path.h"
#include "core/shard/strided/path_cache.h"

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

void input_costs_init(struct input_costs *costs, struct budget *budget, const struct mesh *mesh,
                      const struct call *call)
{
    *costs =
        (struct input_costs){.budget = budget, .call = call, .targets_ordered = true, .round = 1};
    topology_of(mesh, &costs->topology);
    costs->sources = NEW(budget->scope, struct source, call->tensor_count);

    /* Backwards, because the first input with a strided shard decides for the targets. */
    for (int slot = call->tensor_count - 1; slot >= 0; slot--) {
        const struct tensor *tensor = call->tensors[slot];
        struct source *source = &costs->sources[slot];
        source->tensor = tensor;
        source->placements = tensor->spec.placements;
        source->gib = piece_gib(numel(tensor) * dtype_bytes(tensor->dtype),
                                shard_count(&costs->topology, source->placements));
        source->replicated = all_replicated(source->placements, mesh->ndim);
        source->strided = has_strided_shard(source->placements, mesh->ndim);
        source->ordered = source->strided && tensor->spec.strided_as_order;
        if (source->strided) {
            costs->targets_ordered = source->ordered;
            costs->uses_shortest |= !source->ordered;
        }
    }
    if (costs->uses_shortest)
        costs->only_split_factor = only_split_factor(call, mesh->ndim);
}

void forget_targets(struct input_costs *costs)
{
    costs->round++;
    for (int slot = 0; slot < costs->call->tensor_count; slot++)
        costs->sources[slot].path_source = NULL;
}

enum method { FREE, IMPOSSIBLE, GREEDY, SHORTEST };

static enum method method_for(const struct input_costs *costs, const struct source *source,
                              const struct placement *target)
{
    if (source->replicated)
        return FREE;
    bool strided = has_strided_shard(target, costs->topology.ndim);
    bool ordered = strided && costs->targets_ordered;
    if (ordered == source->ordered &&
        equal_placements(source->placements, target, costs->topology.ndim))
        return FREE;
    if (ordered || source->ordered)
        return IMPOSSIBLE;
    return strided || source->strided ? SHORTEST : GREEDY;
}

static bool may_take_shortest(const struct input_costs *costs, const struct source *source)
{
    return !source->replicated && !source->ordered && (source->strided || !costs->targets_ordered);
}

static double greedy_cost(struct input_costs *costs, const struct source *source,
                          const struct placement *target)
{
    budget_spend(costs->budget, (int64_t)GREEDY_UNITS * costs->topology.ndim);
    struct path path;
    greedy_path(&costs->topology, source->placements, target, &path);
    return path_cost(&costs->topology, &path, source->gib);
}

static double cost_of(struct input_costs *costs, int slot, const struct placement *target,
                      bool relaxed)
{
    struct source *source = &costs->sources[slot];
    switch (method_for(costs, source, target)) {
    case FREE:
        return 0;
    case GREEDY:
        return greedy_cost(costs, source, target);
    case SHORTEST:
        return cached_path_cost(costs, source, target, relaxed);
    default:
        return INFINITY;
    }
}

double redistribute_cost(struct input_costs *costs, int slot, const struct placement *target)
{
    return cost_of(costs, slot, target, false);
}

double relaxed_cost(struct input_costs *costs, int slot, const struct placement *target)
{
    return cost_of(costs, slot, target, true);
}

/* The smallest that the piece can be when this mesh dimension first moves, if those in `before` may
 * have moved. Each of them may have cut it once more, unless it began as a plain shard. */
static double least_gib(const struct input_costs *costs, const struct source *source, int mesh_dim,
                        dim_set before)
{
    int64_t cuts = 1;
    for (int m = 0; m < costs->topology.ndim; m++)
        if (m != mesh_dim && has_dim(before, m) && source->placements[m].kind != PLACE_SHARD)
            cuts *= costs->topology.links[m].devices;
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

double least_cost_on(const struct input_costs *costs, int slot, int mesh_dim,
                     struct placement target)
{
    const struct source *source = &costs->sources[slot];
    struct placement from = source->placements[mesh_dim];
    if (source->replicated || equal_placement(from, target))
        return 0;
    if (source->ordered || (target.kind == PLACE_STRIDED_SHARD && costs->targets_ordered))
        return INFINITY;
    if (leaves_for_free(from))
        return 0;

    bool any_path = may_take_shortest(costs, source);
    if (is_partial(target) && !any_path)
        return INFINITY;
    dim_set outer = DIM(mesh_dim) - 1;
    bool inner_first = shard_count(&costs->topology, source->placements) > 1;
    dim_set before = any_path ? ~(dim_set)0 : inner_first ? ~outer : outer;
    return least_departure(&costs->topology.links[mesh_dim], from, target.kind == PLACE_SHARD,
                           least_gib(costs, source, mesh_dim, before));
}

/* A plain shard that ends as it began still makes way if an outer cut of its dimension changes. */
static bool must_make_way(const struct placement *from, const struct placement *to, int mesh_dim)
{
    return from[mesh_dim].kind == PLACE_SHARD && !keeps_cut(from, to, mesh_dim);
}

/* What the `paying` mesh dimensions cost at least, if only the `cutting` ones become plain shards.
 */
static double least_departures(const struct input_costs *costs, const struct source *source,
                               dim_set paying, dim_set cutting)
{
    double least = 0;
    for (int m = 0; m < costs->topology.ndim; m++)
        if (has_dim(paying, m))
            least += least_departure(&costs->topology.links[m], source->placements[m],
                                     has_dim(cutting, m), least_gib(costs, source, m, cutting));
    return least;
}

/* A path may cut the piece on a mesh dimension only for a while, but must then gather it again. */
static double least_path_cost(const struct input_costs *costs, const struct source *source,
                              dim_set paying, dim_set plain_targets)
{
    dim_set spare = 0;
    for (int m = 0; m < costs->topology.ndim; m++)
        if (!has_dim(plain_targets, m) && source->placements[m].kind != PLACE_SHARD)
            spare |= DIM(m);

    double least = INFINITY;
    for (dim_set borrowed = spare;; borrowed = (borrowed - 1) & spare) {
        budget_spend(costs->budget, (int64_t)GREEDY_UNITS * costs->topology.ndim);
        dim_set cutting = plain_targets | borrowed;
        double cost = least_departures(costs, source, paying, cutting);
        for (int m = 0; m < costs->topology.ndim; m++)
            if (has_dim(borrowed, m))
                cost += all_gather_cost(&costs->topology.links[m],
                                        least_gib(costs, source, m, cutting));
        least = fmin(least, cost);
        if (!borrowed)
            return least;
    }
}

move_pattern pattern_on(const struct input_costs *costs, int slot, int mesh_dim,
                        struct placement target)
{
    struct placement from = costs->sources[slot].placements[mesh_dim];
    bool pays = !leaves_for_free(from) && !equal_placement(from, target);
    return (move_pattern)((target.kind == PLACE_SHARD) << costs->topology.ndim | pays) << mesh_dim;
}

double pattern_bound(struct input_costs *costs, int slot, move_pattern whole)
{
    struct source *source = &costs->sources[slot];
    int mesh_ndim = costs->topology.ndim;
    dim_set paying = whole & (DIM(mesh_ndim) - 1);
    if (!paying || !may_take_shortest(costs, source))
        return 0;
    double *least = &pattern_bounds_of(costs, source)[whole];
    if (*least == 0)
        *least = least_path_cost(costs, source, paying, whole >> mesh_ndim);
    return *least;
}

static double shortest_estimate(struct input_costs *costs, int slot, const struct placement *target)
{
    move_pattern whole = 0;
    for (int m = 0; m < costs->topology.ndim; m++) {
        whole |= pattern_on(costs, slot, m, target[m]);
        whole |= (move_pattern)must_make_way(costs->sources[slot].placements, target, m) << m;
    }
    return pattern_bound(costs, slot, whole);
}

struct estimate estimate_cost(struct input_costs *costs, int slot, const struct placement *target)
{
    struct source *source = &costs->sources[slot];
    if (!costs->uses_shortest || method_for(costs, source, target) != SHORTEST)
        return (struct estimate){redistribute_cost(costs, slot, target), true};
    struct cached_path *cached = cached_path_to(costs, source, target);
    if (has_cached_cost(costs, source, cached, target))
        return (struct estimate){cached->relaxed_cost, true};
    if (!cached->estimated)
        cached->estimate = shortest_estimate(costs, slot, target);
    cached->estimated = true;
    return (struct estimate){cached->estimate, false};
}

void register_target(struct input_costs *costs, int slot, const struct placement *target)
{
    struct source *source = &costs->sources[slot];
    if (method_for(costs, source, target) == SHORTEST)
        register_path(costs, source, target);
}

bool is_unknown_shard(struct input_costs *costs, int slot, struct placement target)
{
    struct source *source = &costs->sources[slot];
    return target.kind == PLACE_STRIDED_SHARD && !costs->targets_ordered &&
           may_take_shortest(costs, source) && !knows_shard(costs, source, target);
}

bool may_have_no_path(const struct input_costs *costs, int slot, int mesh_dim,
                      struct placement target)
{
    const struct source *source = &costs->sources[slot];
    return may_take_shortest(costs, source) && cannot_be_made(source->placements[mesh_dim], target);
}
