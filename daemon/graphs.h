/* The `propagate_graph` calls in progress. They take turns on the computing threads. */
#pragma once

#include "daemon/fallback.h"
#include "daemon/stats.h"

/* All is borrowed. */
struct graphs {
    uv_loop_t *loop;
    const struct catalog *catalog;
    struct fallback *fallback;
    struct stats *stats;
};

/* Takes a call for which is_graph_call() holds. */
void graphs_answer(const struct graphs *graphs, const struct rpc_exchange *exchange);
