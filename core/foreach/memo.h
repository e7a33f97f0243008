/* Remembers one answer for each distinct element of a list op. */
#pragma once

#include "core/base/map.h"
#include "core/meta/request.h"

struct memo {
    struct scope *scope;
    const struct setting *setting;
    struct map answers;
    char *key; /* under construction */
    size_t key_length;
};

/* For keys of at most `parts` values. */
void memo_init(struct memo *memo, struct scope *scope, const struct setting *setting, int parts);

/* Takes a number, nil, or a tensor, whose id, storage and offset are left out. */
void memo_add_to_key(struct memo *memo, const struct value *value);

/* Ends the key, and returns the place of its answer, which is NULL for a new key. */
const void **memo_find(struct memo *memo);
