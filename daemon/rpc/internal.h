/* What the server and its connections know of each other. */
#pragma once

#include "daemon/rpc/linger.h"
#include "daemon/rpc/server.h"
#include "proto/polling/spin.h"

#include <sys/queue.h>

enum { READ_BYTES = 64 * 1024 };

struct rpc_connection {
    uv_pipe_t pipe;
    struct rpc_server *server;
    pid_t pid;
    LIST_ENTRY(rpc_connection) among_open;
    TAILQ_ENTRY(rpc_connection) among_waiting;

    struct frame_scanner scanner;
    struct buffer input; /* only what a turn has left over: an idle client holds no buffer */
    size_t input_used;
    size_t unsent_bytes, deferred_bytes;
    size_t awaited_bytes;   /* of the deferred call that its later ones wait for, or 0 */
    size_t charged;         /* the input, that call and the unsent answers, as last counted */
    uint64_t holding_since; /* the loop's time when it last held nothing, or made headway */

    bool reading, in_turn;
    bool wants_turn; /* its last turn ended early */
    bool waiting;    /* it is in the server's queue */
    bool garbled;    /* it sent junk, so the rest of its input is thrown away */
    bool ended;      /* it will send no more */
    bool closing, closed;
};

struct rpc_server {
    uv_loop_t *loop;
    struct rpc_handlers handlers;
    struct rpc_counters counters;
    size_t buffer_limit;
    size_t deferred_bytes;
    void (*on_turn)(struct rpc_connection *connection);
    void (*on_closed)(struct rpc_server *server); /* after one of its connections */

    uv_pipe_t listener;
    uv_idle_t turns;     /* active while any connection waits */
    uv_idle_t lingering; /* keeps the loop polling for a moment after an answer */
    struct spin spin;
    struct linger_policy linger;
    uv_timer_t grace;
    bool stopping;
    bool accept_owed; /* libuv holds a client for whom there was no memory */

    LIST_HEAD(, rpc_connection) open;
    TAILQ_HEAD(, rpc_connection) waiting;
    size_t waiting_count;

    /* One connection has its turn at a time, so these serve them all. */
    struct buffer answers;
    char received[READ_BYTES];
};

/* False if out of memory. */
bool connection_accept(struct rpc_server *server);

/* Serves what the last turn left over. */
void connection_resume(struct rpc_connection *connection);

/* Sends a deferred call's answer, which no longer counts. It may free a closed connection. */
void connection_answer(struct rpc_connection *connection, const struct buffer *answer);

bool connection_has_hung_up(const struct rpc_connection *connection);

/* Lets the client send no more. What it has sent is still answered. */
void connection_wind_down(struct rpc_connection *connection);

/* Its buffers stop counting at once. It stays valid until the current callback returns. */
void connection_close(struct rpc_connection *connection);

/* Puts a connection at the back of the queue for a turn, or takes it out. */
void server_set_waiting(struct rpc_server *server, struct rpc_connection *connection, bool waiting);

/* For a turn that began at this time and gave answers. Polls on while calls come in a burst. */
void server_linger(struct rpc_server *server, uint64_t turn_began);

struct rpc_connection *server_next_to_drop(struct rpc_server *server);
