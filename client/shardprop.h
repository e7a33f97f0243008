/* libshardprop: asks what an op's outputs look like and how its inputs must be sharded, either of
 * a shardpropd or of the same rules in this process.
 *
 * A handle serves one thread at a time, and a forked child must open its own. No function raises
 * SIGPIPE, starts a thread or prints; the socket is closed on exec. */
#ifndef SHARDPROP_H
#define SHARDPROP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHARDPROP_API __attribute__((visibility("default")))

/* A timeout that never passes. */
#define SHARDPROP_FOREVER (-1)

struct shardprop;

/* After any but SHARDPROP_OK, shardprop_error() says why. */
enum shardprop_status {
    SHARDPROP_OK = 0,
    SHARDPROP_REFUSED = 1,   /* the answer is an error: a map with "code" and "message" */
    SHARDPROP_TIMEOUT = 2,   /* no answer yet; the handle is still good */
    SHARDPROP_NO_DAEMON = 3, /* nothing listens at the socket */
    SHARDPROP_FAILED = 4,    /* anything else; a lost connection stays lost, so open another */
};

/* One MessagePack value: the result, or the error's map. It lasts until the handle's next use. */
struct shardprop_answer {
    uint32_t id;
    const void *data;
    size_t size;
};

/* Connects to a daemon. A NULL path means $SHARDPROP_SOCKET, else the default socket. Even a
 * failure sets *handle, for shardprop_error() and shardprop_close(); it is NULL only if memory ran
 * out, and both functions accept that. */
SHARDPROP_API enum shardprop_status shardprop_open(struct shardprop **handle,
                                                   const char *socket_path);

/* The same, but C rules answer in this process. There are no workers, and no `stats`. */
SHARDPROP_API enum shardprop_status shardprop_open_embedded(struct shardprop **handle);

SHARDPROP_API void shardprop_close(struct shardprop *handle);

/* The last failure in words; for SHARDPROP_REFUSED, "code: message". */
SHARDPROP_API const char *shardprop_error(const struct shardprop *handle);

/* Calls a method and waits for its answer. `param` is one MessagePack value, such as the request
 * of "propagate"; size 0 means none. Answers to earlier calls that arrive meanwhile are dropped. */
SHARDPROP_API enum shardprop_status shardprop_call(struct shardprop *handle, const char *method,
                                                   const void *param, size_t size, int timeout_ms,
                                                   struct shardprop_answer *answer);

/* The same in JSON. `param` may be NULL. *answer is the result or the error's object, and lasts
 * until the handle's next use. */
SHARDPROP_API enum shardprop_status shardprop_call_json(struct shardprop *handle,
                                                        const char *method, const char *param,
                                                        int timeout_ms, const char **answer);

/* Pipelining. Sending only queues a call and gives its id. Receiving writes what is queued while
 * it waits for the next answer, which may belong to any call in flight. */
SHARDPROP_API enum shardprop_status shardprop_send(struct shardprop *handle, const char *method,
                                                   const void *param, size_t size, uint32_t *id);
SHARDPROP_API enum shardprop_status shardprop_receive(struct shardprop *handle, int timeout_ms,
                                                      struct shardprop_answer *answer);

#ifdef __cplusplus
}
#endif

#endif
