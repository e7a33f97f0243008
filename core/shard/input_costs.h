/* What DTensor charges for bringing each input of a call to other placements. */
#pragma once

#include "core/base/budget.h"
#include "core/base/map.h"
#include "core/rule/call.h"
#include "core/shard/cost.h"

struct source {
    const struct tensor *tensor;
    const struct placement *placements;
    double gib; /* of one piece */
    bool replicated, strided;
    bool ordered; /* its strided shards stand for an order of cuts: DTensor takes no move from it */
    struct path_source *path_source;
};

struct input_costs {
    struct budget *budget;
    struct topology topology;
    const struct call *call;
    struct source *sources;    /* by slot */
    bool targets_ordered;      /* strided_as_order of the targets that have a strided shard */
    bool uses_shortest;        /* whether any cost can take a shortest path */
    int64_t only_split_factor; /* among the inputs; else 0 */
    int round;                 /* forget_targets() starts the next */
    struct map histories, orders, path_sources, searches;
};

void input_costs_init(struct input_costs *costs, struct budget *budget, const struct mesh *mesh,
                      const struct call *call);

/* Fails with ERROR_NO_SHARDING where DTensor finds no path. */
double redistribute_cost(struct input_costs *costs, int slot, const struct placement *target);

/* The cost, relaxed: it may be finite where the true one is not. Quicker beside strided shards.
 * Unlike redistribute_cost(), it does not register the target: see register_target(). */
double relaxed_cost(struct input_costs *costs, int slot, const struct placement *target);

/* No more than the relaxed cost, and equal to it where that is quick to tell. */
struct estimate {
    double least;
    bool exact;
};
struct estimate estimate_cost(struct input_costs *costs, int slot, const struct placement *target);

/* No more than this mesh dimension's share in the cost of any target that has this placement. */
double least_cost_on(const struct input_costs *costs, int slot, int mesh_dim,
                     struct placement target);

/* Two bits for each mesh dimension of a target: whether getting there takes a collective, and
 * whether it is a plain shard. The bits of the mesh dimensions are joined by |. */
typedef unsigned move_pattern;
move_pattern pattern_on(const struct input_costs *costs, int slot, int mesh_dim,
                        struct placement target);

/* No more than the cost of any target with this pattern. */
double pattern_bound(struct input_costs *costs, int slot, move_pattern whole);

/* DTensor's shortest paths may pass through every strided shard that was a target before, so a
 * cost depends on what was costed earlier. To get DTensor's costs for a few targets only, first
 * register all in its order, for as long as registering still matters. That is quick, and fails as
 * redistribute_cost() would. */
void register_target(struct input_costs *costs, int slot, const struct placement *target);

/* Starts again, as if nothing had been registered or costed. */
void forget_targets(struct input_costs *costs);

/* Whether a target with this placement would be a new strided shard, or may have no path. */
bool is_unknown_shard(struct input_costs *costs, int slot, struct placement target);
bool may_have_no_path(const struct input_costs *costs, int slot, int mesh_dim,
                      struct placement target);
