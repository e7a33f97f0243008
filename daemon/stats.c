#include "daemon/stats.h"

#include "daemon/worker/sandbox.h"
#include "proto/pack.h"

static void pack_count(struct buffer *out, const char *name, uint64_t count)
{
    pack_string(out, name);
    pack_uint(out, count);
}

static void pack_text_or_nil(struct buffer *out, const char *name, const char *text)
{
    pack_string(out, name);
    if (text)
        pack_text(out, TEXT(text));
    else
        pack_nil(out);
}

static void pack_section(struct buffer *out, const char *name, size_t entries)
{
    pack_string(out, name);
    pack_map(out, entries);
}

/* Only the codes that have occurred. */
static void pack_error_counts(struct buffer *out, const uint64_t *errors)
{
    size_t seen = 0;
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        seen += errors[code] > 0;
    pack_section(out, "errors", seen);
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        if (errors[code])
            pack_count(out, error_code_name(code), errors[code]);
}

/* Nil until a worker has answered. */
static void pack_sandbox(struct buffer *out, const struct pool_status *pool)
{
    pack_string(out, "sandbox");
    if (!pool->layers_known) {
        pack_nil(out);
        return;
    }
    pack_map(out, SANDBOX_LAYER_COUNT);
    for (enum sandbox_layer layer = 0; layer < SANDBOX_LAYER_COUNT; layer++) {
        pack_string(out, sandbox_layer_name(layer));
        pack_bool(out, pool->layers >> layer & 1);
    }
}

static void pack_workers(struct buffer *out, const struct pool_status *pool)
{
    pack_section(out, "workers", 15);
    pack_count(out, "limit", pool->settings->workers);
    pack_count(out, "memory_cap_bytes", pool->settings->worker_memory);
    pack_string(out, "capped_by");
    pack_string(out, pool->settings->gpu == NO_GPU ? "address_space" : "watchdog");
    pack_sandbox(out, pool);

    pack_text_or_nil(out, "torch", pool->torch_version);
    pack_text_or_nil(out, "problem", pool->problem);
    pack_string(out, "parent_pid");
    if (pool->parent)
        pack_int(out, pool->parent);
    else
        pack_nil(out);
    pack_string(out, "pids");
    pack_array(out, pool->worker_count);
    for (int i = 0; i < pool->worker_count; i++)
        pack_int(out, pool->workers[i]);

    pack_count(out, "queued", pool->counters.queued);
    pack_count(out, "running", pool->counters.running);
    pack_count(out, "runs", pool->counters.runs);
    pack_count(out, "joined", pool->counters.joined);
    pack_count(out, "started", pool->counters.started);
    pack_count(out, "crashed", pool->counters.crashed);
    pack_count(out, "timed_out", pool->counters.timed_out);
}

static void pack_cache(struct buffer *out, const struct cache *cache)
{
    pack_section(out, "cache", 3);
    pack_count(out, "entries", cache->entries);
    pack_count(out, "bytes", cache->bytes);
    pack_count(out, "hits", cache->hits);
}

static void pack_fallbacks(struct buffer *out, const struct usage *usage)
{
    pack_section(out, "fallbacks", usage->count);
    for (int i = 0; i < usage->count; i++) {
        const struct op_usage *op = usage->ops[i];
        pack_text(out, TEXT(op->op));
        pack_map(out, 5);
        pack_count(out, "fake", op->answers[TIER_FAKE]);
        pack_count(out, "eager", op->answers[TIER_EAGER]);
        pack_count(out, "errors", op->errors);
        pack_count(out, "runs", op->runs);
        pack_count(out, "run_microseconds", op->run_nanoseconds / 1000);
    }
}

void stats_encode(struct buffer *out, const struct stats *stats, const struct rpc_counters *rpc,
                  const struct pool *pool)
{
    pack_map(out, 8);

    pack_section(out, "answers", TIER_COUNT);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        pack_count(out, tier_names[tier], stats->answers[tier]);

    pack_error_counts(out, stats->errors);

    pack_section(out, "connections", 3);
    pack_count(out, "open", rpc->open);
    pack_count(out, "accepted", rpc->accepted);
    pack_count(out, "dropped", rpc->dropped);

    size_t resident = 0;
    uv_resident_set_memory(&resident);
    pack_section(out, "memory", 2);
    pack_count(out, "resident_bytes", resident);
    pack_count(out, "buffered_bytes", rpc->buffered);

    struct pool_status status;
    pool_status(pool, &status);
    pack_workers(out, &status);
    pack_cache(out, status.cache);
    pack_fallbacks(out, status.usage);

    pack_count(out, "uptime_seconds", (uv_hrtime() - stats->started) / 1000000000);
}
