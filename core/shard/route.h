/* The moves, each on one mesh dimension, by which DTensor changes a tensor's placements. */
#pragma once

#include "core/shard/cost.h"

struct move {
    int mesh_dim;
    struct placement from, to;
};

enum { MAX_MOVES = 8 * MAX_MESH_DIMS };

struct route {
    int count;
    struct move moves[MAX_MOVES];
};

/* The route that DTensor takes where there is no strided shard. shortest.h has the other. */
void greedy_route(const struct topology *topology, const struct placement *from,
                  const struct placement *to, struct route *route);

/* What DTensor charges for the route, for a piece that starts at this size. */
double route_cost(const struct topology *topology, const struct route *route, double gib);
