#include "core/shard/table.h"

enum { FIRST_CAPACITY = 128, GROWTH = 4, ARRAY_WORTH = 128, SLOT_UNITS = 6, PROBE_UNITS = 1 };

uint32_t *table_probe(struct table *table, uint64_t key)
{
    budget_spend(table->budget, PROBE_UNITS);
    size_t i = key * 0x9e3779b97f4a7c15U >> (64 - __builtin_ctzll(table->capacity));
    while (table->keys[i] && table->keys[i] != key + 1)
        i = (i + 1) & (table->capacity - 1);
    table->room -= !table->keys[i];
    table->keys[i] = key + 1;
    return &table->values[i];
}

void table_grow(struct table *table, size_t more)
{
    struct table old = *table;
    table->capacity = old.capacity ? GROWTH * old.capacity : FIRST_CAPACITY;
    while (table->capacity < old.capacity + 2 * more)
        table->capacity *= GROWTH;

    struct scope *scope = table->budget->scope;
    if (table->key_count <= ARRAY_WORTH * table->capacity / GROWTH) {
        budget_spend(table->budget, (int64_t)table->key_count);
        table->values = NEW(scope, uint32_t, table->key_count);
        table->keys = NULL;
        table->room = SIZE_MAX;
    } else {
        budget_spend(table->budget, (int64_t)table->capacity * SLOT_UNITS);
        table->values = NEW(scope, uint32_t, table->capacity);
        table->keys = NEW(scope, uint64_t, table->capacity);
        table->room = table->capacity / 2;
    }
    for (size_t i = 0; i < old.capacity; i++)
        if (old.keys[i])
            *table_value(table, old.keys[i] - 1) = old.values[i];
}
