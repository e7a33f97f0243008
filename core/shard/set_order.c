/* Mirrors the set that _get_unique_placements returns. */
#include "core/shard/set_order.h"

#include <string.h>

enum { FIRST_SLOTS = 8, MOST_SLOTS = 128, LINEAR_PROBES = 9, PERTURB_SHIFT = 5, GROWTH = 4 };

struct set {
    size_t size;
    int loose_partials; /* those that are in the set, but in no slot that a shard has asked for */
    struct hash_outcome *outcome;
    const struct placement *slots[MOST_SLOTS];
};

static uint64_t pair_hash(uint64_t first, uint64_t second)
{
    const uint64_t prime1 = 11400714785074694791U, prime2 = 14029467366897019727U;
    const uint64_t prime5 = 2870177450012600261U, int_modulus = ((uint64_t)1 << 61) - 1;
    const uint64_t items[] = {first, second};
    uint64_t hash = prime5;
    for (int i = 0; i < 2; i++) {
        hash += items[i] % int_modulus * prime2;
        hash = (hash << 31 | hash >> 33) * prime1;
    }
    return hash + (2 ^ prime5 ^ 3527539);
}

static uint64_t python_hash(const struct placement *placement)
{
    if (placement->kind == PLACE_STRIDED_SHARD)
        return pair_hash(placement->dim, placement->split_factor);
    return placement->kind == PLACE_SHARD ? (uint64_t)placement->dim : (uint64_t)-2;
}

static bool next_answer(struct hash_outcome *outcome)
{
    if (outcome->asked == outcome->count)
        outcome->answers[outcome->count++] = false;
    return outcome->answers[outcome->asked++];
}

bool next_hash_outcome(struct hash_outcome *outcome)
{
    while (outcome->count && outcome->answers[outcome->count - 1])
        outcome->count--;
    if (outcome->count)
        outcome->answers[outcome->count - 1] = true;
    return outcome->count;
}

static bool is_free(struct set *set, uint64_t slot)
{
    static const struct placement some_partial = {.kind = PLACE_PARTIAL};
    if (!set->slots[slot] && set->loose_partials && next_answer(set->outcome)) {
        set->slots[slot] = &some_partial;
        set->loose_partials--;
    }
    return !set->slots[slot];
}

static void insert(struct set *set, const struct placement *placement)
{
    uint64_t perturb = python_hash(placement), mask = set->size - 1;
    for (uint64_t start = perturb & mask;;) {
        uint64_t last = start + LINEAR_PROBES <= mask ? start + LINEAR_PROBES : start;
        for (uint64_t i = start; i <= last; i++) {
            if (is_free(set, i)) {
                set->slots[i] = placement;
                return;
            }
        }
        perturb >>= PERTURB_SHIFT;
        start = (start * 5 + 1 + perturb) & mask;
    }
}

static void grow(struct set *set, size_t used)
{
    const struct placement *held[MAX_SET_SIZE];
    int count = 0;
    for (size_t i = 0; i < set->size; i++)
        if (set->slots[i] && !is_partial(*set->slots[i]))
            held[count++] = set->slots[i];

    while (set->size <= used * GROWTH)
        set->size *= 2;
    memset(set->slots, 0, set->size * sizeof(void *));
    set->loose_partials = (int)used - count;
    for (int i = 0; i < count; i++)
        insert(set, held[i]);
}

/* A request does not say whether two MaskP share their buffer, and so are one element. */
static bool may_be_a_repeat(const struct placement *inserted, int i)
{
    for (int earlier = 0; earlier < i && inserted[i].kind == PLACE_MASK_PARTIAL; earlier++)
        if (same_placement(inserted[earlier], inserted[i]))
            return true;
    return false;
}

int shards_in_set_order(const struct placement *inserted, int count, struct hash_outcome *outcome,
                        struct placement *shards)
{
    struct set set = {.size = FIRST_SLOTS, .outcome = outcome};
    if (outcome)
        outcome->asked = 0;
    size_t used = 0;
    for (int i = 0; i < count; i++) {
        if (may_be_a_repeat(inserted, i) && next_answer(outcome))
            continue;
        if (is_partial(inserted[i]))
            set.loose_partials++;
        else
            insert(&set, &inserted[i]);
        if (++used * 5 >= (set.size - 1) * 3)
            grow(&set, used);
    }

    int shard_count = 0;
    for (size_t i = 0; i < set.size; i++)
        if (set.slots[i] && is_shard(*set.slots[i]))
            shards[shard_count++] = *set.slots[i];
    return shard_count;
}
