/* A number for each key below a bound, 0 at first. It hashes its keys until so many are in use that
 * an array of them all is no waste. */
#pragma once

#include "core/shard/budget.h"

/* All zeros but the first two is empty. */
struct table {
    struct budget *budget;
    uint64_t key_count;
    struct table_slot *slots;
    uint32_t *values; /* by key, in place of the slots */
    size_t capacity, room;
};

/* Makes room for so many more keys. Values may move. */
void table_grow(struct table *table, size_t more);

static inline void table_reserve(struct table *table, size_t more)
{
    if (table->room < more)
        table_grow(table, more);
}

uint32_t *table_probe(struct table *table, uint64_t key);

static inline uint32_t *table_value(struct table *table, uint64_t key)
{
    return table->values ? &table->values[key] : table_probe(table, key);
}
