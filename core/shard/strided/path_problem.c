/* Mirrors DTensorRedistributePlanner.generate_graph_based_transform_infos. */
#include "core/shard/strided/path_problem.h"

#include <string.h>

void arrange(const struct placement *placements, int mesh_ndim, struct arrangement *arrangement)
{
    *arrangement = (struct arrangement){0};
    for (int m = 0; m < mesh_ndim; m++) {
        arrangement->placements[m] = placements[m];
        for (int outer = 0; outer < m && is_shard(placements[m]); outer++)
            if (is_shard(placements[outer]) && placements[outer].dim == placements[m].dim)
                arrangement->depth[m]++;
    }
}

static int past_cut_dims(const struct placement *placements, int count)
{
    int dim = 0;
    for (int i = 0; i < count; i++)
        if (is_shard(placements[i]) && placements[i].dim >= dim)
            dim = placements[i].dim + 1;
    return dim;
}

/* Each value takes a search of its own, so there are only two. One spare alone saves nothing. */
int first_spare_dim(const struct tensor *tensor, const struct placement *goal, int mesh_ndim,
                    const struct placement *strided, int strided_count)
{
    int first = past_cut_dims(strided, strided_count);
    return past_cut_dims(goal, mesh_ndim) <= first && tensor->ndim - first > 1 ? first : MAX_DIMS;
}

void path_problem_for(const struct tensor *tensor, int mesh_ndim, const struct arrangement *start,
                      const struct placement *goal, const struct placement *strided,
                      int strided_count, struct path_problem *problem)
{
    memset(problem, 0, offsetof(struct path_problem, strided));
    problem->bytes = numel(tensor) * dtype_bytes(tensor->dtype);
    problem->tensor_ndim = tensor->ndim;
    problem->first_spare_dim = first_spare_dim(tensor, goal, mesh_ndim, strided, strided_count);
    problem->start = *start;

    /* DTensor also tries partials that the goal lacks, but those are never on a shortest path. */
    for (int m = 0; m < mesh_ndim; m++) {
        if (goal[m].kind == PLACE_PARTIAL)
            problem->reductions[m] = (uint8_t)(1U << goal[m].reduce);
        if (same_placement(goal[m], partial(REDUCE_SUM)))
            problem->free_sums |= DIM(m);
    }
    problem->strided_count = strided_count;
    memcpy(problem->strided, strided, strided_count * sizeof *strided);
}

size_t path_problem_size(const struct path_problem *problem)
{
    return offsetof(struct path_problem, strided) +
           problem->strided_count * sizeof *problem->strided;
}
