/* The costs of shortest paths, each found once for all the inputs and targets that share it. */
#pragma once

#include "core/shard/input_costs.h"

/* For the targets of one input that differ only in the split factors of new strided shards. */
struct cached_path {
    bool estimated;
    double estimate; /* for the caller to fill in */

    int round; /* the last in which one of its targets was registered */
    const struct shard_order *order;
    double relaxed_cost; /* with those strided shards */
};

struct cached_path *cached_path_to(struct input_costs *costs, struct source *source,
                                   const struct placement *target);

/* See register_target(). */
void register_path(struct input_costs *costs, struct source *source,
                   const struct placement *target);
bool knows_shard(struct input_costs *costs, struct source *source, struct placement strided);

/* A path can keep a norm's or a mask's partial, but cannot make one. */
bool cannot_be_made(struct placement from, struct placement to);

/* Whether its relaxed cost is this target's. */
bool has_cached_cost(struct input_costs *costs, struct source *source,
                     const struct cached_path *cached, const struct placement *target);

double cached_path_cost(struct input_costs *costs, struct source *source,
                        const struct placement *target, bool relaxed);

/* Room for a bound for each pattern, 0 at first, which inputs with the same costs share. */
double *pattern_bounds_of(struct input_costs *costs, struct source *source);
