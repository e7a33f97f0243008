#include "daemon/stats.h"

#include "proto/pack.h"

static void pack_count(struct buffer *out, const char *name, uint64_t count)
{
    pack_string(out, name);
    pack_uint(out, count);
}

static void pack_section(struct buffer *out, const char *name, size_t entries)
{
    pack_string(out, name);
    pack_map(out, entries);
}

/* Only the codes that have occurred. */
static void pack_errors(struct buffer *out, const uint64_t *errors)
{
    size_t seen = 0;
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        seen += errors[code] > 0;
    pack_section(out, "errors", seen);
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        if (errors[code])
            pack_count(out, error_code_name(code), errors[code]);
}

void stats_encode(struct buffer *out, const struct stats *stats, const struct rpc_counters *rpc)
{
    pack_map(out, 5);

    pack_section(out, "answers", TIER_COUNT);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        pack_count(out, tier_names[tier], stats->answers[tier]);

    pack_errors(out, stats->errors);

    pack_section(out, "connections", 3);
    pack_count(out, "open", rpc->open);
    pack_count(out, "accepted", rpc->accepted);
    pack_count(out, "dropped", rpc->dropped);

    size_t resident = 0;
    uv_resident_set_memory(&resident);
    pack_section(out, "memory", 2);
    pack_count(out, "resident_bytes", resident);
    pack_count(out, "buffered_bytes", rpc->buffered);

    pack_count(out, "uptime_seconds", (uv_hrtime() - stats->started) / 1000000000);
}
