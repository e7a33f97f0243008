/* Gets answers from sandboxed Python workers, without ever blocking the loop. */
#pragma once

#include "daemon/pool/cache.h"
#include "daemon/pool/settings.h"
#include "daemon/pool/usage.h"

#include <uv.h>

struct pool;

/* Who waits for an answer. */
struct asker {
    const void *client; /* any address that tells clients apart, so that they take turns */
    pid_t pid;          /* for the log */

    /* Whether nobody waits any more, so that the work can be skipped. */
    bool (*has_left)(const void *call);
    const void *call;
};

/* One request. The ticket, and the bytes that it points to, must last until `done`. */
struct ticket {
    struct key key;
    struct text op;
    struct asker asker;
    uint64_t input_bytes; /* for the log, if the worker does not live to tell */

    /* Called exactly once; before pool_submit() returns if no worker is needed. It may submit. The
     * outcome lasts for the call. Returns whether the outcome counts as an answer to a client. */
    bool (*done)(struct ticket *ticket, const struct outcome *outcome);

    STAILQ_ENTRY(ticket) among_equal;
};

/* NULL if out of memory. Starts no process. The settings are borrowed. */
struct pool *pool_create(uv_loop_t *loop, const struct pool_settings *settings);

void pool_submit(struct pool *pool, struct ticket *ticket);

/* Answers `busy` to every ticket, now and later, and ends the processes. May be called again. */
void pool_stop(struct pool *pool);

/* Once it has been stopped and the loop has ended. */
void pool_destroy(struct pool *pool);

struct pool_counters {
    uint64_t runs, joined;                /* requests sent to a worker; that shared another's run */
    uint64_t started, crashed, timed_out; /* workers */
    int queued, running;                  /* distinct requests, now */
};

struct pool_status {
    struct pool_counters counters;
    const struct pool_settings *settings;
    const struct cache *cache;
    const struct usage *usage;
    const char *problem;       /* why workers could not start when last tried, or NULL */
    const char *torch_version; /* NULL until it has been loaded */
    bool layers_known;         /* a worker has reported its sandbox */
    unsigned layers;           /* bits by enum sandbox_layer */
    pid_t parent;              /* 0 if there is none */
    int worker_count;
    pid_t workers[MAX_WORKERS];
};

void pool_status(const struct pool *pool, struct pool_status *status);

/* Whether any ticket is waiting. */
bool pool_has_work(const struct pool *pool);
