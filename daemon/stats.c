#include "daemon/stats.h"

#include "daemon/log_writer.h"
#include "daemon/pool/resident.h"
#include "daemon/worker/sandbox.h"
#include "proto/pack.h"

#include <sys/param.h>

static const char *const methods[COUNTED_METHODS] = {
    "propagate", "propagate_graph", "hello", "ops", "stats", "other",
};

void stats_count_request(struct stats *stats, struct text method)
{
    int at = text_find(method, methods, COUNTED_METHODS);
    stats->requests[at < 0 ? COUNTED_METHODS - 1 : at]++;
}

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

static void pack_list(struct buffer *out, const char *name, const uint64_t *numbers, int count)
{
    pack_string(out, name);
    pack_array(out, count);
    for (int i = 0; i < count; i++)
        pack_uint(out, numbers[i]);
}

static void pack_latency(struct buffer *out, const struct latency *latency)
{
    pack_section(out, "latency", 1 + RESULT_COUNT);
    pack_list(out, "bounds_microseconds", latency_bounds_microseconds, LATENCY_BOUNDS);
    for (int result = 0; result < RESULT_COUNT; result++) {
        pack_section(out, result == RESULT_ERROR ? "error" : tier_names[result], 2);
        pack_list(out, "counts", latency[result].counts, LATENCY_BOUNDS + 1);
        pack_count(out, "nanoseconds", latency[result].nanoseconds);
    }
}

static void pack_memory(struct buffer *out, const struct stats *stats,
                        const struct rpc_counters *rpc, const struct pool_status *pool)
{
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    uint64_t largest = 0;
    for (int i = 0; i < pool->worker_count; i++) {
        uint64_t bytes = resident_bytes(pool->workers[i]);
        largest = MAX(largest, bytes);
    }
    pack_section(out, "memory", 5);
    pack_count(out, "resident_bytes", resident);
    pack_count(out, "buffered_bytes", rpc->buffered);
    pack_count(out, "buffer_limit_bytes", stats->buffer_limit);
    pack_count(out, "worker_parent_bytes", pool->parent ? resident_bytes(pool->parent) : 0);
    pack_count(out, "largest_worker_bytes", largest);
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
    pack_section(out, "cache", 4);
    pack_count(out, "entries", cache->entries);
    pack_count(out, "bytes", cache->bytes);
    pack_count(out, "limit_bytes", cache->limit);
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
    pack_map(out, 13);

    pack_section(out, "requests", COUNTED_METHODS);
    for (int i = 0; i < COUNTED_METHODS; i++)
        pack_count(out, methods[i], stats->requests[i]);

    pack_section(out, "answers", TIER_COUNT);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        pack_count(out, tier_names[tier], stats->answers[tier]);

    pack_section(out, "corrections", DEPARTURE_COUNT - 1);
    for (enum departure kind = SAME_AS_DTENSOR + 1; kind < DEPARTURE_COUNT; kind++)
        pack_count(out, departure_name(kind), stats->corrections[kind]);

    pack_error_counts(out, stats->errors);
    pack_latency(out, stats->latency);

    pack_section(out, "graphs", 3);
    pack_count(out, "answered", stats->graphs.answered);
    pack_count(out, "nodes", stats->graphs.nodes);
    pack_count(out, "running", stats->graphs.running);

    pack_section(out, "connections", 3);
    pack_count(out, "open", rpc->open);
    pack_count(out, "accepted", rpc->accepted);
    pack_count(out, "dropped", rpc->dropped);

    struct pool_status status;
    pool_status(pool, &status);
    pack_memory(out, stats, rpc, &status);
    pack_workers(out, &status);
    pack_cache(out, status.cache);
    pack_fallbacks(out, status.usage);

    pack_count(out, "dropped_log_lines", log_dropped_lines());
    pack_count(out, "uptime_seconds", (uv_hrtime() - stats->started) / 1000000000);
}
