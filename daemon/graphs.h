/* The `propagate_graph` calls in progress. They take turns, and after each the loop serves others.
 */
#pragma once

#include "daemon/fallback.h"
#include "daemon/stats.h"

struct graphs {
    uv_idle_t turns; /* active while any graph is ready */
    TAILQ_HEAD(, graph_job) ready;
    const struct catalog *catalog;
    struct fallback *fallback;
    struct stats *stats;
};

/* All that it is given is borrowed. */
void graphs_init(struct graphs *graphs, uv_loop_t *loop, const struct catalog *catalog,
                 struct fallback *fallback, struct stats *stats);

/* Takes a call for which is_graph_call() holds. */
void graphs_answer(struct graphs *graphs, const struct rpc_exchange *exchange);

/* Once no client is left, and the pool has been stopped. */
void graphs_stop(struct graphs *graphs);
