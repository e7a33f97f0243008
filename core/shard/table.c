#include "core/shard/table.h"

enum { FIRST_CAPACITY = 128, GROWTH = 4, KEYS_WORTH_A_SLOT = 16, LONGEST_ARRAY = 1 << 20 };
enum { KEYS_A_UNIT = 8 }; /* the caller pays for the keys in use, and so for the slots */

struct table_slot {
    uint64_t key __attribute__((packed)); /* plus one */
    uint32_t value;
};

uint32_t *table_probe(struct table *table, uint64_t key)
{
    size_t i = key * 0x9e3779b97f4a7c15U >> (64 - __builtin_ctzll(table->capacity));
    while (table->slots[i].key && table->slots[i].key != key + 1)
        i = (i + 1) & (table->capacity - 1);
    table->room -= !table->slots[i].key;
    table->slots[i].key = key + 1;
    return &table->slots[i].value;
}

void table_grow(struct table *table, size_t more)
{
    struct table old = *table;
    table->capacity = old.capacity ? GROWTH * old.capacity : FIRST_CAPACITY;
    while (table->capacity < old.capacity + 2 * more)
        table->capacity *= GROWTH;

    struct scope *scope = table->budget->scope;
    if (table->key_count <= KEYS_WORTH_A_SLOT * table->capacity &&
        table->key_count <= LONGEST_ARRAY) {
        budget_spend(table->budget, (int64_t)table->key_count / KEYS_A_UNIT);
        table->values = NEW(scope, uint32_t, table->key_count);
        table->room = SIZE_MAX;
    } else {
        table->slots = NEW(scope, struct table_slot, table->capacity);
        table->room = table->capacity / 8 * 5;
    }
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *table_value(table, old.slots[i].key - 1) = old.slots[i].value;
}
