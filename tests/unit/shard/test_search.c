/* The pruned search against one that costs every combination, on made-up ops. */
#include "core/meta/mesh_placements.h"
#include "core/shard/choose.h"
#include "core/shard/combinations.h"
#include "core/shard/input_costs.h"
#include "tests/unit/shard/cases.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_INPUTS = 3, TENSOR_DIMS = 2, ROUNDS = 1500 };

struct trial {
    unsigned seed;
    struct scope scope;
    struct mesh mesh;
    struct setting setting;
    struct schema schema;
    struct op op;
    struct call call;
    struct rule rule;
    enum tie_break tie_break;
    struct choice choice;

    /* The exhaustive search */
    struct combination combination;
    struct input_costs costs;
    bool found, stays;
    double cost;
    struct placement best[MOST_INPUTS + 1][MAX_MESH_DIMS];
};

static int below(struct trial *t, int bound)
{
    return rand_r(&t->seed) % bound;
}

static struct tensor *new_tensor(struct trial *t, int slot, int64_t rows, int64_t columns)
{
    struct tensor *tensor = NEW(&t->scope, struct tensor, 1);
    int64_t *numbers = NEW(&t->scope, int64_t, (size_t)2 * TENSOR_DIMS);
    memcpy(numbers, (int64_t[]){rows, columns, columns, 1}, sizeof *numbers * 2 * TENSOR_DIMS);
    *tensor = (struct tensor){
        TENSOR_DIMS, DTYPE_FLOAT32, numbers, numbers + TENSOR_DIMS, .slot = slot,
    };
    return tensor;
}

/* An op of one output, whose inputs are replicated 4096 x 4096 matrices. */
static void set_up(struct trial *t, int mesh_ndim, int inputs)
{
    t->mesh = (struct mesh){.ndim = mesh_ndim, .devices_per_host = 8};
    for (int m = 0; m < mesh_ndim; m++)
        t->mesh.shape[m] = 2;
    t->setting = (struct setting){.mesh_count = 1, .meshes = &t->mesh};
    t->schema = (struct schema){"aten.made_up.default", .flags = DTENSOR_STRATEGY};
    t->op = (struct op){.schema = &t->schema};
    t->call = (struct call){.op = &t->op,
                            .tensors = NEW(&t->scope, struct tensor *, inputs),
                            .tensor_count = inputs,
                            .positional_tensor_count = inputs};
    for (int slot = 0; slot < inputs; slot++) {
        t->call.tensors[slot] = new_tensor(t, slot, 4096, 4096);
        t->call.tensors[slot]->spec.placements = NEW(&t->scope, struct placement, mesh_ndim);
    }
    t->rule = (struct rule){&t->scope, &t->setting, &t->call, .output_count = 1,
                            .outputs = NEW(&t->scope, struct tensor *, 1)};
    t->rule.outputs[0] = new_tensor(t, inputs, 4096, 4096);
}

static struct placement *placements_of(struct trial *t, int slot)
{
    return (struct placement *)t->call.tensors[slot]->spec.placements;
}

static struct placement draw_placement(struct trial *t, bool in_candidate, bool strided)
{
    int roll = below(t, 100), dim = below(t, TENSOR_DIMS);
    if (roll < 50 && in_candidate)
        return split(dim);
    if (roll < 50)
        return strided && below(t, 2) ? strided_shard(dim, 2 + below(t, 3)) : shard(dim);
    if (roll < 80)
        return replicate();
    return roll < 99 ? partial(below(t, 2) ? REDUCE_SUM : below(t, 3)) : norm_partial(2);
}

static void draw_trial(struct trial *t)
{
    static const int64_t lengths[] = {3, 8, 64, 64, 4096, 100003};
    int inputs = 1 + below(t, MOST_INPUTS);
    bool strided = below(t, 2);
    set_up(t, 1 + below(t, strided ? 3 : 4), inputs);
    for (int m = 0; m < t->mesh.ndim; m++)
        t->mesh.shape[m] = 1 + below(t, 4);
    t->schema.flags |= (below(t, 8) ? 0 : SCHEMA_INPLACE) | (below(t, 2) ? 0 : DTENSOR_UNEVEN);
    t->tie_break = below(t, 3) ? PREFER_STAYING : FIRST_CHEAPEST;

    for (int slot = 0; slot < inputs; slot++) {
        struct tensor *input = t->call.tensors[slot];
        input->size[0] = lengths[below(t, 6)];
        input->size[1] = input->stride[0] = lengths[below(t, 6)];
        input->spec.strided_as_order = !below(t, 4);
        for (int m = 0; m < t->mesh.ndim; m++)
            placements_of(t, slot)[m] = draw_placement(t, false, strided);
    }
    for (int left = 1 + below(t, 5); left; left--) {
        int candidate = offer(&t->rule, NULL, 0);
        place(&t->rule, candidate, t->rule.outputs[0], draw_placement(t, true, false));
        for (int slot = 0; slot < inputs; slot++)
            place(&t->rule, candidate, t->call.tensors[slot], draw_placement(t, true, false));
    }
}

/* A bound that is too high changes a choice only now and then, so each is checked by itself. */
static void check_bounds(struct trial *t, int slot, const struct placement *target)
{
    double by_mesh_dim = 0, estimate = estimate_cost(&t->costs, slot, target).least;
    move_pattern whole = 0;
    for (int m = 0; m < t->mesh.ndim; m++) {
        by_mesh_dim += least_cost_on(&t->costs, slot, m, target[m]);
        whole |= pattern_on(&t->costs, slot, m, target[m]);
    }
    double least = fmax(fmax(by_mesh_dim, estimate), pattern_bound(&t->costs, slot, whole));
    double most = relaxed_cost(&t->costs, slot, target) * (1 + 1e-12);
    if (least > most)
        ck_abort_msg("slot %d: the bound %g is over the cost %g", slot, least, most);
}

static bool weigh(void *context)
{
    struct trial *t = context;
    struct cost_sum sum = {0};
    bool stays = t->tie_break == PREFER_STAYING;
    for (int slot = 0; slot < t->call.tensor_count; slot++) {
        register_target(&t->costs, slot, t->combination.placements[slot]);
        check_bounds(t, slot, t->combination.placements[slot]);
        cost_sum_add(&sum, redistribute_cost(&t->costs, slot, t->combination.placements[slot]));
        stays &=
            equal_placements(placements_of(t, slot), t->combination.placements[slot], t->mesh.ndim);
    }
    double cost = cost_sum_total(sum);
    if (!t->found || cost < t->cost || (stays && cost == 0)) {
        t->found = true;
        t->cost = cost;
        for (int slot = 0; slot <= t->call.tensor_count; slot++)
            memcpy(t->best[slot], t->combination.placements[slot], t->mesh.ndim * sizeof **t->best);
    }
    return false;
}

static void search_exhaustively(struct scope *scope, void *context)
{
    struct trial *t = context;
    draw_trial(t);
    struct budget budget = {scope, INT64_MAX};
    struct options options;
    struct option_list lists[MAX_MESH_DIMS];
    expand_options(&t->rule, DTENSORS_OFFERS, find_shard_kinds(&t->rule, t->mesh.ndim, &budget),
                   &budget, &options);
    combination_init(&t->combination, &t->rule, &t->mesh, &options, &budget);
    input_costs_init(&t->costs, &budget, &t->mesh, &t->call);
    list_options(&t->combination, 0, lists);
    visit_combinations(&t->combination, lists, &(struct visitor){.visit = weigh, .context = t});
}

static void choose(struct scope *scope, void *context)
{
    (void)scope;
    struct trial *t = context;
    shard_choose(&t->rule, t->tie_break, &t->choice);
}

START_TEST(pruning_changes_no_choice)
{
    int compared = 0;
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        struct trial t = {.seed = seed};
        bool exists = scope_try(&t.scope, search_exhaustively, &t) && t.found;
        bool chosen = scope_try(&t.scope, choose, &t);
        if (t.rule.correction.departure >= DTENSOR_REFUSES) {
            ck_assert_msg(exists == (t.rule.correction.departure == DTENSOR_ERRS), "seed %u", seed);
        } else if (chosen || t.scope.error.code != ERROR_UNSUPPORTED) {
            ck_assert_msg(chosen == exists, "seed %u: %s", seed, t.scope.error.message);
            for (int slot = 0; chosen && slot <= t.call.tensor_count; slot++) {
                bool is_input = slot < t.call.tensor_count;
                struct spec spec = is_input ? t.choice.inputs[slot] : t.rule.outputs[0]->spec;
                ck_assert_msg(equal_placements(spec.placements, t.best[slot], t.mesh.ndim),
                              "seed %u, slot %d", seed, slot);
            }
            compared += chosen;
        }
        scope_destroy(&t.scope);
    }
    ck_assert_int_gt(compared, ROUNDS * 2 / 3);
}
END_TEST

/* Like cat along dimension 0 of inputs of many lengths, each of which must move. */
static void choose_for_long_list(struct scope *scope, void *context)
{
    struct trial *t = context;
    set_up(t, 3, 20000);
    for (int slot = 0; slot < t->call.tensor_count; slot++) {
        t->call.tensors[slot]->size[0] += slot;
        placements_of(t, slot)[0] = placements_of(t, slot)[2] = shard(0);
    }
    offer_splits(&t->rule, DIM(1));
    offer_partials(&t->rule, SUM_AVG_MIN_MAX, NULL, 0);
    choose(scope, t);
}

START_TEST(a_long_list_fits_the_budget)
{
    struct trial t = {0};
    ck_assert_msg(scope_try(&t.scope, choose_for_long_list, &t), "%s", t.scope.error.message);
    struct placement cheapest[] = {replicate(), replicate(), shard(1)};
    ck_assert(equal_placements(t.rule.outputs[0]->spec.placements, cheapest, 3));
    scope_destroy(&t.scope);
}
END_TEST

static void choose_on_widest_mesh(struct scope *scope, void *context)
{
    struct trial *t = context;
    set_up(t, MAX_MESH_DIMS, 2);
    for (int m = 0; m < MAX_MESH_DIMS; m++) {
        placements_of(t, 0)[m] = m ? shard(m % 2) : strided_shard(0, 2);
        placements_of(t, 1)[m] = t->stays ? placements_of(t, 0)[m] : shard(1 - m % 2);
    }
    offer_splits(&t->rule, DIM(0) | DIM(1));
    choose(scope, t);
}

START_TEST(staying_needs_no_search)
{
    struct trial t = {.stays = true};
    ck_assert_msg(scope_try(&t.scope, choose_on_widest_mesh, &t), "%s", t.scope.error.message);
    const struct spec *out = &t.rule.outputs[0]->spec;
    ck_assert(equal_placements(out->placements, placements_of(&t, 0), MAX_MESH_DIMS));
    ck_assert(!out->strided_as_order);
    scope_destroy(&t.scope);
}
END_TEST

START_TEST(a_search_over_budget_ends_in_little_memory)
{
    struct trial t = {0};
    ck_assert(!scope_try(&t.scope, choose_on_widest_mesh, &t));
    ck_assert_int_eq(t.scope.error.code, ERROR_LIMIT);
    ck_assert_uint_lt(t.scope.reserved, 32 << 20);
    scope_destroy(&t.scope);
}
END_TEST

void add_search_tests(TCase *tests)
{
    tcase_add_test(tests, pruning_changes_no_choice);
    tcase_add_test(tests, a_long_list_fits_the_budget);
    tcase_add_test(tests, staying_needs_no_search);
    tcase_add_test(tests, a_search_over_budget_ends_in_little_memory);
}
