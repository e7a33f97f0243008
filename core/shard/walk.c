#include "core/shard/walk.h"

#include "core/shard/placements.h"

enum { NOT_OVERCUT = MAX_MESH_DIMS, SLOT_UNITS = 2, FILTER_UNITS = 20 };

void walk_init(struct walk *walk, struct rule *r, const struct mesh *mesh,
               const struct options *options, struct budget *budget)
{
    *walk = (struct walk){.rule = r, .mesh = mesh, .options = options, .budget = budget};
    walk->overcut_at = NEW(r->scope, uint8_t, r->call->tensor_count);
    walk->placements = NEW(r->scope, struct placement *, options->slot_count);
    struct placement *all =
        NEW(r->scope, struct placement, (size_t)options->slot_count * mesh->ndim);
    for (int slot = 0; slot < options->slot_count; slot++)
        if (has_spec(r, slot))
            walk->placements[slot] = all + (size_t)slot * mesh->ndim;
}

bool is_in_place(const struct rule *r)
{
    /* DTensor goes by the name's last underscore, which __lshift__ has too. It does not ask when
     * it shards through a decomposition. */
    const struct schema *schema = r->call->op->schema;
    return schema->flags & SCHEMA_INPLACE ||
           (schema->flags & DTENSOR_STRATEGY && strstr(schema->name, "__."));
}

static bool may_stay_overcut(const struct walk *walk)
{
    return walk->rule->call->op->schema->flags & DTENSOR_UNEVEN;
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
static bool suits(const struct walk *walk, const struct placement *row, int m, int fixed_inputs,
                  bool in_place)
{
    const struct rule *r = walk->rule;
    int inputs = r->call->tensor_count;
    for (int slot = 0; slot < inputs; slot++) {
        const struct tensor *input = r->call->tensors[slot];
        bool stays = keeps(input, m, row[slot]);
        if (!stays && (slot < fixed_inputs || (slot == 0 && in_place)))
            return false;
        if (is_shard(row[slot]) && is_overcut(input, row[slot], walk->mesh->shape[m]) &&
            !(stays && may_stay_overcut(walk)))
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

void make_lanes(struct walk *walk, int fixed_inputs, struct lane *lanes)
{
    const struct options *options = walk->options;
    size_t most_steps = (size_t)options->count * walk->mesh->ndim;
    budget_spend(walk->budget, (int64_t)most_steps * options->slot_count);
    struct step *steps = NEW(walk->rule->scope, struct step, most_steps);
    bool in_place = is_in_place(walk->rule);
    for (int m = 0; m < walk->mesh->ndim; m++) {
        struct lane lane = {.steps = steps};
        for (int option = 0; option < options->count; option++)
            if (suits(walk, option_row(options, option), m, fixed_inputs, in_place))
                lane.steps[lane.count++].option = option;
        lanes[m] = lane;
        steps += lane.count;
    }
}

static bool has_filter(const struct rule *r)
{
    return r->sharding.filter && r->call->op->schema->flags & DTENSOR_FILTERED;
}

static bool can_replace(const struct walk *walk, const struct placement *row,
                        const struct placement *other, int m)
{
    const struct call *call = walk->rule->call;
    int64_t devices = 1;
    for (int outer = 0; outer <= m; outer++)
        devices *= walk->mesh->shape[outer];
    for (int slot = 0; slot < walk->options->slot_count; slot++) {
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

void drop_later_split_factors(const struct walk *walk, struct lane *lane, int m)
{
    if (has_filter(walk->rule))
        return;
    int kept = 0;
    for (int i = 0; i < lane->count; i++) {
        budget_spend(walk->budget, (int64_t)kept * SLOT_UNITS + walk->options->slot_count);
        const struct placement *row = option_row(walk->options, lane->steps[i].option);
        int earlier = 0;
        while (earlier < kept &&
               !can_replace(walk, option_row(walk->options, lane->steps[earlier].option), row, m))
            earlier++;
        if (earlier == kept)
            lane->steps[kept++] = lane->steps[i];
    }
    lane->count = kept;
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
static bool can_be_cut(struct walk *walk, int slot, int m)
{
    const struct tensor *input = walk->rule->call->tensors[slot];
    const struct placement *placements = walk->placements[slot];
    if (walk->overcut_at[slot] >= m) { /* else an outer mesh dimension has overcut it */
        walk->overcut_at[slot] = NOT_OVERCUT;
        if (!is_shard(placements[m]))
            return true;
        int64_t pieces = 1;
        for (int outer = 0; outer <= m; outer++)
            if (is_shard(placements[outer]) && placements[outer].dim == placements[m].dim)
                pieces *= walk->mesh->shape[outer];
        if (!is_overcut(input, placements[m], pieces))
            return true;
        walk->overcut_at[slot] = (uint8_t)m;
    }
    return may_stay_overcut(walk) && equal_placements(input->spec.placements, placements, m + 1);
}

/* Puts the chosen option on a mesh dimension. Returns whether it goes with the outer ones. */
static bool put(struct walk *walk, int m)
{
    const struct placement *row = option_row(walk->options, walk->chosen[m]);
    int slots = walk->options->slot_count, inputs = walk->rule->call->tensor_count;
    budget_spend(walk->budget, (int64_t)slots * SLOT_UNITS);
    for (int slot = 0; slot < slots; slot++) {
        struct placement *placements = walk->placements[slot];
        if (!placements)
            continue;
        placements[m] = row[slot];
        if (is_partial(row[slot]) && mixes_partials(placements, m))
            return false;
        if (slot < inputs && !can_be_cut(walk, slot, m))
            return false;
    }
    return true;
}

static bool passes_filter(struct walk *walk)
{
    struct rule *r = walk->rule;
    if (!has_filter(r))
        return true;
    budget_spend(walk->budget, FILTER_UNITS);
    return r->sharding.filter(r, walk->mesh, (const struct placement *const *)walk->placements);
}

bool walk_lanes(struct walk *walk, const struct lane *lanes, const struct visitor *visitor)
{
    int last = walk->mesh->ndim - 1;
    for (int m = 0; m <= last; m++)
        if (!lanes[m].count)
            return false;

    int next[MAX_MESH_DIMS] = {0};
    for (int m = 0; m >= 0;) {
        if (next[m] == lanes[m].count) {
            next[m--] = 0;
            continue;
        }
        const struct step *step = &lanes[m].steps[next[m]++];
        budget_spend(walk->budget, 1);
        walk->chosen[m] = step->option;
        if ((visitor->skips && visitor->skips(visitor->context, m, step)) || !put(walk, m))
            continue;
        if (m < last)
            m++;
        else if (passes_filter(walk) && visitor->visit(visitor->context))
            return true;
    }
    return false;
}
