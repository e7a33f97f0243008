#include "core/training/roofline.h"

#include <math.h>

#define GIB 0x1p30

/* FlashAttention-2, which PyTorch runs, was written for the A100, and reaches less on later GPUs.
 */
const struct gpu gpus[GPU_COUNT] = {
    {"a100", 80 * GIB, 312e12, 19.5e12, 2039e9, 300e9, 25e9, 0.6},
    {"h100", 80 * GIB, 989e12, 67e12, 3350e9, 450e9, 50e9, 0.35},
    {"h200", 141 * GIB, 989e12, 67e12, 4800e9, 450e9, 50e9, 0.35},
    {"b200", 180 * GIB, 2250e12, 75e12, 7700e9, 900e9, 50e9, 0.35},
};
const struct gpu *const usual_gpu = &gpus[1];

/* Round shares of the peak that large kernels and messages are known to reach. */
static const double PRODUCT_EFFICIENCY = 0.7, MEMORY_EFFICIENCY = 0.85, LINK_EFFICIENCY = 0.8;

static const double KERNEL_START_US = 4;

/* As NCCL's tuning assumes for a ring. */
static const double START_US = 6.6, HOP_IN_HOST_US = 0.6, HOP_BETWEEN_HOSTS_US = 2.7;

struct process_group process_group_of(const struct mesh *mesh, int mesh_dim)
{
    int64_t size = mesh->shape[mesh_dim], stride = 1;
    for (int m = mesh_dim + 1; m < mesh->ndim; m++)
        stride *= mesh->shape[m];
    int64_t together = mesh->devices_per_host / stride;
    return (struct process_group){size,
                                  together < 1      ? 1
                                  : together < size ? together
                                                    : size,
                                  mesh_dim};
}

double kernel_us(const struct gpu *gpu, struct work work)
{
    double efficiency =
        work.arithmetic == ATTENTION ? gpu->attention_efficiency : PRODUCT_EFFICIENCY;
    double rate = efficiency * (work.is_half ? gpu->half_flops : gpu->float_flops);
    return KERNEL_START_US +
           1e6 * fmax(work.flops / rate, work.bytes / (MEMORY_EFFICIENCY * gpu->memory_bandwidth));
}

double collective_us(const struct gpu *gpu, struct process_group group, enum collective collective,
                     double bytes)
{
    if (group.size == 1)
        return 0;
    double ranks = (double)group.size, hosts = ceil(ranks / (double)group.on_each_host);

    /* Rings share out a host's traffic among its members' network cards. An all-to-all has none. */
    double cards = collective == COLLECTIVE_ALL_TO_ALL ? 1 : (double)group.on_each_host;
    double bandwidth =
        fmin(gpu->link_bandwidth, hosts > 1 ? cards * gpu->network_bandwidth : INFINITY);
    double round_us = 1e6 * bytes * (ranks - 1) / ranks / (LINK_EFFICIENCY * bandwidth) +
                      (ranks - hosts) * HOP_IN_HOST_US + (hosts - 1) * HOP_BETWEEN_HOSTS_US;
    return START_US + (collective == COLLECTIVE_ALL_REDUCE ? 2 : 1) * round_us;
}
