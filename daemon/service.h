/* The daemon's methods. */
#pragma once

#include "daemon/stats.h"
#include "proto/responder.h"

struct service {
    struct catalog *catalog;
    struct responder responder;
    struct stats stats;
    const struct rpc_counters *rpc; /* the owner sets it before the first call */
};

/* False if out of memory. */
bool service_init(struct service *service);
void service_destroy(struct service *service);

void service_answer(struct service *service, const struct rpc_exchange *exchange);

void service_refuse(struct service *service, const struct rpc_exchange *exchange,
                    const struct frame_scanner *scanner);
