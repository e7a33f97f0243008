/* What a handle holds, for the library's own files. */
#pragma once

#include "client/connect.h"
#include "proto/polling/spin.h"
#include "proto/service/responder.h"

#include <stdio.h>

/* Answers that have not been handed out yet. */
struct inbox {
    struct buffer bytes;
    size_t start; /* those before it have been */
    struct frame_scanner scanner;
};

struct shardprop {
    int fd;                  /* -1 if embedded, or if there is no connection */
    struct catalog *catalog; /* NULL unless embedded; then `responder` is ready */
    struct responder responder;

    struct buffer outbox;
    size_t written; /* of the outbox */
    struct inbox from_daemon;
    struct inbox from_here; /* the embedded core's answers, and those to calls over a limit */
    uint32_t last_id;
    size_t in_flight;
    struct spin spin;

    bool broken; /* every call fails, and `problem` keeps the reason */
    char *json;  /* shardprop_call_json()'s last answer */
    char problem[PROBLEM_BYTES];
};

/* Set the problem and return SHARDPROP_FAILED. The second also ends the handle's use. */
static inline __attribute__((format(printf, 2, 3))) enum shardprop_status
handle_fail(struct shardprop *handle, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(handle->problem, sizeof handle->problem, format, values);
    va_end(values);
    return SHARDPROP_FAILED;
}
#define HANDLE_BREAK(handle, ...) ((handle)->broken = true, handle_fail(handle, __VA_ARGS__))

/* Forgets the answers that were handed out, to make room for more. */
void inbox_compact(struct inbox *inbox);

/* A time on the monotonic clock in nanoseconds, or negative for never. */
int64_t deadline_after(int timeout_ms);

/* Writes what the socket takes of the outbox, until some bytes are added to from_daemon. */
enum shardprop_status exchange_bytes(struct shardprop *handle, int64_t deadline);
