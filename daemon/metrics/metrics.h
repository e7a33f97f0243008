/* The HTTP port for monitoring: /metrics and /healthz. */
#pragma once

#include "daemon/metrics/address.h"
#include "daemon/metrics/snapshot.h"

/* All zeros is off. It must last until the loop has ended. */
struct metrics {
    struct snapshots snapshots;
    struct http *http;
    int listening;
    char name[TCP_NAME_BYTES];
};

/* The source writes the result of `stats`. Logs the reason if it fails. */
bool metrics_start(struct metrics *metrics, uv_loop_t *loop, const struct tcp_address *address,
                   struct snapshot_source source);

/* Frees the port at once. Does nothing if it is off. */
void metrics_stop(struct metrics *metrics);
