#include "daemon/metrics/exposition.h"

#include "core/meta/schema.h"
#include "daemon/latency.h"
#include "daemon/pool/objects.h"
#include "daemon/pool/usage.h"
#include "proto/text/printable.h"

#include <inttypes.h>

struct metric {
    const char *name, *type;
    void (*write)(struct evbuffer *out, const struct metric *metric, const msgpack_object *section);
    const char *section, *key; /* where `stats` has it; a NULL section is the whole */
    const char *help;
};

static const msgpack_object_kv *next_pair(const msgpack_object *map, const msgpack_object_kv *last)
{
    size_t index = last ? last - map->via.map.ptr + 1 : 0;
    bool exists = map->type == MSGPACK_OBJECT_MAP && index < map->via.map.size;
    return exists ? &map->via.map.ptr[index] : NULL;
}

#define FOR_EACH_PAIR(pair, map) \
    for (const msgpack_object_kv *(pair) = NULL; ((pair) = next_pair(map, pair));)

static const msgpack_object *field(const msgpack_object *map, const char *key)
{
    static const msgpack_object nil;
    FOR_EACH_PAIR (pair, map)
        if (has_key(pair, key))
            return &pair->val;
    return &nil;
}

/* A list counts its entries, and a text is 1. */
static uint64_t number(const msgpack_object *value)
{
    switch (value->type) {
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return value->via.u64;
    case MSGPACK_OBJECT_BOOLEAN:
        return value->via.boolean;
    case MSGPACK_OBJECT_ARRAY:
        return value->via.array.size;
    default:
        return value->type == MSGPACK_OBJECT_STR;
    }
}

/* Writes a sample up to the end of its first label. */
static void begin(struct evbuffer *out, const struct metric *metric, const char *suffix,
                  const char *label, struct text value)
{
    char quoted[PRINTABLE_BYTES(MAX_COUNTED_NAME)];
    if (value.length > MAX_COUNTED_NAME)
        value.length = MAX_COUNTED_NAME;
    evbuffer_add_printf(out, "shardprop_%s%s{%s=\"%s\"", metric->name, suffix, label,
                        printable_in_quotes(quoted, value));
}

static void end(struct evbuffer *out, uint64_t value)
{
    evbuffer_add_printf(out, "} %" PRIu64 "\n", value);
}

static void end_in_seconds(struct evbuffer *out, uint64_t amount, double per_second)
{
    evbuffer_add_printf(out, "} %.9f\n", (double)amount / per_second);
}

static void single(struct evbuffer *out, const struct metric *metric, const msgpack_object *section)
{
    evbuffer_add_printf(out, "shardprop_%s %" PRIu64 "\n", metric->name,
                        number(field(section, metric->key)));
}

/* A sample for each entry of the section. The metric's key names the label. */
static void each(struct evbuffer *out, const struct metric *metric, const msgpack_object *section)
{
    FOR_EACH_PAIR (pair, section) {
        begin(out, metric, "", metric->key, text_of(&pair->key));
        end(out, number(&pair->val));
    }
}

static void layers(struct evbuffer *out, const struct metric *metric, const msgpack_object *workers)
{
    each(out, metric, field(workers, "sandbox"));
}

/* Also the codes that have not occurred, or a rate would miss the first error of each. */
static void errors(struct evbuffer *out, const struct metric *metric, const msgpack_object *counts)
{
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++) {
        begin(out, metric, "", "code", TEXT(error_code_name(code)));
        end(out, number(field(counts, error_code_name(code))));
    }
}

static void histogram(struct evbuffer *out, const struct metric *metric, struct text result,
                      const msgpack_object *latency)
{
    const msgpack_object *counts = field(latency, "counts")->via.array.ptr;
    uint64_t total = 0;
    for (int i = 0; i <= LATENCY_BOUNDS; i++) {
        begin(out, metric, "_bucket", "result", result);
        if (i < LATENCY_BOUNDS)
            evbuffer_add_printf(out, ",le=\"%g\"", (double)latency_bounds_microseconds[i] / 1e6);
        else
            evbuffer_add_printf(out, ",le=\"+Inf\"");
        total += number(&counts[i]);
        end(out, total);
    }
    begin(out, metric, "_sum", "result", result);
    end_in_seconds(out, number(field(latency, "nanoseconds")), 1e9);
    begin(out, metric, "_count", "result", result);
    end(out, total);
}

static void histograms(struct evbuffer *out, const struct metric *metric,
                       const msgpack_object *latency)
{
    FOR_EACH_PAIR (pair, latency)
        if (pair->val.type == MSGPACK_OBJECT_MAP)
            histogram(out, metric, text_of(&pair->key), &pair->val);
}

static void op_results(struct evbuffer *out, const struct metric *metric, const msgpack_object *ops)
{
    static const char *const keys[] = {"fake", "eager", "errors"};
    static const char *const results[] = {"fake", "eager", "error"};
    FOR_EACH_PAIR (op, ops)
        for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
            begin(out, metric, "", "op", text_of(&op->key));
            evbuffer_add_printf(out, ",result=\"%s\"", results[i]);
            end(out, number(field(&op->val, keys[i])));
        }
}

static void op_count(struct evbuffer *out, const struct metric *metric, const msgpack_object *ops)
{
    FOR_EACH_PAIR (op, ops) {
        begin(out, metric, "", "op", text_of(&op->key));
        end(out, number(field(&op->val, metric->key)));
    }
}

static void op_time(struct evbuffer *out, const struct metric *metric, const msgpack_object *ops)
{
    FOR_EACH_PAIR (op, ops) {
        begin(out, metric, "", "op", text_of(&op->key));
        end_in_seconds(out, number(field(&op->val, metric->key)), 1e6);
    }
}

static void versions(struct evbuffer *out, const struct metric *metric, const msgpack_object *stats)
{
    (void)stats;
    begin(out, metric, "", "version", TEXT(SHARDPROP_VERSION));
    evbuffer_add_printf(out, ",torch=\"%s\"", release_versions[NEWEST_RELEASE]);
    end(out, 1);
}

#define COUNTER(name) name "_total", "counter"
#define GAUGE(name) name, "gauge"

// clang-format off
static const struct metric metrics[] = {
    {COUNTER("requests"), each, "requests", "method", "Calls received."},
    {COUNTER("answers"), each, "answers", "tier", "Ops answered."},
    {COUNTER("corrections"), each, "corrections", "kind", "Answers that were not DTensor's."},
    {COUNTER("errors"), errors, "errors", NULL, "Errors sent."},
    {"request_duration_seconds", "histogram", histograms, "latency", NULL,
     "Time from taking up a propagate call to having its answer, by the tier that gave it."},

    {COUNTER("fallbacks"), op_results, "fallbacks", NULL,
     "Requests that needed a worker, also those that the cache answered."},
    {COUNTER("fallback_runs"), op_count, "fallbacks", "runs", "Runs in a worker."},
    {COUNTER("fallback_run_seconds"), op_time, "fallbacks", "run_microseconds",
     "Time that those runs took."},

    {COUNTER("cache_hits"), single, "cache", "hits", "Requests that the cache kept from a worker."},
    {GAUGE("cache_entries"), single, "cache", "entries", "Workers' answers in the cache."},
    {GAUGE("cache_bytes"), single, "cache", "bytes", "Size of the cache."},
    {GAUGE("cache_limit_bytes"), single, "cache", "limit_bytes", "The value of --cache-memory."},

    {GAUGE("workers"), single, "workers", "pids", "Worker processes."},
    {GAUGE("workers_limit"), single, "workers", "limit", "The value of --workers."},
    {GAUGE("workers_failing"), single, "workers", "problem",
     "1 if workers could not start when last tried."},
    {GAUGE("worker_requests_queued"), single, "workers", "queued",
     "Distinct requests that wait for a worker."},
    {GAUGE("worker_requests_running"), single, "workers", "running",
     "Distinct requests in a worker."},
    {COUNTER("worker_runs"), single, "workers", "runs", "Requests sent to a worker."},
    {COUNTER("worker_joins"), single, "workers", "joined", "Requests that shared another's run."},
    {COUNTER("worker_starts"), single, "workers", "started", "Workers started."},
    {COUNTER("worker_crashes"), single, "workers", "crashed", "Workers that crashed."},
    {COUNTER("worker_timeouts"), single, "workers", "timed_out", "Workers killed for being late."},
    {GAUGE("worker_sandbox"), layers, "workers", "layer", "1 if this layer confines the workers."},
    {GAUGE("worker_memory_cap_bytes"), single, "workers", "memory_cap_bytes",
     "The value of --worker-memory."},

    {GAUGE("resident_bytes"), single, "memory", "resident_bytes", "Resident memory of the daemon."},
    {GAUGE("worker_parent_bytes"), single, "memory", "worker_parent_bytes",
     "Memory, without mapped files, of the process that has loaded PyTorch."},
    {GAUGE("largest_worker_bytes"), single, "memory", "largest_worker_bytes",
     "The same for the largest worker, with the pages that it shares with that process."},
    {GAUGE("buffered_bytes"), single, "memory", "buffered_bytes",
     "Unfinished requests and unread answers."},
    {GAUGE("buffer_limit_bytes"), single, "memory", "buffer_limit_bytes",
     "The value of --buffer-memory."},

    {GAUGE("connections"), single, "connections", "open", "Clients on the socket."},
    {COUNTER("connections_accepted"), single, "connections", "accepted", "Clients accepted."},
    {COUNTER("connections_dropped"), single, "connections", "dropped",
     "Clients dropped for lack of buffer memory."},
    {COUNTER("log_lines_dropped"), single, NULL, "dropped_log_lines",
     "Lines of the log that were dropped, since standard error took no more."},
    {GAUGE("uptime_seconds"), single, NULL, "uptime_seconds", "Time since the daemon started."},
    {GAUGE("build_info"), versions, NULL, NULL, "The version, and the PyTorch that the rules match."},
};
// clang-format on

bool exposition_write(struct evbuffer *out, struct text stats)
{
    msgpack_unpacked all;
    msgpack_unpacked_init(&all);
    bool read = msgpack_unpack_next(&all, stats.at, stats.length, NULL) == MSGPACK_UNPACK_SUCCESS;
    for (size_t i = 0; read && i < sizeof metrics / sizeof *metrics; i++) {
        const struct metric *metric = &metrics[i];
        evbuffer_add_printf(out, "# HELP shardprop_%s %s\n# TYPE shardprop_%s %s\n", metric->name,
                            metric->help, metric->name, metric->type);
        metric->write(out, metric, metric->section ? field(&all.data, metric->section) : &all.data);
    }
    msgpack_unpacked_destroy(&all);
    return read;
}
