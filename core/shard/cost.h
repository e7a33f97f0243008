/* DTensor's cost model, in microseconds. Ties decide, so every operation rounds as Python's does.
 */
#pragma once

#include "core/meta/request.h"

/* One mesh dimension's network. */
struct link {
    int64_t devices;
    double bandwidth, latency;
};

struct topology {
    int ndim;
    struct link links[MAX_MESH_DIMS];
};

void topology_of(const struct mesh *mesh, struct topology *topology);

/* Into how many pieces these placements cut a tensor. */
int64_t shard_count(const struct topology *topology, const struct placement *placements);

/* The size of one piece, in GiB. */
double piece_gib(int64_t bytes, int64_t pieces);

/* A reduce-scatter of as many bytes costs the same. */
double all_gather_cost(const struct link *link, double gib);
double all_reduce_cost(const struct link *link, double gib);

/* What DTensor charges for changing the placement on one mesh dimension: nothing to or from a
 * strided shard, and infinity for what it will not do by itself. Updates the piece's size. */
double move_cost(const struct link *link, struct placement from, struct placement to, double *gib);

/* Python's sum() of floats, which is compensated since 3.12. Start from {0}. */
struct cost_sum {
    double sum, error;
};

void cost_sum_add(struct cost_sum *sum, double cost);
double cost_sum_total(struct cost_sum sum);
