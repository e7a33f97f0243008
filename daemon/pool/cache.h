/* Workers' outcomes, within a bound on memory. The one unused for longest goes first. */
#pragma once

#include "daemon/pool/outcome.h"

#include <sys/queue.h>

struct cache {
    size_t limit, bytes;
    uint64_t entries, hits;
    void *tree;
    TAILQ_HEAD(, cache_entry) by_use;
};

void cache_init(struct cache *cache, size_t limit);
void cache_clear(struct cache *cache);

/* NULL if there is none. It lasts until the next cache_store(). */
const struct outcome *cache_find(struct cache *cache, const struct key *key);

/* Copies both, if there is memory. */
void cache_store(struct cache *cache, const struct key *key, const struct outcome *outcome);
