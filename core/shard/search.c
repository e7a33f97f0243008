/* Mirrors _select_min_cost_strategy. */
#include "core/shard/search.h"

#include "core/shard/combinations.h"

#include <math.h>

enum { BOUND_UNITS = 4 };

/* Keeps a lower bound low although it is rounded in another order than the cost. */
static const double ROUNDING_MARGIN = 1 - 1e-9;

/* A strided shard that some input may yet be asked to take. */
struct pending_shard {
    int slot;
    struct placement target;
};

struct winner {
    bool found;
    double cost;
    int chosen[MAX_MESH_DIMS];
};

struct search {
    struct combination combination;
    struct input_costs *costs;
    int inputs, mesh_ndim;
    struct estimate *estimates; /* by input */

    /* Registering */
    bool may_fail;
    int pending_count;
    struct pending_shard *pending;
    dim_set registered_strided; /* the mesh dimensions on which a target has had a strided shard */

    /* Lower bounds: of the options chosen before a mesh dimension, and of any from it on. */
    double least_before[MAX_MESH_DIMS + 1], least_from[MAX_MESH_DIMS + 1];
    const move_pattern *patterns[MAX_MESH_DIMS]; /* of the options chosen */

    /* Python's sum() compensates for rounding from 3.12 on, which can turn a near tie. */
    struct winner best, best_uncompensated;
    double uncompensated; /* of the last finite relaxed_total() */
};

static bool is_over(double least, double ceiling)
{
    return isinf(least) || least * ROUNDING_MARGIN > ceiling;
}

/* The relaxed cost of the combination at hand, or infinity once it is sure to be over the ceiling.
 * Slow costs are asked for last, as the others often make them needless. */
static double relaxed_total(struct search *s, double ceiling)
{
    double least = 0;
    for (int slot = 0; slot < s->inputs; slot++) {
        s->estimates[slot] = estimate_cost(s->costs, slot, s->combination.placements[slot]);
        least += s->estimates[slot].least;
        if (is_over(least, ceiling))
            return INFINITY;
    }

    struct cost_sum sum = {0};
    for (int slot = 0; slot < s->inputs; slot++) {
        struct estimate estimate = s->estimates[slot];
        double cost = estimate.exact
                          ? estimate.least
                          : relaxed_cost(s->costs, slot, s->combination.placements[slot]);
        least += cost - estimate.least;
        if (is_over(least, ceiling))
            return INFINITY;
        cost_sum_add(&sum, cost);
    }
    s->uncompensated = sum.sum;
    return cost_sum_total(sum);
}

static bool is_feasible(struct search *s)
{
    for (int slot = 0; slot < s->inputs && s->costs->uses_shortest; slot++)
        if (isinf(redistribute_cost(s->costs, slot, s->combination.placements[slot])))
            return false;
    return true;
}

static void keep(const struct search *s, struct winner *winner, double cost)
{
    winner->found = true;
    winner->cost = cost;
    memcpy(winner->chosen, s->combination.chosen, sizeof winner->chosen);
}

/* Registering: see register_target(). */

static bool register_combination(void *context)
{
    struct search *s = context;
    for (int slot = 0; slot < s->inputs; slot++) {
        register_target(s->costs, slot, s->combination.placements[slot]);
        for (int m = 0; m < s->mesh_ndim; m++)
            if (s->combination.placements[slot][m].kind == PLACE_STRIDED_SHARD)
                s->registered_strided |= DIM(m);
    }
    for (; s->pending_count; s->pending_count--) {
        const struct pending_shard *last = &s->pending[s->pending_count - 1];
        if (is_unknown_shard(s->costs, last->slot, last->target))
            return false;
    }
    return !s->may_fail;
}

static void note_pending(struct search *s, const struct option_list *list, int m)
{
    for (int i = 0; i < list->count; i++) {
        const struct placement *row = option_row(s->combination.options, list->at[i].option);
        for (int slot = 0; slot < s->inputs; slot++) {
            s->may_fail |= may_have_no_path(s->costs, slot, m, row[slot]);
            if (!is_unknown_shard(s->costs, slot, row[slot]))
                continue;
            budget_spend(s->combination.budget, sizeof *s->pending);
            s->pending = scope_grow(s->combination.rule->scope, s->pending, s->pending_count,
                                    sizeof *s->pending);
            s->pending[s->pending_count++] = (struct pending_shard){slot, row[slot]};
        }
    }
}

static void register_targets(struct search *s)
{
    struct option_list lists[MAX_MESH_DIMS];
    list_options(&s->combination, 0, lists);
    for (int m = 0; m < s->mesh_ndim; m++)
        note_pending(s, &lists[m], m);
    if (s->may_fail || s->pending_count)
        visit_combinations(&s->combination, lists,
                           &(struct visitor){.visit = register_combination, .context = s});
}

/* Staying: the last combination that is free and moves no positional input. */

static bool keep_if_free(void *context)
{
    struct search *s = context;
    if (relaxed_total(s, 0) == 0 && is_feasible(s))
        keep(s, &s->best, 0);
    return s->best.found;
}

static void find_staying(struct search *s)
{
    struct option_list lists[MAX_MESH_DIMS];
    list_options(&s->combination, s->combination.rule->call->positional_tensor_count, lists);
    for (int m = 0; m < s->mesh_ndim; m++) {
        struct ranked_option *at = lists[m].at;
        for (int i = 0, j = lists[m].count - 1; i < j; i++, j--) {
            struct ranked_option ranked = at[i];
            at[i] = at[j];
            at[j] = ranked;
        }
    }
    visit_combinations(&s->combination, lists,
                       &(struct visitor){.visit = keep_if_free, .context = s});
}

/* The first cheapest, by branch and bound. */

/* Whether the options chosen up to this mesh dimension come after its own in DTensor's order. */
static bool comes_after(const struct search *s, const struct winner *winner, int depth)
{
    for (int m = 0; m <= depth; m++)
        if (s->combination.chosen[m] != winner->chosen[m])
            return s->combination.chosen[m] > winner->chosen[m];
    return false;
}

static bool loses(const struct search *s, const struct winner *winner, double cost, int depth)
{
    return winner->found &&
           (cost > winner->cost || (cost == winner->cost && comes_after(s, winner, depth)));
}

/* Most combinations beside strided shards end here, before they are put together. */
static double least_by_patterns(struct search *s)
{
    budget_spend(s->combination.budget, s->inputs);
    double least = 0;
    for (int slot = 0; slot < s->inputs; slot++) {
        move_pattern whole = 0;
        for (int m = 0; m < s->mesh_ndim; m++)
            whole |= s->patterns[m][slot];
        least += pattern_bound(s->costs, slot, whole);
    }
    return least;
}

static bool cannot_win(void *context, int depth, const struct ranked_option *ranked)
{
    struct search *s = context;
    s->least_before[depth + 1] = s->least_before[depth] + ranked->least_cost;
    double least = s->least_before[depth + 1] + s->least_from[depth + 1];
    if (loses(s, &s->best, least * ROUNDING_MARGIN, depth))
        return true;
    s->patterns[depth] = ranked->patterns;
    return ranked->patterns && depth == s->mesh_ndim - 1 &&
           loses(s, &s->best, least_by_patterns(s) * ROUNDING_MARGIN, depth);
}

static bool keep_if_best(void *context)
{
    struct search *s = context;
    double cost = relaxed_total(s, s->best.found ? s->best.cost : INFINITY);
    double uncompensated = isinf(cost) ? cost : s->uncompensated;
    int last = s->mesh_ndim - 1;
    if (loses(s, &s->best, cost, last) && loses(s, &s->best_uncompensated, uncompensated, last))
        return false;
    if (!isinf(cost) && !is_feasible(s))
        cost = uncompensated = INFINITY;
    if (!loses(s, &s->best, cost, last))
        keep(s, &s->best, cost);
    if (!loses(s, &s->best_uncompensated, uncompensated, last))
        keep(s, &s->best_uncompensated, uncompensated);
    return false;
}

static void find_cheapest(struct search *s)
{
    struct option_list lists[MAX_MESH_DIMS];
    list_options(&s->combination, 0, lists);
    for (int m = s->mesh_ndim - 1; m >= 0; m--) {
        if (!lists[m].count)
            return;
        /* A new strided shard's split factor changes a cost only by when it was registered. */
        if (s->costs->uses_shortest && !has_dim(s->registered_strided, m))
            drop_later_split_factors(&s->combination, &lists[m], m);
        budget_spend(s->costs->budget,
                     lists[m].count * ((int64_t)s->inputs * BOUND_UNITS + lists[m].count));
        rank_options(&s->combination, s->costs, &lists[m], m);
        s->least_from[m] = s->least_from[m + 1] + lists[m].at[0].least_cost;
    }
    visit_combinations(&s->combination, lists, &(struct visitor){cannot_win, keep_if_best, s});
    decline_if(s->combination.rule,
               s->combination.options->set == DTENSORS_OFFERS &&
                   memcmp(s->best.chosen, s->best_uncompensated.chosen, sizeof s->best.chosen) != 0,
               "DTensor's choice depends on how the version of Python rounds a sum");
}

struct placement *search_options(struct rule *r, const struct mesh *mesh,
                                 const struct options *options, enum tie_break tie_break,
                                 struct input_costs *costs, const char **fault)
{
    struct search s = {.costs = costs, .inputs = r->call->tensor_count, .mesh_ndim = mesh->ndim};
    combination_init(&s.combination, r, mesh, options, costs->budget);
    s.estimates = NEW(r->scope, struct estimate, s.inputs);

    if (costs->uses_shortest)
        register_targets(&s);
    if (tie_break == PREFER_STAYING)
        find_staying(&s);
    if (!s.best.found)
        find_cheapest(&s);
    if (!s.best.found)
        return NULL;

    struct placement *placements =
        NEW(r->scope, struct placement, (size_t)options->slot_count * mesh->ndim);
    for (int m = 0; m < mesh->ndim; m++) {
        const struct placement *row = option_row(options, s.best.chosen[m]);
        *fault = *fault ? *fault : option_fault(r, options, s.best.chosen[m], m);
        for (int slot = 0; slot < options->slot_count; slot++)
            placements[(size_t)slot * mesh->ndim + m] = row[slot];
    }
    return placements;
}
