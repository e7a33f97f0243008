/* The route that DTensor takes beside a strided shard: the shortest path through all the ways in
 * which the tensor could lie. Of equally short ones it is the one that DTensor finds first, because
 * it then charges for them differently. */
#pragma once

#include "core/shard/budget.h"
#include "core/shard/route.h"

/* Placements, and the order in which the mesh dimensions that share a tensor dimension cut it. */
struct arrangement {
    struct placement placements[MAX_MESH_DIMS];
    uint8_t depth[MAX_MESH_DIMS]; /* how many cuts of the same dimension come before this one */
};

/* The usual order: outer mesh dimensions cut first. */
void arrange(const struct placement *placements, int mesh_ndim, struct arrangement *arrangement);

/* What decides the paths from one start. */
struct terrain {
    const struct topology *topology;
    const struct tensor *tensor;
    const struct arrangement *start;
    const struct placement *goal;    /* only its plain partials matter */
    int strided_count;               /* at most MAX_SET_SIZE */
    const struct placement *strided; /* those that a path may make, in the order DTensor met them */
};

/* A search that resumes where it stopped, so that many goals share one. */
struct explorer;

struct explorer *explorer_create(struct budget *budget, const struct terrain *terrain);

/* The goal must have the plain partials of the terrain's. Returns false if there is no path. */
bool explorer_route(struct explorer *explorer, const struct arrangement *goal, struct route *route);
