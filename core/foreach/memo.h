/* Remembers one answer for each distinct element of a list op. */
#pragma once

#include "core/meta/request.h"

struct memo {
    struct scope *scope;
    const struct setting *setting;
    struct memo_entry *entries;
    /* Small, to stay in the processor's cache: under the mask an entry's number plus one, and above
     * it the rest of its hash. */
    uint32_t *slots, mask, count;
    char *key; /* under construction */
    size_t key_length;
    const void *unlisted;
};

/* For at most `count` keys, each of at most `parts` values. */
void memo_init(struct memo *memo, struct scope *scope, const struct setting *setting, int count,
               int parts);

/* Takes a number, nil, or a tensor, whose id, storage and offset are left out. */
void memo_add_to_key(struct memo *memo, const struct value *value);

/* Ends the key, and returns the place of its answer, which is NULL for a new key. */
const void **memo_find(struct memo *memo);
