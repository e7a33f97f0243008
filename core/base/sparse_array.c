#include "core/base/sparse_array.h"

enum { FIRST_CAPACITY = 128, GROWTH = 4, KEYS_WORTH_A_SLOT = 16, LONGEST_ARRAY = 1 << 20 };
enum { KEYS_A_UNIT = 8 }; /* the caller pays for the keys in use, and so for the slots */

struct sparse_slot {
    uint64_t key __attribute__((packed)); /* plus one */
    uint32_t value;
};

uint32_t *sparse_probe(struct sparse_array *array, uint64_t key)
{
    size_t i = key * 0x9e3779b97f4a7c15U >> (64 - __builtin_ctzll(array->capacity));
    while (array->slots[i].key && array->slots[i].key != key + 1)
        i = (i + 1) & (array->capacity - 1);
    array->room -= !array->slots[i].key;
    array->slots[i].key = key + 1;
    return &array->slots[i].value;
}

void sparse_grow(struct sparse_array *array, size_t more)
{
    struct sparse_array old = *array;
    array->capacity = old.capacity ? GROWTH * old.capacity : FIRST_CAPACITY;
    while (array->capacity < old.capacity + 2 * more)
        array->capacity *= GROWTH;

    struct scope *scope = array->budget->scope;
    if (array->key_count <= KEYS_WORTH_A_SLOT * array->capacity &&
        array->key_count <= LONGEST_ARRAY) {
        budget_spend(array->budget, (int64_t)array->key_count / KEYS_A_UNIT);
        array->values = NEW(scope, uint32_t, array->key_count);
        array->room = SIZE_MAX;
    } else {
        array->slots = NEW(scope, struct sparse_slot, array->capacity);
        array->room = array->capacity / 8 * 5;
    }
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *sparse_at(array, old.slots[i].key - 1) = old.slots[i].value;
}
