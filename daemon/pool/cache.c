#include "daemon/pool/cache.h"

#include <search.h>
#include <stdlib.h>

enum { TREE_NODE_BYTES = 32 };

struct cache_entry {
    struct key key;
    struct outcome outcome;
    size_t size;
    TAILQ_ENTRY(cache_entry) by_use;
    struct error errors[]; /* then the request's bytes, and the reply's */
};

void cache_init(struct cache *cache, size_t limit)
{
    *cache = (struct cache){.limit = limit};
    TAILQ_INIT(&cache->by_use);
}

static void shrink_to(struct cache *cache, size_t bytes)
{
    for (struct cache_entry *oldest = TAILQ_FIRST(&cache->by_use), *next;
         oldest && cache->bytes > bytes; oldest = next) {
        next = TAILQ_NEXT(oldest, by_use);
        tdelete(oldest, &cache->tree, key_compare);
        TAILQ_REMOVE(&cache->by_use, oldest, by_use);
        cache->bytes -= oldest->size;
        cache->entries--;
        free(oldest);
    }
}

void cache_clear(struct cache *cache)
{
    shrink_to(cache, 0);
}

const struct outcome *cache_find(struct cache *cache, const struct key *key)
{
    struct cache_entry **node = tfind(key, &cache->tree, key_compare);
    if (!node)
        return NULL;
    struct cache_entry *entry = *node;
    TAILQ_REMOVE(&cache->by_use, entry, by_use);
    TAILQ_INSERT_TAIL(&cache->by_use, entry, by_use);
    cache->hits++;
    return &entry->outcome;
}

static const void *copy_to(char **end, const void *bytes, size_t count)
{
    const char *start = *end;
    if (count)
        *end = mempcpy(*end, bytes, count);
    return start;
}

void cache_store(struct cache *cache, const struct key *key, const struct outcome *outcome)
{
    size_t error_bytes = outcome->error_count * sizeof(struct error);
    size_t size =
        sizeof(struct cache_entry) + error_bytes + key->request.length + outcome->reply.length;
    /* One huge answer must not push out all the others. */
    struct cache_entry *entry = size <= cache->limit / 4 ? malloc(size) : NULL;
    if (!entry)
        return;
    *entry = (struct cache_entry){.key = *key, .outcome = *outcome, .size = size + TREE_NODE_BYTES};
    char *end = (char *)entry->errors;
    entry->outcome.errors = copy_to(&end, outcome->errors, error_bytes);
    entry->key.request.at = copy_to(&end, key->request.at, key->request.length);
    entry->outcome.reply.at = copy_to(&end, outcome->reply.at, outcome->reply.length);

    struct cache_entry **node = tsearch(entry, &cache->tree, key_compare);
    if (!node || *node != entry) {
        free(entry);
        return;
    }
    TAILQ_INSERT_TAIL(&cache->by_use, entry, by_use);
    cache->bytes += entry->size;
    cache->entries++;
    shrink_to(cache, cache->limit);
}
