#include "core/base/map.h"

#include <stdint.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Only keys that were made to collide take so many probes. */
enum { FIRST_CAPACITY = 16, MOST_PROBES = 256 };

struct map_entry {
    uint64_t hash;
    void *record;
    size_t key_size;
    char key[];
};

static struct map_entry **slot_for(struct scope *scope, const struct map *map, uint64_t hash,
                                   const void *key, size_t key_size)
{
    for (size_t i = hash; i - hash < MOST_PROBES; i++) {
        struct map_entry **slot = &map->entries[i & (map->capacity - 1)];
        if (!*slot || ((*slot)->hash == hash && (*slot)->key_size == key_size &&
                       !memcmp((*slot)->key, key, key_size)))
            return slot;
    }
    scope_fail(scope, ERROR_LIMIT, "too many arguments have the same hash");
}

static void grow(struct scope *scope, struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 4 : FIRST_CAPACITY;
    map->entries = NEW(scope, struct map_entry *, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        struct map_entry *entry = old.entries[i];
        if (entry)
            *slot_for(scope, map, entry->hash, entry->key, entry->key_size) = entry;
    }
}

void *map_record(struct scope *scope, struct map *map, const void *key, size_t key_size,
                 size_t record_size)
{
    if (map->count * 2 >= map->capacity)
        grow(scope, map);
    uint64_t hash = XXH3_64bits(key, key_size);
    struct map_entry **slot = slot_for(scope, map, hash, key, key_size);
    if (!*slot) {
        struct map_entry *entry = scope_alloc(scope, 1, sizeof *entry + key_size);
        entry->hash = hash;
        entry->record = scope_alloc(scope, 1, record_size);
        entry->key_size = key_size;
        memcpy(entry->key, key, key_size);
        *slot = entry;
        map->count++;
    }
    return (*slot)->record;
}
