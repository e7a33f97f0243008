/* The counters behind the `stats` method. */
#pragma once

#include "daemon/pool/pool.h"
#include "daemon/rpc/server.h"

struct stats {
    uint64_t started; /* by uv_hrtime() */
    uint64_t answers[TIER_COUNT];
    uint64_t errors[ERROR_CODE_COUNT];
};

/* Packs the method's result. */
void stats_encode(struct buffer *out, const struct stats *stats, const struct rpc_counters *rpc,
                  const struct pool *pool);
