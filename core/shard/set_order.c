#include "core/shard/set_order.h"

enum { FIRST_SLOTS = 8, MOST_SLOTS = 128, LINEAR_PROBES = 9, PERTURB_SHIFT = 5, GROWTH = 4 };

struct set {
    size_t size;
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

static void insert(struct set *set, const struct placement *placement)
{
    uint64_t perturb = python_hash(placement), mask = set->size - 1;
    for (uint64_t start = perturb & mask;;) {
        uint64_t last = start + LINEAR_PROBES <= mask ? start + LINEAR_PROBES : start;
        for (uint64_t i = start; i <= last; i++) {
            if (!set->slots[i]) {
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
    struct set old = *set;
    *set = (struct set){.size = FIRST_SLOTS};
    while (set->size <= used * GROWTH)
        set->size *= 2;
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i])
            insert(set, old.slots[i]);
}

bool shards_in_set_order(struct placement *placements, int *count)
{
    struct placement inserted[MAX_SET_SIZE];
    struct set set = {.size = FIRST_SLOTS};
    bool has_partial = false, sure = true;
    for (int i = 0; i < *count; i++) {
        inserted[i] = placements[i];
        if (is_partial(inserted[i]))
            has_partial = true;
        else
            insert(&set, &inserted[i]);

        size_t used = (size_t)i + 1;
        bool full = used * 5 >= (set.size - 1) * 3;
        if (full)
            grow(&set, used);
        /* A partial may sit in any slot, and so displace a shard that is put in after it. */
        if (has_partial && (full || is_shard(inserted[i])))
            sure = false;
    }

    *count = 0;
    for (size_t i = 0; i < set.size; i++)
        if (set.slots[i] && is_shard(*set.slots[i]))
            placements[(*count)++] = *set.slots[i];
    return sure;
}
