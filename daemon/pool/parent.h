/* The Python process that imports PyTorch once and forks the workers. It never sees a request.
 * It alone kills and reaps them, so no signal can reach a pid that has been reused. */
#pragma once

#include "daemon/pool/settings.h"

#include <stdbool.h>
#include <uv.h>

enum { REASON_BYTES = 400 };

struct parent;

struct parent_handlers {
    void *context;
    void (*ready)(void *context, const char *torch_version);
    void (*forked)(void *context, uint32_t worker, pid_t pid);
    void (*reaped)(void *context, uint32_t worker, const char *how);

    /* Its workers die with it. The parent must not be used from here on. */
    void (*ended)(void *context, const char *reason);
};

/* NULL, with the reason, if it cannot be started. */
struct parent *parent_start(uv_loop_t *loop, const struct pool_settings *settings,
                            const struct parent_handlers *handlers, char reason[REASON_BYTES]);

/* Asks for a worker with this number, which serves the given socket. */
void parent_fork(struct parent *parent, uint32_t worker, int socket);

/* Asks for a worker to be killed, unless it is dead, and reaped. */
void parent_reap(struct parent *parent, uint32_t worker);

/* `ended` follows, with this reason. */
void parent_kill(struct parent *parent, const char *reason);

pid_t parent_pid(const struct parent *parent);
