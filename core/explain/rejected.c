#include "core/explain/rejected.h"

#include "core/meta/mesh_placements.h"
#include "core/shard/combinations.h"

#include <math.h>

enum { REJECTED_BUDGET = SEARCH_BUDGET / 4 };

struct ranking {
    struct rule *rule;
    const struct spec *chosen;
    struct rejections *kept;
    struct budget budget;
    struct combination combination;
    struct input_costs costs;

    /* Lower bounds: of the options taken before a mesh dimension, and of any from it on. */
    double least_before[MAX_MESH_DIMS + 1], least_from[MAX_MESH_DIMS + 1];
};

static double cost_to_beat(const struct rejections *kept)
{
    return kept->count < MOST_REJECTED ? INFINITY : kept->at[MOST_REJECTED - 1].cost;
}

static bool is_beaten(void *context, int depth, const struct ranked_option *ranked)
{
    struct ranking *r = context;
    r->least_before[depth + 1] = r->least_before[depth] + ranked->least_cost;
    return r->least_before[depth + 1] + r->least_from[depth + 1] >= cost_to_beat(r->kept);
}

static bool is_at_hand(const struct ranking *r, int slot, const struct placement *placements)
{
    for (int m = 0; r->combination.placements[slot] && m < r->kept->mesh_ndim; m++)
        if (!same_placement(r->combination.placements[slot][m], placements[m]))
            return false;
    return true;
}

/* Different options can come to the same placements. */
static bool is_known(const struct ranking *r)
{
    for (int i = -1; i < r->kept->count; i++) {
        int slot = 0;
        while (slot < r->kept->slot_count &&
               is_at_hand(r, slot,
                          i < 0 ? r->chosen[slot].placements : r->kept->at[i].placements[slot]))
            slot++;
        if (slot == r->kept->slot_count)
            return true;
    }
    return false;
}

static struct rejection copy_at_hand(const struct ranking *r, double cost)
{
    struct scope *scope = r->rule->scope;
    size_t bytes = r->kept->mesh_ndim * sizeof(struct placement);
    budget_spend(r->combination.budget, (int64_t)bytes * r->kept->slot_count);
    struct rejection copy = {cost, NEW(scope, const struct placement *, r->kept->slot_count)};
    for (int slot = 0; slot < r->kept->slot_count; slot++)
        if (r->combination.placements[slot])
            copy.placements[slot] =
                memcpy(scope_alloc(scope, 1, bytes), r->combination.placements[slot], bytes);
    return copy;
}

static bool consider(void *context)
{
    struct ranking *r = context;
    struct rejections *kept = r->kept;
    struct cost_sum sum = {0};
    for (int slot = 0; slot < kept->first_output && sum.sum < cost_to_beat(kept); slot++)
        cost_sum_add(&sum, redistribute_cost(&r->costs, slot, r->combination.placements[slot]));
    double cost = cost_sum_total(sum);
    if (!(cost < cost_to_beat(kept)) || is_known(r))
        return false;

    struct rejection rejection = copy_at_hand(r, cost);
    kept->count += kept->count < MOST_REJECTED;
    int at = kept->count - 1;
    for (; at > 0 && kept->at[at - 1].cost > cost; at--)
        kept->at[at] = kept->at[at - 1];
    kept->at[at] = rejection;
    return false;
}

static void rank(struct scope *scope, void *context)
{
    (void)scope;
    struct ranking *r = context;
    const struct call *call = r->rule->call;
    const struct mesh *mesh = mesh_of(r->rule, call->tensors[0]);
    struct options options;
    struct option_list lists[MAX_MESH_DIMS];
    input_costs_init(&r->costs, &r->budget, mesh, call);
    expand_options(r->rule, TRUE_OFFERS, find_shard_kinds(r->rule, mesh->ndim, &r->budget),
                   &r->budget, &options);
    combination_init(&r->combination, r->rule, mesh, &options, &r->budget);
    list_options(&r->combination, 0, lists);

    for (int m = mesh->ndim - 1; m >= 0; m--) {
        rank_options(&r->combination, &r->costs, &lists[m], m);
        if (!lists[m].count)
            return;
        r->least_from[m] = r->least_from[m + 1] + lists[m].at[0].least_cost;
    }
    visit_combinations(&r->combination, lists, &(struct visitor){is_beaten, consider, r});
}

const struct rejections *list_rejected(struct rule *r, const struct choice *choice)
{
    const struct call *call = r->call;
    struct rejections *kept = NEW(r->scope, struct rejections, 1);
    kept->mesh_ndim = mesh_of(r, call->tensors[0])->ndim;
    kept->input_count = call->positional_tensor_count;
    kept->first_output = call->tensor_count;
    kept->slot_count = call->tensor_count + r->output_count;
    if (choice->untrue)
        kept->dtensors.placements = placements_by_slot(r, choice->untrue);
    struct ranking ranking = {r, choice->inputs, kept, .budget = {r->scope, REJECTED_BUDGET}};
    kept->complete = r->sharding.decided || scope_try(r->scope, rank, &ranking);
    bool out_of_memory = r->scope->error.code == ERROR_LIMIT && ranking.budget.left >= 0;
    if (!kept->complete && out_of_memory)
        scope_refail(r->scope, "%s", "");
    return kept;
}
