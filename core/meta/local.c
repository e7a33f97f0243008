/* Mirrors compute_local_shape_and_global_offset. */
#include "core/meta/local.h"

static int64_t full_chunk(int64_t size, int64_t chunks)
{
    return size / chunks + (size % chunks != 0);
}

/* As torch.chunk cuts: full chunks, then a short one, then empty ones. */
static int64_t chunk_size(int64_t size, int64_t chunks, int64_t index)
{
    if (!size)
        return 0;
    int64_t full = full_chunk(size, chunks), full_count = size / full;
    if (index < full_count)
        return full;
    return index == full_count ? size % full : 0;
}

/* The dimension is first cut into `groups` chunks, and the rank takes its part of each. */
static int64_t strided_chunk_size(int64_t size, int64_t groups, int64_t chunks, int64_t index)
{
    if (!size)
        return 0;
    int64_t full = full_chunk(size, groups);
    return size / full * chunk_size(full, chunks, index) + chunk_size(size % full, chunks, index);
}

void local_size(const struct mesh *mesh, const struct placement *placements, struct ints size,
                int64_t *local)
{
    for (int d = 0; d < size.count; d++)
        local[d] = size.at[d];
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement p = placements[m];
        if (p.kind == PLACE_SHARD)
            local[p.dim] = chunk_size(local[p.dim], mesh->shape[m], mesh->coordinate[m]);
        else if (p.kind == PLACE_STRIDED_SHARD)
            local[p.dim] = strided_chunk_size(local[p.dim], p.split_factor, mesh->shape[m],
                                              mesh->coordinate[m]);
    }
}

void local_stride(struct ints global_stride, const int64_t *local_size, int64_t *local)
{
    const int64_t *stride = global_stride.at;
    for (int d = 0; d < global_stride.count; d++) {
        local[d] = 1;
        for (int inner = 0; inner < global_stride.count; inner++)
            if (stride[inner] < stride[d] || (stride[inner] == stride[d] && inner > d))
                local[d] *= local_size[inner];
    }
}

bool has_even_shards(const struct mesh *mesh, const struct placement *placements, struct ints size,
                     dim_set dims)
{
    int64_t left[MAX_DIMS];
    for (int d = 0; d < size.count; d++)
        left[d] = size.at[d];
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement p = placements[m];
        if (!is_shard(p) || !has_dim(dims, p.dim) || mesh->shape[m] == 1)
            continue;
        int64_t factor = p.kind == PLACE_STRIDED_SHARD ? p.split_factor : 1;
        if (left[p.dim] % mesh->shape[m] || left[p.dim] / mesh->shape[m] % factor)
            return false;
        left[p.dim] /= mesh->shape[m];
    }
    return true;
}

/* The last rank's parts are the shortest. */
bool has_empty_shard(const struct mesh *mesh, const struct placement *placements, struct ints size,
                     dim_set dims)
{
    struct mesh last = *mesh;
    for (int m = 0; m < mesh->ndim; m++)
        last.coordinate[m] = mesh->shape[m] - 1;
    int64_t local[MAX_DIMS];
    local_size(&last, placements, size, local);
    return dims & dims_of_size((struct ints){size.count, local}, 0) & ~dims_of_size(size, 0);
}
