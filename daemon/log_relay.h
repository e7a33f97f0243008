/* Turns a child's standard error into lines of the log, so that they too are in its format. */
#pragma once

#include "daemon/log.h"

#include <uv.h>

struct log_relay {
    uv_poll_t poll;
    const char *speaker;
    int fd;
    size_t length;
    char line[LOG_MESSAGE_BYTES / 2];
};

/* Takes over `fd`, a pipe or socket. `poll.data` is left to the owner. */
void log_relay_start(struct log_relay *relay, uv_loop_t *loop, const char *speaker, int fd);

/* Logs what has been written and not yet read. `closed` gets the relay's `poll`. */
void log_relay_close(struct log_relay *relay, uv_close_cb closed);
