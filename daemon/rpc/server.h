/* Serves MessagePack-RPC on a libuv loop: connections, framing, fairness and back-pressure.
 * What a call means is up to the handlers. The process must ignore SIGPIPE. */
#pragma once

#include "core/base/text.h"
#include "proto/buffer.h"
#include "proto/frame.h"

#include <uv.h>

struct rpc_server;
struct rpc_connection;

/* One call, for the length of its handler. */
struct rpc_exchange {
    struct text frame;
    struct buffer *out; /* append the answer here, or defer it */
    pid_t pid;          /* the client's; 0 if it is in another pid namespace */
    struct rpc_connection *connection;
};

struct rpc_handlers {
    void *context;

    /* Gets a whole frame that is within the protocol's limits. */
    void (*call)(void *context, const struct rpc_exchange *exchange);

    /* Gets the start of one that is not, or that is junk. The scanner says why. */
    void (*refused)(void *context, const struct rpc_exchange *exchange,
                    const struct frame_scanner *scanner);

    /* A client has been dropped for lack of memory. */
    void (*dropped)(void *context, pid_t pid, size_t bytes_held);

    /* A client has taken the last file descriptor, so the next ones will be turned away. */
    void (*full)(void *context);

    /* The last connection has closed after rpc_server_stop(). */
    void (*stopped)(void *context);
};

struct rpc_counters {
    uint64_t open, accepted, dropped; /* connections */
    size_t buffered;                  /* bytes, over all connections */
};

/* NULL if out of memory. The counters' `buffered` is back within `buffer_limit` after each turn. */
struct rpc_server *rpc_server_create(uv_loop_t *loop, const struct rpc_handlers *handlers,
                                     size_t buffer_limit);

/* Takes over a listening Unix socket. Returns 0 or a libuv error. */
int rpc_server_listen(struct rpc_server *server, int fd);

/* Takes no new clients or calls, and answers what has been sent. A client that is not done after
 * the grace period is cut off. May be called again, with a shorter period. */
void rpc_server_stop(struct rpc_server *server, uint64_t grace_ms);

/* Once it has stopped, the loop has ended and every deferred call is finished. */
void rpc_server_destroy(struct rpc_server *server);

const struct rpc_counters *rpc_server_counters(const struct rpc_server *server);

/* A call to be answered later. It outlives its client. */
struct rpc_deferred {
    struct text frame; /* a copy */
    pid_t pid;
    struct rpc_connection *connection;
    size_t size;
    bool is_awaited;
    max_align_t state[]; /* the handler's, uninitialized */
};

enum rpc_room {
    ROOM_NOW,
    ROOM_LATER, /* the client, or all together, have too much deferred already */
    ROOM_NEVER, /* not even in an idle server */
};

/* Once for a call. The client's other calls never wait for this one. */
enum rpc_room rpc_defer(const struct rpc_exchange *exchange, size_t state_size,
                        struct rpc_deferred **deferred);

/* Only in the `call` handler. The client's later calls wait for this one, which counts as its
 * input does. NULL if out of memory. */
struct rpc_deferred *rpc_defer_in_order(const struct rpc_exchange *exchange, size_t state_size);

/* Counts the memory that the handler holds for it besides its state, from now until it is finished.
 * Without room, the count stays as it was. */
enum rpc_room rpc_count_memory(struct rpc_deferred *deferred, size_t before, size_t now);

/* False if an answer of this size would get its client dropped, even by an idle server. */
bool rpc_can_send(const struct rpc_deferred *deferred, size_t answer_bytes);

/* Whether the client is known to have left, so that the work can be skipped. */
bool rpc_abandoned(const struct rpc_deferred *deferred);

/* Sends the answer, which may be empty, if the client is still there. Frees `deferred`. Call it
 * exactly once, from any callback of the loop. */
void rpc_finish(struct rpc_deferred *deferred, const struct buffer *answer);
