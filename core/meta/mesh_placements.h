/* Questions about a tensor's placements on a whole mesh. */
#pragma once

#include "core/meta/tensor.h"

/* DTensor's equality. Two MaskP are equal only if they share a buffer, which a copy of a placement
 * does and one that a rule has made does not; the shape's address stands for the buffer. */
static inline bool equal_placement(struct placement a, struct placement b)
{
    return same_placement(a, b) && (a.kind != PLACE_MASK_PARTIAL || a.mask_shape == b.mask_shape);
}

static inline bool equal_placements(const struct placement *a, const struct placement *b, int count)
{
    for (int m = 0; m < count; m++)
        if (!equal_placement(a[m], b[m]))
            return false;
    return true;
}

static inline bool has_strided_shard(const struct placement *placements, int count)
{
    for (int m = 0; m < count; m++)
        if (placements[m].kind == PLACE_STRIDED_SHARD)
            return true;
    return false;
}

static inline bool all_replicated(const struct placement *placements, int count)
{
    for (int m = 0; m < count; m++)
        if (placements[m].kind != PLACE_REPLICATE)
            return false;
    return true;
}

/* Whether a shard, and the outer cuts of its dimension, are the same in both. */
static inline bool keeps_cut(const struct placement *from, const struct placement *to, int mesh_dim)
{
    int dim = from[mesh_dim].dim;
    for (int m = 0; m < mesh_dim; m++) {
        bool cuts =
            (is_shard(from[m]) && from[m].dim == dim) || (is_shard(to[m]) && to[m].dim == dim);
        if (cuts && !same_placement(from[m], to[m]))
            return false;
    }
    return same_placement(from[mesh_dim], to[mesh_dim]);
}

/* Whether two pending reductions give the same result in either order. */
static inline bool reductions_commute(struct placement a, struct placement b)
{
    return a.reduce == b.reduce || (a.reduce <= REDUCE_AVG && b.reduce <= REDUCE_AVG);
}

/* Returns the placement's index in the list, after adding it if it is new. There must be room. */
static inline int intern_placement(struct placement *list, int *count, struct placement placement)
{
    for (int i = 0; i < *count; i++)
        if (equal_placement(list[i], placement))
            return i;
    list[*count] = placement;
    return (*count)++;
}
