/* Mirrors expand_to_full_mesh_op_strategy and is_tensor_shardable. */
#include "core/shard/combinations.h"

#include "core/meta/mesh_placements.h"
#include "core/shard/truth.h"

enum { NOT_OVERCUT = MAX_MESH_DIMS, SLOT_UNITS = 2, FILTER_UNITS = 20 };

void combination_init(struct combination *c, struct rule *r, const struct mesh *mesh,
                      const struct options *options, struct budget *budget)
{
    *c = (struct combination){.rule = r, .mesh = mesh, .options = options, .budget = budget};
    c->overcut_at = NEW(r->scope, uint8_t, r->call->tensor_count);
    c->placements = NEW(r->scope, struct placement *, options->slot_count);
    struct placement *all =
        NEW(r->scope, struct placement, (size_t)options->slot_count * mesh->ndim);
    for (int slot = 0; slot < options->slot_count; slot++)
        if (has_spec(r, slot))
            c->placements[slot] = all + (size_t)slot * mesh->ndim;
}

static bool only_true(const struct combination *c)
{
    return c->options->set == TRUE_OFFERS;
}

/* Whether the op's first argument, and its result, stay where that argument is. DTensor goes by the
 * name's last underscore, which __lshift__ has too, and does not ask in a decomposition. */
static bool is_in_place(const struct combination *c)
{
    const struct schema *schema = c->rule->call->op->schema;
    if (only_true(c))
        return schema->flags & SCHEMA_INPLACE;
    return schema->flags & DTENSOR_STRATEGY &&
           (schema->flags & SCHEMA_INPLACE || strstr(schema->name, "__."));
}

/* On shards of which some are empty. A tensor that is written has nowhere else to go. */
static bool may_stay_overcut(const struct combination *c)
{
    const struct rule *r = c->rule;
    return schema_has(r, DTENSOR_UNEVEN) ||
           (only_true(c) &&
            (r->sharding.takes_empty_shards || schema_has(r, SCHEMA_INPLACE | SCHEMA_OUT)));
}

/* Whether the shard's dimension is too short to give each of so many pieces an element. */
static bool is_overcut(const struct tensor *tensor, struct placement shard, int64_t pieces)
{
    if (shard.kind == PLACE_STRIDED_SHARD &&
        __builtin_mul_overflow(pieces, shard.split_factor, &pieces))
        return true;
    return shard.dim >= tensor->ndim || tensor->size[shard.dim] < pieces;
}

static bool keeps(const struct tensor *tensor, int m, struct placement placement)
{
    return equal_placement(tensor->spec.placements[m], placement);
}

/* What can be told from one mesh dimension alone. */
static bool suits(const struct combination *c, const struct placement *row, int m, int fixed_inputs,
                  bool in_place)
{
    const struct rule *r = c->rule;
    int inputs = r->call->tensor_count;
    for (int slot = 0; slot < inputs; slot++) {
        const struct tensor *input = r->call->tensors[slot];
        bool stays = keeps(input, m, row[slot]);
        if (!stays && (slot < fixed_inputs || (slot == 0 && in_place)))
            return false;
        if (is_shard(row[slot]) && is_overcut(input, row[slot], c->mesh->shape[m]) &&
            !(stays && may_stay_overcut(c)))
            return false;
    }
    if (in_place && r->output_count && has_spec(r, inputs) &&
        !keeps(r->call->tensors[0], m, row[inputs]))
        return false;
    for (int i = 0; i < r->output_count; i++) {
        const struct tensor *out = out_argument(r, i);
        if (out && !(has_spec(r, inputs + i) && keeps(out, m, row[inputs + i])))
            return false;
    }
    return true;
}

const char *option_fault(const struct rule *r, const struct options *options, int option, int m)
{
    const struct placement *row = option_row(options, option);
    if (mesh_of(r, r->call->tensors[0])->shape[m] == 1)
        return NULL;
    const char *fault = options->faults[option];
    for (int slot = 0; slot < r->call->tensor_count && !fault; slot++)
        fault = move_fault(r, r->call->tensors[slot], m, row[slot]);
    return fault;
}

void list_options(struct combination *c, int fixed_inputs, struct option_list *lists)
{
    const struct options *options = c->options;
    size_t most_options = (size_t)options->count * c->mesh->ndim;
    budget_spend(c->budget, (int64_t)most_options * options->slot_count);
    struct ranked_option *at = NEW(c->rule->scope, struct ranked_option, most_options);
    bool in_place = is_in_place(c);
    for (int m = 0; m < c->mesh->ndim; m++) {
        struct option_list list = {.at = at};
        for (int option = 0; option < options->count; option++)
            if (suits(c, option_row(options, option), m, fixed_inputs, in_place) &&
                !(only_true(c) && option_fault(c->rule, options, option, m)))
                list.at[list.count++].option = option;
        lists[m] = list;
        at += list.count;
    }
}

static bool has_filter(const struct rule *r)
{
    return r->sharding.filter && schema_has(r, DTENSOR_FILTERED);
}

static bool can_replace(const struct combination *c, const struct placement *row,
                        const struct placement *other, int m)
{
    const struct call *call = c->rule->call;
    int64_t devices = 1;
    for (int outer = 0; outer <= m; outer++)
        devices *= c->mesh->shape[outer];
    for (int slot = 0; slot < c->options->slot_count; slot++) {
        struct placement a = row[slot], b = other[slot];
        if (equal_placement(a, b))
            continue;
        if (a.kind != PLACE_STRIDED_SHARD || b.kind != PLACE_STRIDED_SHARD || a.dim != b.dim)
            return false;
        if (slot >= call->tensor_count)
            continue;
        const struct tensor *input = call->tensors[slot];
        if (keeps(input, m, a) || keeps(input, m, b) ||
            (a.split_factor > b.split_factor && is_overcut(input, a, devices)))
            return false;
    }
    return true;
}

void drop_later_split_factors(const struct combination *c, struct option_list *list, int m)
{
    if (has_filter(c->rule) ||
        (only_true(c) && (c->rule->sharding.need_count || c->rule->sharding.truth)))
        return;
    int kept = 0;
    for (int i = 0; i < list->count; i++) {
        budget_spend(c->budget, (int64_t)kept * SLOT_UNITS + c->options->slot_count);
        const struct placement *row = option_row(c->options, list->at[i].option);
        int earlier = 0;
        while (earlier < kept &&
               !can_replace(c, option_row(c->options, list->at[earlier].option), row, m))
            earlier++;
        if (earlier == kept)
            list->at[kept++] = list->at[i];
    }
    list->count = kept;
}

static bool mixes_partials(const struct placement *placements, int m)
{
    for (int outer = 0; outer < m; outer++)
        if (is_partial(placements[outer]) &&
            (placements[outer].kind != placements[m].kind ||
             !reductions_commute(placements[outer], placements[m])))
            return true;
    return false;
}

/* An input may have empty shards only if it does not move, and only for some ops. */
static bool can_be_cut(struct combination *c, int slot, int m)
{
    const struct tensor *input = c->rule->call->tensors[slot];
    const struct placement *placements = c->placements[slot];
    if (c->overcut_at[slot] >= m) { /* else an outer mesh dimension has overcut it */
        c->overcut_at[slot] = NOT_OVERCUT;
        if (!is_shard(placements[m]))
            return true;
        int64_t pieces = 1;
        for (int outer = 0; outer <= m; outer++)
            if (is_shard(placements[outer]) && placements[outer].dim == placements[m].dim)
                pieces *= c->mesh->shape[outer];
        if (!is_overcut(input, placements[m], pieces))
            return true;
        c->overcut_at[slot] = (uint8_t)m;
    }
    return may_stay_overcut(c) && equal_placements(input->spec.placements, placements, m + 1);
}

/* Puts the chosen option on a mesh dimension. Returns whether it goes with the outer ones. */
static bool put(struct combination *c, int m)
{
    const struct placement *row = option_row(c->options, c->chosen[m]);
    int slots = c->options->slot_count, inputs = c->rule->call->tensor_count;
    budget_spend(c->budget, (int64_t)slots * SLOT_UNITS);
    for (int slot = 0; slot < slots; slot++) {
        struct placement *placements = c->placements[slot];
        if (!placements)
            continue;
        placements[m] = row[slot];
        if (is_partial(row[slot]) && mixes_partials(placements, m))
            return false;
        if (slot < inputs && !can_be_cut(c, slot, m))
            return false;
    }
    return true;
}

static bool passes_filter(struct combination *c)
{
    struct rule *r = c->rule;
    const struct placement *const *placements = (const struct placement *const *)c->placements;
    if (only_true(c) || has_filter(r))
        budget_spend(c->budget, FILTER_UNITS);
    if (only_true(c) && mesh_fault(r, c->mesh, placements))
        return false;
    return !has_filter(r) || r->sharding.filter(r, c->mesh, placements);
}

bool visit_combinations(struct combination *c, const struct option_list *lists,
                        const struct visitor *visitor)
{
    int last = c->mesh->ndim - 1;
    for (int m = 0; m <= last; m++)
        if (!lists[m].count)
            return false;

    int next[MAX_MESH_DIMS] = {0};
    for (int m = 0; m >= 0;) {
        if (next[m] == lists[m].count) {
            next[m--] = 0;
            continue;
        }
        const struct ranked_option *ranked = &lists[m].at[next[m]++];
        budget_spend(c->budget, 1);
        c->chosen[m] = ranked->option;
        if ((visitor->skips && visitor->skips(visitor->context, m, ranked)) || !put(c, m))
            continue;
        if (m < last)
            m++;
        else if (passes_filter(c) && visitor->visit(visitor->context))
            return true;
    }
    return false;
}

void rank_options(struct combination *c, const struct input_costs *costs, struct option_list *list,
                  int m)
{
    int inputs = c->rule->call->tensor_count;
    for (int i = 0; i < list->count; i++) {
        struct ranked_option ranked = list->at[i];
        const struct placement *row = option_row(c->options, ranked.option);
        ranked.patterns = costs->uses_shortest ? NEW(c->rule->scope, move_pattern, inputs) : NULL;
        for (int slot = 0; slot < inputs; slot++) {
            ranked.least_cost += least_cost_on(costs, slot, m, row[slot]);
            if (ranked.patterns)
                ranked.patterns[slot] = pattern_on(costs, slot, m, row[slot]);
        }
        int at = i;
        for (; at > 0 && list->at[at - 1].least_cost > ranked.least_cost; at--)
            list->at[at] = list->at[at - 1];
        list->at[at] = ranked;
    }
}
