/* A number for each key below a bound, 0 at first. It hashes its keys until so many are in use that
 * an array of them all is no waste. */
#pragma once

#include "core/base/budget.h"

/* All zeros but the first two is empty. */
struct sparse_array {
    struct budget *budget;
    uint64_t key_count;
    struct sparse_slot *slots;
    uint32_t *values; /* by key, in place of the slots */
    size_t capacity, room;
};

/* Makes room for so many more keys. Values may move. */
void sparse_grow(struct sparse_array *array, size_t more);

static inline void sparse_reserve(struct sparse_array *array, size_t more)
{
    if (array->room < more)
        sparse_grow(array, more);
}

uint32_t *sparse_probe(struct sparse_array *array, uint64_t key);

static inline uint32_t *sparse_at(struct sparse_array *array, uint64_t key)
{
    return array->values ? &array->values[key] : sparse_probe(array, key);
}
