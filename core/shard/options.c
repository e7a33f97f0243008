/* Mirrors _get_unique_placements and _fill_single_dim_strategy_placeholders. */
#include "core/shard/options.h"

#include "core/meta/mesh_placements.h"
#include "core/shard/set_order.h"

enum { CELL_UNITS = 4, INSERT_UNITS = 16 };

/* Overwrites the placements with their kinds, and returns how many there are. */
static int keep_kinds(struct placement *placements, int count)
{
    int kind_count = 0;
    for (int i = 0; i < count; i++) {
        struct placement kind = placements[i];
        kind.dim = 0;
        if (is_shard(kind))
            intern_placement(placements, &kind_count, kind);
    }
    return kind_count;
}

static void add_order(struct budget *budget, struct shard_kinds **orders,
                      const struct placement *kinds, int count)
{
    for (; *orders; orders = &(*orders)->next) {
        budget_spend(budget, count);
        if (equal_placements((*orders)->at, kinds, count))
            return;
    }
    *orders = NEW(budget->scope, struct shard_kinds, 1);
    (*orders)->count = count;
    (*orders)->at =
        memcpy(NEW(budget->scope, struct placement, count), kinds, count * sizeof *kinds);
}

const struct shard_kinds *find_shard_kinds(struct rule *r, int mesh_ndim, struct budget *budget)
{
    struct placement distinct[MAX_SET_SIZE], kinds[MAX_SET_SIZE];
    int count = 0;
    for (int i = 0; i < r->call->tensor_count; i++) {
        for (int m = 0; m < mesh_ndim; m++) {
            decline_if(r, count == MAX_SET_SIZE, "the inputs have %d or more different placements",
                       MAX_SET_SIZE);
            struct placement placement = r->call->tensors[i]->spec.placements[m];
            intern_placement(distinct, &count, placement);
        }
    }

    struct shard_kinds *orders = NULL;
    int kind_count = keep_kinds(memcpy(kinds, distinct, count * sizeof *kinds), count);
    if (kind_count <= 1) {
        add_order(budget, &orders, kinds, kind_count);
        return orders;
    }
    struct hash_outcome outcome;
    outcome.count = 0;
    do {
        budget_spend(budget, (int64_t)count * INSERT_UNITS);
        keep_kinds(kinds, shards_in_set_order(distinct, count, &outcome, kinds));
        add_order(budget, &orders, kinds, kind_count);
    } while (next_hash_outcome(&outcome));
    return orders;
}

/* Fills in a row that starts as replicated. Returns the set of the kinds of placement in it. */
static unsigned fill_row(struct rule *r, const struct candidate *candidate, struct placement *row)
{
    int inputs = r->call->tensor_count;
    for (int i = 0; i < candidate->cell_count; i++)
        if (has_spec(r, candidate->cells[i].slot))
            row[candidate->cells[i].slot] = candidate->cells[i].placement;
    for (int i = 0; i < r->output_count; i++) {
        const struct tensor *out = out_argument(r, i);
        if (out)
            row[out->slot] = row[inputs + i];
    }

    unsigned kinds = 0;
    for (int slot = 0; slot < inputs + r->output_count; slot++) {
        decline_if(r, row[slot].dim < 0, "a candidate shards a negative dimension");
        kinds |= 1U << row[slot].kind;
    }
    return kinds;
}

/* Turns a row into one for each kind of shard. */
static void expand_splits(struct placement *row, int slot_count, const struct shard_kinds *kinds)
{
    for (int k = kinds->count - 1; k >= 0; k--) {
        for (int slot = 0; slot < slot_count; slot++) {
            struct placement placement = row[slot];
            if (placement.kind == PLACE_SPLIT) {
                placement = kinds->at[k];
                placement.dim = row[slot].dim;
            }
            row[(size_t)k * slot_count + slot] = placement;
        }
    }
    if (!kinds->count)
        memset(row, 0, slot_count * sizeof *row);
}

static bool some_input_has(const struct rule *r, struct placement placement)
{
    for (int slot = 0; slot < r->call->tensor_count; slot++) {
        const struct tensor *input = r->call->tensors[slot];
        for (int m = 0; m < mesh_of(r, input)->ndim; m++)
            if (same_placement(input->spec.placements[m], placement))
                return true;
    }
    return false;
}

/* DTensor traces a decomposition only with the partials that the inputs have. */
static bool is_traced(const struct rule *r, const struct placement *row)
{
    for (int slot = 0; slot < r->call->tensor_count; slot++)
        if (is_partial(row[slot]) && !some_input_has(r, row[slot]))
            return false;
    return true;
}

static void swap_options(struct options *options, int a, int b)
{
    struct placement *first = options->table + (size_t)a * options->slot_count;
    struct placement *second = options->table + (size_t)b * options->slot_count;
    for (int slot = 0; slot < options->slot_count; slot++) {
        struct placement kept = first[slot];
        first[slot] = second[slot];
        second[slot] = kept;
    }
    const char *fault = options->faults[a];
    options->faults[a] = options->faults[b];
    options->faults[b] = fault;
}

void reverse_options(struct options *options)
{
    for (int a = 0, b = options->count - 1; a < b; a++, b--)
        swap_options(options, a, b);
}

/* The place in a Python set of plain shards and Replicate. The others' is not certain. */
static int set_position(struct placement placement)
{
    return placement.kind == PLACE_SHARD ? placement.dim : MAX_DIMS + placement.kind;
}

/* Mirrors DecompShardingStrategy._get_candidate_placements: a product of one set for each input. */
static void sort_as_traced(const struct rule *r, struct options *options)
{
    for (int i = 1; i < options->count; i++) {
        for (int at = i; at > 0; at--) {
            const struct placement *a = option_row(options, at - 1), *b = option_row(options, at);
            int lead = 0;
            for (int slot = 0; slot < r->call->tensor_count && !lead; slot++)
                lead = set_position(a[slot]) - set_position(b[slot]);
            if (lead <= 0)
                break;
            swap_options(options, at - 1, at);
        }
    }
}

void expand_options(struct rule *r, enum offer_set set, const struct shard_kinds *kinds,
                    struct budget *budget, struct options *options)
{
    int slots = r->call->tensor_count + r->output_count;
    int64_t most_rows =
        1 + (int64_t)r->sharding.candidate_count * (kinds->count ? kinds->count : 1);
    budget_spend(budget, most_rows * slots * CELL_UNITS);
    bool as_traced = set == DTENSORS_OFFERS && is_decomposed(r);

    /* The first row is the all-replicated one, unless the rule has its own. */
    struct placement *table = NEW(r->scope, struct placement, most_rows * slots);
    const char **faults = NEW(r->scope, const char *, most_rows);
    int first = 0, end = 1;
    for (int i = 0; i < r->sharding.candidate_count; i++) {
        const struct candidate *candidate = &r->sharding.candidates[i];
        if (candidate->is_added && set == DTENSORS_OFFERS)
            continue;
        struct placement *row = table + (size_t)end * slots;
        unsigned in_row = fill_row(r, candidate, row);
        if (as_traced && !is_traced(r, row)) {
            memset(row, 0, slots * sizeof *row);
            continue;
        }
        if (in_row == 1U << PLACE_REPLICATE && !candidate->fault)
            first = 1;
        bool splits = in_row & 1U << PLACE_SPLIT;
        if (splits)
            expand_splits(row, slots, kinds);
        for (int k = 0; k < (splits ? kinds->count : 1); k++)
            faults[end++] = candidate->fault;
    }
    *options =
        (struct options){set, end - first, slots, table + (size_t)first * slots, faults + first};
    if (as_traced) {
        budget_spend(budget, (int64_t)end * end * slots);
        sort_as_traced(r, options);
    }
}
