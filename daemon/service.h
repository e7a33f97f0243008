/* The daemon's methods. */
#pragma once

#include "daemon/graphs.h"

struct service {
    uv_loop_t *loop;
    struct catalog *catalog;
    struct responder responder;
    struct fallback fallback;
    struct graphs graphs;
    struct stats stats;
    LIST_HEAD(, long_call) long_calls;
    const struct rpc_counters *rpc; /* the owner sets it before the first call */
};

/* False if out of memory. The settings are borrowed. */
bool service_init(struct service *service, uv_loop_t *loop, const struct pool_settings *settings);

/* Once the fallback's pool has been stopped and the loop has ended. */
void service_destroy(struct service *service);

void service_answer(struct service *service, const struct rpc_exchange *exchange);

void service_refuse(struct service *service, const struct rpc_exchange *exchange,
                    const struct frame_scanner *scanner);
