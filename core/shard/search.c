#include "core/shard/search.h"

#include "core/shard/walk.h"

#include <math.h>

enum { BOUND_UNITS = 4 };

/* Keeps a lower bound low although it is rounded in another order than the cost. */
static const double ROUNDING_MARGIN = 1 - 1e-9;

/* A strided shard that some input may yet be asked to take. */
struct awaited {
    int slot;
    struct placement target;
};

struct winner {
    bool found;
    double cost;
    int chosen[MAX_MESH_DIMS];
};

struct search {
    struct walk walk;
    struct pricing *pricing;
    int inputs, mesh_ndim;
    struct estimate *estimates; /* by input */

    /* Announcing */
    bool may_fail;
    int awaited_count;
    struct awaited *awaited;
    dim_set announced_strided; /* the mesh dimensions on which a target has had a strided shard */

    /* Lower bounds: of the options chosen before a mesh dimension, and of any from it on. */
    double least_before[MAX_MESH_DIMS + 1], least_from[MAX_MESH_DIMS + 1];
    const outline *outlines[MAX_MESH_DIMS]; /* of the options chosen */

    /* Python's sum() compensates for rounding from 3.12 on, which can turn a near tie. */
    struct winner best, best_uncompensated;
    double uncompensated; /* of the last finite hopeful_cost() */
};

static bool is_over(double least, double ceiling)
{
    return isinf(least) || least * ROUNDING_MARGIN > ceiling;
}

/* The hopeful cost of the combination at hand, or infinity once it is sure to be over the ceiling.
 * Slow prices are asked for last, as the others often make them needless. */
static double hopeful_cost(struct search *s, double ceiling)
{
    double least = 0;
    for (int slot = 0; slot < s->inputs; slot++) {
        s->estimates[slot] = estimate_price(s->pricing, slot, s->walk.placements[slot]);
        least += s->estimates[slot].least;
        if (is_over(least, ceiling))
            return INFINITY;
    }

    struct cost_sum sum = {0};
    for (int slot = 0; slot < s->inputs; slot++) {
        struct estimate estimate = s->estimates[slot];
        double cost = estimate.exact ? estimate.least
                                     : hopeful_price(s->pricing, slot, s->walk.placements[slot]);
        least += cost - estimate.least;
        if (is_over(least, ceiling))
            return INFINITY;
        cost_sum_add(&sum, cost);
    }
    s->uncompensated = sum.sum;
    return cost_sum_total(sum);
}

static bool hope_holds(struct search *s)
{
    for (int slot = 0; slot < s->inputs && s->pricing->uses_shortest; slot++)
        if (isinf(price(s->pricing, slot, s->walk.placements[slot])))
            return false;
    return true;
}

static void keep(const struct search *s, struct winner *winner, double cost)
{
    winner->found = true;
    winner->cost = cost;
    memcpy(winner->chosen, s->walk.chosen, sizeof winner->chosen);
}

/* Announcing: see announce_target(). */

static bool announce(void *context)
{
    struct search *s = context;
    for (int slot = 0; slot < s->inputs; slot++) {
        announce_target(s->pricing, slot, s->walk.placements[slot]);
        for (int m = 0; m < s->mesh_ndim; m++)
            if (s->walk.placements[slot][m].kind == PLACE_STRIDED_SHARD)
                s->announced_strided |= DIM(m);
    }
    for (; s->awaited_count; s->awaited_count--) {
        const struct awaited *last = &s->awaited[s->awaited_count - 1];
        if (is_unheard_of(s->pricing, last->slot, last->target))
            return false;
    }
    return !s->may_fail;
}

static void await_lane(struct search *s, const struct lane *lane, int m)
{
    for (int i = 0; i < lane->count; i++) {
        const struct placement *row = option_row(s->walk.options, lane->steps[i].option);
        for (int slot = 0; slot < s->inputs; slot++) {
            s->may_fail |= may_have_no_path(s->pricing, slot, m, row[slot]);
            if (!is_unheard_of(s->pricing, slot, row[slot]))
                continue;
            budget_spend(s->walk.budget, sizeof *s->awaited);
            s->awaited =
                scope_grow(s->walk.rule->scope, s->awaited, s->awaited_count, sizeof *s->awaited);
            s->awaited[s->awaited_count++] = (struct awaited){slot, row[slot]};
        }
    }
}

static void announce_targets(struct search *s)
{
    struct lane lanes[MAX_MESH_DIMS];
    make_lanes(&s->walk, 0, lanes);
    for (int m = 0; m < s->mesh_ndim; m++)
        await_lane(s, &lanes[m], m);
    if (s->may_fail || s->awaited_count)
        walk_lanes(&s->walk, lanes, &(struct visitor){.visit = announce, .context = s});
}

/* Staying: the last combination that is free and moves no positional input. */

static bool keep_if_free(void *context)
{
    struct search *s = context;
    if (hopeful_cost(s, 0) == 0 && hope_holds(s))
        keep(s, &s->best, 0);
    return s->best.found;
}

static void find_staying(struct search *s)
{
    struct lane lanes[MAX_MESH_DIMS];
    make_lanes(&s->walk, s->walk.rule->call->positional_tensor_count, lanes);
    for (int m = 0; m < s->mesh_ndim; m++) {
        struct step *steps = lanes[m].steps;
        for (int i = 0, j = lanes[m].count - 1; i < j; i++, j--) {
            struct step step = steps[i];
            steps[i] = steps[j];
            steps[j] = step;
        }
    }
    walk_lanes(&s->walk, lanes, &(struct visitor){.visit = keep_if_free, .context = s});
}

/* The first cheapest, by branch and bound. */

/* Whether the options chosen up to this mesh dimension come after its own in DTensor's order. */
static bool comes_after(const struct search *s, const struct winner *winner, int depth)
{
    for (int m = 0; m <= depth; m++)
        if (s->walk.chosen[m] != winner->chosen[m])
            return s->walk.chosen[m] > winner->chosen[m];
    return false;
}

static bool loses(const struct search *s, const struct winner *winner, double cost, int depth)
{
    return winner->found &&
           (cost > winner->cost || (cost == winner->cost && comes_after(s, winner, depth)));
}

/* Most combinations beside strided shards end here, before they are put together. */
static double least_by_outlines(struct search *s)
{
    budget_spend(s->walk.budget, s->inputs);
    double least = 0;
    for (int slot = 0; slot < s->inputs; slot++) {
        outline whole = 0;
        for (int m = 0; m < s->mesh_ndim; m++)
            whole |= s->outlines[m][slot];
        least += outline_price(s->pricing, slot, whole);
    }
    return least;
}

static bool cannot_win(void *context, int depth, const struct step *step)
{
    struct search *s = context;
    s->least_before[depth + 1] = s->least_before[depth] + step->least_cost;
    double least = s->least_before[depth + 1] + s->least_from[depth + 1];
    if (loses(s, &s->best, least * ROUNDING_MARGIN, depth))
        return true;
    s->outlines[depth] = step->outlines;
    return step->outlines && depth == s->mesh_ndim - 1 &&
           loses(s, &s->best, least_by_outlines(s) * ROUNDING_MARGIN, depth);
}

static bool keep_if_best(void *context)
{
    struct search *s = context;
    double cost = hopeful_cost(s, s->best.found ? s->best.cost : INFINITY);
    double uncompensated = isinf(cost) ? cost : s->uncompensated;
    int last = s->mesh_ndim - 1;
    if (loses(s, &s->best, cost, last) && loses(s, &s->best_uncompensated, uncompensated, last))
        return false;
    if (!isinf(cost) && !hope_holds(s))
        cost = uncompensated = INFINITY;
    if (!loses(s, &s->best, cost, last))
        keep(s, &s->best, cost);
    if (!loses(s, &s->best_uncompensated, uncompensated, last))
        keep(s, &s->best_uncompensated, uncompensated);
    return false;
}

static const outline *outlines_of(struct search *s, const struct placement *row, int m)
{
    outline *outlines = NEW(s->walk.rule->scope, outline, s->inputs);
    for (int slot = 0; slot < s->inputs; slot++)
        outlines[slot] = outline_on(s->pricing, slot, m, row[slot]);
    return outlines;
}

/* Gives each step its lower bound, and puts the promising ones first. */
static void rank_lane(struct search *s, struct lane *lane, int m)
{
    budget_spend(s->walk.budget, lane->count * ((int64_t)s->inputs * BOUND_UNITS + lane->count));
    for (int i = 0; i < lane->count; i++) {
        struct step step = lane->steps[i];
        const struct placement *row = option_row(s->walk.options, step.option);
        for (int slot = 0; slot < s->inputs && !isinf(step.least_cost); slot++)
            step.least_cost += least_price(s->pricing, slot, m, row[slot]);
        if (s->pricing->uses_shortest)
            step.outlines = outlines_of(s, row, m);
        int at = i;
        for (; at > 0 && lane->steps[at - 1].least_cost > step.least_cost; at--)
            lane->steps[at] = lane->steps[at - 1];
        lane->steps[at] = step;
    }
}

static void find_cheapest(struct search *s)
{
    struct lane lanes[MAX_MESH_DIMS];
    make_lanes(&s->walk, 0, lanes);
    for (int m = s->mesh_ndim - 1; m >= 0; m--) {
        if (!lanes[m].count)
            return;
        /* A new strided shard's split factor changes a price only by when it was announced. */
        if (s->pricing->uses_shortest && !has_dim(s->announced_strided, m))
            drop_later_split_factors(&s->walk, &lanes[m], m);
        rank_lane(s, &lanes[m], m);
        s->least_from[m] = s->least_from[m + 1] + lanes[m].steps[0].least_cost;
    }
    walk_lanes(&s->walk, lanes, &(struct visitor){cannot_win, keep_if_best, s});
    decline_if(s->walk.rule,
               memcmp(s->best.chosen, s->best_uncompensated.chosen, sizeof s->best.chosen) != 0,
               "DTensor's choice depends on how the version of Python rounds a sum");
}

static _Noreturn void refuse_all(struct rule *r)
{
    if (is_in_place(r))
        refuse_sharding(r, "an in-place op cannot move its first argument, and DTensor has no way "
                           "to run it on that argument's placements");
    if (r->call->op->schema->flags & SCHEMA_OUT)
        refuse_sharding(r, "DTensor has no way to give the result the placements of out");
    refuse_sharding(r, "DTensor has no way to run it on this mesh");
}

struct placement *search_options(struct rule *r, const struct mesh *mesh,
                                 const struct options *options, enum tie_break tie_break,
                                 struct pricing *pricing)
{
    struct search s = {
        .pricing = pricing, .inputs = r->call->tensor_count, .mesh_ndim = mesh->ndim};
    walk_init(&s.walk, r, mesh, options, pricing->budget);
    s.estimates = NEW(r->scope, struct estimate, s.inputs);

    if (pricing->uses_shortest)
        announce_targets(&s);
    if (tie_break == PREFER_STAYING)
        find_staying(&s);
    if (!s.best.found)
        find_cheapest(&s);
    if (!s.best.found)
        refuse_all(r);

    struct placement *placements =
        NEW(r->scope, struct placement, (size_t)options->slot_count * mesh->ndim);
    for (int m = 0; m < mesh->ndim; m++) {
        const struct placement *row = option_row(options, s.best.chosen[m]);
        for (int slot = 0; slot < options->slot_count; slot++)
            placements[(size_t)slot * mesh->ndim + m] = row[slot];
    }
    return placements;
}
