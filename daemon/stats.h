/* The counters behind the `stats` method. */
#pragma once

#include "daemon/latency.h"
#include "daemon/pool/pool.h"
#include "daemon/rpc/server.h"

/* The methods that are counted by name, and one for all others. */
enum { COUNTED_METHODS = 6 };

/* How a `propagate` call ended: with an `enum tier`, or this. */
enum { RESULT_ERROR = TIER_COUNT, RESULT_COUNT };

struct stats {
    uint64_t started; /* by uv_hrtime() */
    size_t buffer_limit;
    uint64_t requests[COUNTED_METHODS];
    uint64_t answers[TIER_COUNT];
    uint64_t corrections[DEPARTURE_COUNT]; /* of `propagate` calls */
    uint64_t errors[ERROR_CODE_COUNT];
    struct latency latency[RESULT_COUNT];
    struct {
        uint64_t answered, nodes, running; /* a node's reply counts in `answers` too */
    } graphs;
};

void stats_count_request(struct stats *stats, struct text method);

/* Packs the method's result. */
void stats_encode(struct buffer *out, const struct stats *stats, const struct rpc_counters *rpc,
                  const struct pool *pool);
