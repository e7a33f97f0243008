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

void expand_options(struct rule *r, const struct shard_kinds *kinds, struct budget *budget,
                    struct options *options)
{
    int slots = r->call->tensor_count + r->output_count;
    int64_t most_rows =
        1 + (int64_t)r->sharding.candidate_count * (kinds->count ? kinds->count : 1);
    budget_spend(budget, most_rows * slots * CELL_UNITS);

    /* The first row is the all-replicated one, unless the rule has its own. */
    struct placement *table = NEW(r->scope, struct placement, most_rows * slots);
    int first = 0, end = 1;
    for (int i = 0; i < r->sharding.candidate_count; i++) {
        struct placement *row = table + (size_t)end * slots;
        unsigned in_row = fill_row(r, &r->sharding.candidates[i], row);
        if (in_row == 1U << PLACE_REPLICATE)
            first = 1;
        if (in_row & 1U << PLACE_SPLIT) {
            expand_splits(row, slots, kinds);
            end += kinds->count;
        } else {
            end++;
        }
    }
    *options = (struct options){end - first, slots, table + (size_t)first * slots};
}
