/* Lets one other thread ask the loop for its counters. The loop shares none of them, so counting
 * needs no lock, and an answer proves that the loop is turning. */
#pragma once

#include "proto/buffer.h"

#include <uv.h>

enum { SNAPSHOT_PATIENCE_SECONDS = 2 };

struct snapshot_source {
    void (*write)(void *context, struct buffer *out); /* runs on the loop */
    void *context;
};

struct snapshots {
    uv_async_t call;
    struct snapshot_source source;
    uv_mutex_t lock; /* over all below */
    uv_cond_t changed;
    bool awaited, refusing;
    uint64_t deadline;
    struct buffer latest;
};

/* On the loop. Returns 0 or a libuv error. */
int snapshots_init(struct snapshots *snapshots, uv_loop_t *loop, struct snapshot_source source);

/* On the other thread. False if the loop has not answered in time. The caller frees `out`. */
bool snapshots_take(struct snapshots *snapshots, struct buffer *out);

/* On the loop: ends the other thread's wait, now and later, so that it can be joined. */
void snapshots_refuse(struct snapshots *snapshots);

/* On the loop, once that thread has ended. */
void snapshots_close(struct snapshots *snapshots);
