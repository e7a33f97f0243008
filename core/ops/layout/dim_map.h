/* Sharding for the ops that only regroup dimensions. DTensor weighs no candidates for these: each
 * shard follows its dimension into the output, or is gathered, or the call is refused. */
#pragma once

#include "core/rule/rule.h"

/* Neighbouring input dimensions, and the output dimensions that hold the same elements. Several in
 * `from` are flattened. With none in `to`, the dimension is broadcast. */
struct dim_link {
    dim_set from, to;
    bool splits; /* the elements are dealt out over `to` */
};

/* An input dimension in no link cannot stay sharded. */
struct dim_map {
    int count;
    struct dim_link links[MAX_DIMS];
};

enum view_strictness {
    MAY_GATHER,
    MUST_STAY, /* the result has to be a view, so a shard that cannot follow is refused */
};

/* One input dimension becomes one output dimension. */
static inline void link_dim(struct dim_map *map, int from, int to)
{
    map->links[map->count++] = (struct dim_link){DIM(from), DIM(to), false};
}

/* Links the smallest groups of dimensions that have as many elements, from the left. */
void link_reshaped(struct rule *r, struct dim_map *map, struct ints from, struct ints to);

/* Decides the placements of the call's one input and one output. */
void follow_dims(struct rule *r, const struct dim_map *map, enum view_strictness strictness);
