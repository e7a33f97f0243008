/* Mirrors _gen_transform_infos and redistribute_local_tensor. */
#include "core/shard/plan.h"

#include "core/meta/mesh_placements.h"
#include "core/shard/strided/dijkstra.h"

const char *collective_name(enum collective collective)
{
    static const char *const names[COLLECTIVE_COUNT] = {
        NULL, "all_gather", "all_reduce", "reduce_scatter", "all_to_all",
    };
    return names[collective];
}

/* Finds the depth at which a cut comes after exactly `pieces` pieces of the inner mesh dimensions'
 * cuts of the same tensor dimension, and moves the later ones down. */
static bool insert_cut(const struct mesh *mesh, struct arrangement *a, int m, int64_t pieces)
{
    int by_depth[MAX_MESH_DIMS], count = 0;
    for (int inner = m + 1; inner < mesh->ndim; inner++) {
        if (is_shard(a->placements[inner]) && a->placements[inner].dim == a->placements[m].dim) {
            by_depth[a->depth[inner]] = inner;
            count++;
        }
    }
    int depth = 0;
    for (int64_t before = 1; before != pieces; before *= mesh->shape[by_depth[depth++]])
        if (depth == count)
            return false;
    a->depth[m] = (uint8_t)depth;
    for (; depth < count; depth++)
        a->depth[by_depth[depth]]++;
    return true;
}

/* Returns false if its strided shards should stand for an order of plain ones, but do not. */
static bool arrange_spec(const struct mesh *mesh, struct spec spec, struct arrangement *a)
{
    arrange(spec.placements, mesh->ndim, a);
    for (int m = mesh->ndim - 1; m >= 0 && spec.strided_as_order; m--) {
        struct placement placement = spec.placements[m];
        if (!is_shard(placement))
            continue;
        a->placements[m] = shard(placement.dim);
        if (!insert_cut(mesh, a, m, placement.kind == PLACE_SHARD ? 1 : placement.split_factor))
            return false;
    }
    return true;
}

static bool search_path(struct budget *budget, const struct topology *topology, int mesh_ndim,
                        const struct tensor *tensor, const struct arrangement *start,
                        const struct arrangement *goal, struct path *path)
{
    struct placement in_goal[MAX_MESH_DIMS], in_order[MAX_MESH_DIMS];
    int count = 0;
    for (int m = 0; m < mesh_ndim; m++)
        if (goal->placements[m].kind == PLACE_STRIDED_SHARD)
            intern_placement(in_goal, &count, goal->placements[m]);
    shards_in_set_order(in_goal, count, NULL, in_order);
    struct path_problem problem;
    path_problem_for(tensor, mesh_ndim, start, goal->placements, in_order, count, &problem);
    return dijkstra_path(dijkstra_create(budget, topology, &problem), goal, path);
}

struct planned_path {
    bool searched, found;
    struct path path;
};

static int64_t *add_spec_to_key(int64_t *key, struct spec spec, int mesh_ndim)
{
    *key++ = spec.strided_as_order;
    for (const struct placement *p = spec.placements; p < spec.placements + mesh_ndim; p++) {
        *key++ = (int64_t)p->dim * 65536 + p->reduce * 256L + p->kind;
        *key++ = p->split_factor; /* or what shares its place */
    }
    return key;
}

static struct planned_path *planned_path_for(struct planner *planner, int mesh_ndim,
                                             const struct tensor *tensor, struct spec from,
                                             struct spec to)
{
    enum { SPEC_WORDS = 1 + 2 * MAX_MESH_DIMS };
    int64_t key[3 + MAX_DIMS + 2 * SPEC_WORDS], *end = key;
    *end++ = from.mesh;
    *end++ = dtype_bytes(tensor->dtype);
    *end++ = tensor->ndim;
    for (int d = 0; d < tensor->ndim; d++)
        *end++ = tensor->size[d];
    end = add_spec_to_key(add_spec_to_key(end, from, mesh_ndim), to, mesh_ndim);
    return map_record(planner->budget.scope, &planner->paths, key, (end - key) * sizeof *key,
                      sizeof(struct planned_path));
}

static bool find_path(struct planner *planner, const struct mesh *mesh,
                      const struct topology *topology, const struct tensor *tensor,
                      struct spec from, struct spec to, struct path *path)
{
    struct arrangement start, goal;
    bool strided = has_strided_shard(from.placements, mesh->ndim) ||
                   has_strided_shard(to.placements, mesh->ndim);
    if (!strided || !arrange_spec(mesh, from, &start) || !arrange_spec(mesh, to, &goal)) {
        greedy_path(topology, from.placements, to.placements, path);
        return true;
    }

    struct planned_path *cached = planned_path_for(planner, mesh->ndim, tensor, from, to);
    if (!cached->searched)
        cached->found = search_path(&planner->budget, topology, mesh->ndim, tensor, &start, &goal,
                                    &cached->path);
    cached->searched = true;
    *path = cached->path;
    return cached->found;
}

static bool mixes_reductions(const struct placement *placements, int count)
{
    for (int m = 0; m < count; m++)
        for (int outer = 0; outer < m && is_partial(placements[m]); outer++)
            if (is_partial(placements[outer]) &&
                !reductions_commute(placements[outer], placements[m]))
                return true;
    return false;
}

static bool can_run(const struct move *move)
{
    if (!is_partial(move->to) || move->from.kind == PLACE_REPLICATE)
        return true;
    return move->from.kind == PLACE_SHARD && same_placement(move->to, partial(REDUCE_SUM));
}

/* To and from a strided shard, DTensor goes through Replicate. */
static enum collective collective_for(const struct move *move)
{
    if (move->from.kind == PLACE_REPLICATE || is_partial(move->to))
        return COLLECTIVE_NONE;
    if (is_partial(move->from))
        return move->to.kind == PLACE_SHARD ? COLLECTIVE_REDUCE_SCATTER : COLLECTIVE_ALL_REDUCE;
    bool plain = move->from.kind == PLACE_SHARD && move->to.kind == PLACE_SHARD;
    return plain ? COLLECTIVE_ALL_TO_ALL : COLLECTIVE_ALL_GATHER;
}

/* The largest piece of any rank, with this mesh dimension not cutting it. */
static int64_t uncut_bytes(const struct mesh *mesh, const struct tensor *tensor,
                           const struct placement *placements, int mesh_dim)
{
    int64_t bytes = dtype_bytes(tensor->dtype);
    for (int d = 0; d < tensor->ndim; d++) {
        int64_t size = tensor->size[d];
        for (int m = 0; m < mesh->ndim; m++)
            if (m != mesh_dim && is_shard(placements[m]) && placements[m].dim == d)
                size = size / mesh->shape[m] + (size % mesh->shape[m] != 0);
        bytes *= size;
    }
    return bytes;
}

static void measure(const struct link *link, int64_t uncut, struct plan_step *step)
{
    if (step->collective == COLLECTIVE_NONE)
        return;
    bool exchanges = step->collective == COLLECTIVE_ALL_TO_ALL;
    step->bytes = exchanges ? uncut / link->devices + (uncut % link->devices != 0) : uncut;
    double gib = piece_gib(step->bytes, 1);
    if (exchanges)
        step->cost = move_cost(link, step->from, step->to, &gib);
    else if (step->collective == COLLECTIVE_ALL_REDUCE)
        step->cost = all_reduce_cost(link, gib);
    else
        step->cost = all_gather_cost(link, gib);
}

void plan_redistribution(struct planner *planner, const struct mesh *mesh,
                         const struct tensor *tensor, struct spec from, struct spec to,
                         struct plan *plan)
{
    struct scope *scope = planner->budget.scope;
    if (mixes_reductions(from.placements, mesh->ndim) ||
        mixes_reductions(to.placements, mesh->ndim))
        scope_fail(scope, ERROR_NO_SHARDING,
                   "DTensor cannot redistribute a tensor that has different kinds of partial");
    struct topology topology;
    topology_of(mesh, &topology);
    struct path path;
    if (!find_path(planner, mesh, &topology, tensor, from, to, &path))
        scope_fail(scope, ERROR_NO_SHARDING, "DTensor finds no way between these placements");

    struct placement now[MAX_MESH_DIMS];
    memcpy(now, from.placements, mesh->ndim * sizeof *now);
    *plan = (struct plan){path.count, NEW(scope, struct plan_step, path.count), 0};
    for (int i = 0; i < path.count; i++) {
        const struct move *move = &path.moves[i];
        struct plan_step *step = &plan->steps[i];
        int m = move->mesh_dim;
        *step = (struct plan_step){.mesh_dim = m, .from = move->from, .to = move->to};
        now[m] = move->to;
        if (mesh->shape[m] == 1)
            continue;
        if (!can_run(move))
            scope_fail(scope, ERROR_NO_SHARDING,
                       "DTensor cannot make the partial placement on mesh dimension %d", m);
        step->collective = collective_for(move);
        int64_t uncut = uncut_bytes(mesh, tensor, now, m);
        measure(&topology.links[m], uncut, step);
        plan->cost += step->cost;
        if (step->collective == COLLECTIVE_ALL_TO_ALL && mesh->device.type == DEVICE_CPU) {
            step->collective = COLLECTIVE_ALL_GATHER; /* DTensor still costs the all-to-all */
            step->bytes = uncut;
        }
    }
}

struct plan_step plan_collective(const struct mesh *mesh, enum collective collective, int mesh_dim,
                                 int64_t bytes)
{
    struct topology topology;
    topology_of(mesh, &topology);
    struct plan_step step = {.collective = collective, .mesh_dim = mesh_dim};
    measure(&topology.links[mesh_dim], bytes, &step);
    return step;
}
