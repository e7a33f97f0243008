/* The part of a sharded tensor that the calling rank holds. */
#pragma once

#include "core/meta/request.h"

/* Writes size.count entries. */
void local_size(const struct mesh *mesh, const struct placement *placements, struct ints size,
                int64_t *local);

/* The strides of a dense local tensor in the global one's memory order. */
void local_stride(struct ints global_stride, const int64_t *local_size, int64_t *local);

/* Whether all ranks hold equally long parts of these dimensions. */
bool has_even_shards(const struct mesh *mesh, const struct placement *placements, struct ints size,
                     dim_set dims);

/* Whether some rank holds nothing of one of these dimensions, although it has elements. */
bool has_empty_shard(const struct mesh *mesh, const struct placement *placements, struct ints size,
                     dim_set dims);
