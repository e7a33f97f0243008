/* How long a GPU takes for a kernel or a collective. It has no part in any choice of placements,
 * which DTensor's own model decides: see core/shard/cost.h. */
#pragma once

#include "core/graph/work.h"
#include "core/shard/plan.h"

/* The makers' figures: dense operations or bytes a second, and for links in one direction. */
struct gpu {
    const char *name;
    double memory_bytes;
    double half_flops, float_flops;
    double memory_bandwidth, link_bandwidth, network_bandwidth;
    double attention_efficiency;
};

enum { GPU_COUNT = 4 };
#define GPU_NAMES "a100, h100, h200 or b200"

extern const struct gpu gpus[GPU_COUNT], *const usual_gpu;

/* What tensors may take. The rest is left to CUDA, NCCL and the allocator's slack. */
static inline double usable_bytes(const struct gpu *gpu)
{
    return 0.9 * gpu->memory_bytes;
}

/* The ranks along one mesh dimension. */
struct process_group {
    int64_t size, on_each_host;
    int mesh_dim;
};

struct process_group process_group_of(const struct mesh *mesh, int mesh_dim);

double kernel_us(const struct gpu *gpu, struct work work);

/* `bytes` is the larger of a rank's two buffers. */
double collective_us(const struct gpu *gpu, struct process_group group, enum collective collective,
                     double bytes);
