/* The moves, each on one mesh dimension, by which DTensor changes a tensor's placements. */
#pragma once

#include "core/shard/cost.h"

struct move {
    int mesh_dim;
    struct placement from, to;
};

enum { MAX_MOVES = 8 * MAX_MESH_DIMS };

struct path {
    int count;
    struct move moves[MAX_MOVES];
};

/* The path that DTensor takes where there is no strided shard. shortest.h has the other. */
void greedy_path(const struct topology *topology, const struct placement *from,
                 const struct placement *to, struct path *path);

/* What DTensor charges for the path, for a piece that starts at this size. */
double path_cost(const struct topology *topology, const struct path *path, double gib);
