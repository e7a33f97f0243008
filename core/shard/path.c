/* Mirrors DTensorRedistributePlanner.generate_greedy_transform_infos. */
#include "core/shard/path.h"

#include "core/meta/mesh_placements.h"

static bool shards_dim(struct placement placement, int dim)
{
    return placement.kind == PLACE_SHARD && placement.dim == dim;
}

/* Whether the mesh dimensions before this one cut its target's dimension as they will in the end.
 */
static bool outer_cuts_match(const struct placement *from, const struct placement *to, int mesh_dim)
{
    int dim = to[mesh_dim].dim;
    for (int m = 0; m < mesh_dim; m++)
        if (shards_dim(from[m], dim) != shards_dim(to[m], dim))
            return false;
    return true;
}

static void add_move(struct path *path, int mesh_dim, struct placement from, struct placement to)
{
    if (!equal_placement(from, to))
        path->moves[path->count++] = (struct move){mesh_dim, from, to};
}

void greedy_path(const struct topology *topology, const struct placement *from,
                 const struct placement *to, struct path *path)
{
    path->count = 0;
    if (shard_count(topology, from) == 1) {
        for (int m = 0; m < topology->ndim; m++)
            add_move(path, m, from[m], to[m]);
        return;
    }

    /* Innermost first. A shard nested in cuts that will change is replicated until they have. */
    dim_set deferred = 0;
    for (int m = topology->ndim - 1; m >= 0; m--) {
        if (to[m].kind == PLACE_SHARD && !outer_cuts_match(from, to, m))
            deferred |= DIM(m);
        add_move(path, m, from[m], has_dim(deferred, m) ? replicate() : to[m]);
    }
    for (int m = 0; m < topology->ndim; m++)
        if (has_dim(deferred, m))
            add_move(path, m, replicate(), to[m]);
}

double path_cost(const struct topology *topology, const struct path *path, double gib)
{
    double cost = 0;
    for (int i = 0; i < path->count; i++) {
        const struct move *move = &path->moves[i];
        cost += move_cost(&topology->links[move->mesh_dim], move->from, move->to, &gib);
    }
    return cost;
}
