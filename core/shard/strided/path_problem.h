/* What a search for shortest paths is given. */
#pragma once

#include "core/meta/tensor.h"
#include "core/shard/set_order.h"

/* Placements, and the order in which the mesh dimensions that share a tensor dimension cut it. */
struct arrangement {
    struct placement placements[MAX_MESH_DIMS];
    uint8_t depth[MAX_MESH_DIMS]; /* how many cuts of the same dimension come before this one */
};

/* The usual order: outer mesh dimensions cut first. */
void arrange(const struct placement *placements, int mesh_ndim, struct arrangement *arrangement);

/* What decides the paths from one start. Problems with the same bytes have the same paths. */
struct path_problem {
    int64_t bytes;
    int tensor_ndim;
    int first_spare_dim; /* it and the later ones are in no goal, and get no new strided shard */
    int strided_count;
    struct arrangement start;
    uint8_t reductions[MAX_MESH_DIMS]; /* bit r: Replicate may become partial(r) there */
    dim_set free_sums; /* mesh dimensions on which a plain shard becomes P(sum) for nothing */
    struct placement strided[MAX_SET_SIZE]; /* those that a path may make, in Python's order */
};

/* The problem in which DTensor looks for this goal, if it tries these strided shards in turn. */
void path_problem_for(const struct tensor *tensor, int mesh_ndim, const struct arrangement *start,
                      const struct placement *goal, const struct placement *strided,
                      int strided_count, struct path_problem *problem);

int first_spare_dim(const struct tensor *tensor, const struct placement *goal, int mesh_ndim,
                    const struct placement *strided, int strided_count);

/* How many of its leading bytes are in use. */
size_t path_problem_size(const struct path_problem *problem);
