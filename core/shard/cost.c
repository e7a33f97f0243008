/* Mirrors MeshTopoInfo, allgather_cost, allreduce_cost and _compute_placement_transition_cost. */
#include "core/shard/cost.h"

#include <float.h>
#include <math.h>

static const double BANDWIDTH_IN_HOST = 87.7, BANDWIDTH_SHARE_ACROSS_HOSTS = 0.22;
static const double LATENCY_IN_HOST = 0.6, LATENCY_ACROSS_HOSTS = 2.7, LAUNCH_LATENCY = 6.6;
static const double ALL_TO_ALL_PENALTY = 1.0;

void topology_of(const struct mesh *mesh, struct topology *topology)
{
    topology->ndim = mesh->ndim;
    int64_t spanned = 1;
    for (int m = mesh->ndim - 1; m >= 0; m--) {
        spanned *= mesh->shape[m];
        bool in_host = spanned <= mesh->devices_per_host;
        topology->links[m] = (struct link){
            .devices = mesh->shape[m],
            .bandwidth = BANDWIDTH_IN_HOST * (in_host ? 1 : BANDWIDTH_SHARE_ACROSS_HOSTS),
            .latency = in_host ? LATENCY_IN_HOST : LATENCY_ACROSS_HOSTS,
        };
    }
}

int64_t shard_count(const struct topology *topology, const struct placement *placements)
{
    int64_t count = 1;
    for (int m = 0; m < topology->ndim; m++)
        if (is_shard(placements[m]))
            count *= topology->links[m].devices;
    return count;
}

double piece_gib(int64_t bytes, int64_t pieces)
{
    if (bytes < (int64_t)1 << DBL_MANT_DIG)
        return (double)bytes / (double)pieces * 0x1p-30;

    /* Python rounds a quotient of integers once. The lowest bit stands for any remainder. */
    unsigned __int128 scaled = (unsigned __int128)bytes << 64;
    return (double)(scaled / pieces | (scaled % pieces != 0)) * 0x1p-94;
}

static double ring_cost(const struct link *link, double gib, int64_t hops)
{
    double latency = LAUNCH_LATENCY + (double)hops * link->latency;
    return latency + gib * (double)hops / (double)link->devices / link->bandwidth * 1e6;
}

double all_gather_cost(const struct link *link, double gib)
{
    return ring_cost(link, gib, link->devices - 1);
}

double all_reduce_cost(const struct link *link, double gib)
{
    return ring_cost(link, gib, 2 * (link->devices - 1));
}

double move_cost(const struct link *link, struct placement from, struct placement to, double *gib)
{
    if (from.kind == PLACE_STRIDED_SHARD || to.kind == PLACE_STRIDED_SHARD)
        return 0;
    if (is_partial(to))
        return from.kind == PLACE_REPLICATE ? 0 : INFINITY;
    if (to.kind == PLACE_REPLICATE) {
        if (is_partial(from))
            return all_reduce_cost(link, *gib);
        *gib *= (double)link->devices;
        return all_gather_cost(link, *gib);
    }
    if (from.kind == PLACE_SHARD)
        return all_gather_cost(link, *gib) + ALL_TO_ALL_PENALTY;

    double cost = is_partial(from) ? all_gather_cost(link, *gib) : 0;
    *gib /= (double)link->devices;
    return cost;
}

void cost_sum_add(struct cost_sum *sum, double cost)
{
    double next = sum->sum + cost;
    sum->error += sum->sum >= cost ? (sum->sum - next) + cost : (cost - next) + sum->sum;
    sum->sum = next;
}

double cost_sum_total(struct cost_sum sum)
{
    return isfinite(sum.error) ? sum.sum + sum.error : sum.sum;
}
