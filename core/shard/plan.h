/* The collectives by which DTensor redistributes one tensor. */
#pragma once

#include "core/base/budget.h"
#include "core/base/map.h"
#include "core/meta/request.h"

enum collective {
    COLLECTIVE_NONE, /* each rank changes its own piece */
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_TO_ALL, /* never on a cpu mesh, where PyTorch runs an all-gather instead */
    COLLECTIVE_COUNT,
};

struct plan_step {
    enum collective collective;
    int mesh_dim;
    struct placement from, to;
    int64_t bytes; /* one rank's buffer, before or after, whichever is larger */
    double cost;   /* microseconds, by DTensor's formulas */
};

struct plan {
    int count;
    struct plan_step *steps;
    double cost;
};

/* The plans of one call share one search budget, and equal tensors one search. */
struct planner {
    struct budget budget;
    struct map paths;
};

static inline struct planner new_planner(struct scope *scope)
{
    return (struct planner){.budget = {scope, SEARCH_BUDGET}};
}

/* Both specs are on this mesh. Fails with ERROR_NO_SHARDING where DTensor cannot do it.
 *
 * The plan is what DTensor runs, unless it merges steps over a flattened mesh that the user has
 * made. Its cost may differ from the one that decided the choice, where strided shards are free. */
void plan_redistribution(struct planner *planner, const struct mesh *mesh,
                         const struct tensor *tensor, struct spec from, struct spec to,
                         struct plan *plan);

/* A collective by itself, which is not an all-to-all. Its placements are left as replicated. */
struct plan_step plan_collective(const struct mesh *mesh, enum collective collective, int mesh_dim,
                                 int64_t bytes);

/* The protocol's name, such as "all_gather". NULL for COLLECTIVE_NONE. */
const char *collective_name(enum collective collective);
