/* The shared searches against one for each target, which tells all split factors and spare
 * dimensions apart. */
#include "core/meta/mesh_placements.h"
#include "core/shard/input_costs.h"
#include "core/shard/strided/dijkstra.h"
#include "tests/unit/shard/cases.h"

#include <stdlib.h>

enum { TENSOR_DIMS = 4, TARGETS = 24, ROUNDS = 150 };

struct trial {
    unsigned seed;
    struct mesh mesh;
    int split_factors, known_count;
    struct placement known[MAX_SET_SIZE];
    int compared;
};

static int below(struct trial *t, int bound)
{
    return rand_r(&t->seed) % bound;
}

static struct placement draw_placement(struct trial *t, int dims)
{
    int roll = below(t, 100), dim = below(t, dims);
    if (roll < 40)
        return strided_shard(dim, 2 + below(t, t->split_factors));
    return roll < 75 ? shard(dim) : roll < 92 ? replicate() : partial(below(t, 2));
}

static double cost_alone(struct trial *t, struct input_costs *costs, const struct placement *target)
{
    int mesh_ndim = t->mesh.ndim;
    for (int m = 0; m < mesh_ndim; m++)
        if (target[m].kind == PLACE_STRIDED_SHARD)
            intern_placement(t->known, &t->known_count, target[m]);
    struct placement strided[MAX_SET_SIZE];
    shards_in_set_order(t->known, t->known_count, NULL, strided);

    const struct source *source = costs->sources;
    struct arrangement start, goal;
    arrange(source->placements, mesh_ndim, &start);
    arrange(target, mesh_ndim, &goal);
    struct path_problem problem;
    path_problem_for(source->tensor, mesh_ndim, &start, target, strided, t->known_count, &problem);
    problem.first_spare_dim = TENSOR_DIMS;
    struct path path;
    struct dijkstra *search = dijkstra_create(costs->budget, &costs->topology, &problem);
    ck_assert(dijkstra_path(search, &goal, &path));
    return path_cost(&costs->topology, &path, source->gib);
}

static bool is_among(struct placement (*list)[MAX_MESH_DIMS], int count,
                     const struct placement *placements, int mesh_ndim)
{
    for (int i = 0; i < count; i++)
        if (equal_placements(list[i], placements, mesh_ndim))
            return true;
    return false;
}

static void compare_prices(struct scope *scope, void *context)
{
    struct trial *t = context;
    int mesh_ndim = below(t, 8) ? 3 : 4, goal_dims = 1 + below(t, TENSOR_DIMS);
    t->mesh = (struct mesh){.ndim = mesh_ndim, .devices_per_host = 8};
    struct placement met[1 + TARGETS][MAX_MESH_DIMS], *from = met[0];
    for (int m = 0; m < mesh_ndim; m++) {
        t->mesh.shape[m] = 1 + below(t, 6);
        from[m] = draw_placement(t, TENSOR_DIMS);
    }
    from[below(t, mesh_ndim)] = strided_shard(below(t, TENSOR_DIMS), 2);
    int64_t size[] = {1 << below(t, 14), 96, 48, 2}, stride[] = {9216, 96, 2, 1};
    struct tensor tensor = {TENSOR_DIMS, DTYPE_FLOAT32, size, stride, .spec.placements = from};
    struct call call = {.tensors = &(struct tensor *){&tensor}, .tensor_count = 1};
    struct budget budget = {scope, INT64_MAX};
    struct input_costs costs;
    input_costs_init(&costs, &budget, &t->mesh, &call);

    for (int i = 1; i <= TARGETS; i++) {
        for (int m = 0; m < mesh_ndim; m++)
            met[i][m] = below(t, 4) ? draw_placement(t, goal_dims) : from[m];
        if (is_among(met, i, met[i], mesh_ndim))
            continue;
        double alone = cost_alone(t, &costs, met[i]), shared = redistribute_cost(&costs, 0, met[i]);
        if (alone != shared)
            ck_abort_msg("target %d costs %.17g, not %.17g", i, alone, shared);
        t->compared++;
    }
}

START_TEST(sharing_a_search_changes_no_price)
{
    int compared = 0;
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        struct trial t = {.seed = seed, .split_factors = 1 + (int)seed % 3};
        struct scope scope = {0};
        ck_assert_msg(scope_try(&scope, compare_prices, &t), "%s", scope.error.message);
        compared += t.compared;
        scope_destroy(&scope);
    }
    ck_assert_int_gt(compared, ROUNDS * TARGETS / 2);
}
END_TEST

void add_path_cache_tests(TCase *tests)
{
    tcase_add_test(tests, sharing_a_search_changes_no_price);
}
