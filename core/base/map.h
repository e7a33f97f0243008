/* A hash map from bytes to records, in a scope's memory. */
#pragma once

#include "core/base/scope.h"

/* All zeros is empty. */
struct map {
    size_t count, capacity;
    struct map_entry **entries;
};

/* Returns the key's record. A new one is `record_size` zero bytes. The key is copied. */
void *map_record(struct scope *scope, struct map *map, const void *key, size_t key_size,
                 size_t record_size) __attribute__((returns_nonnull));
