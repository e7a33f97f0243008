/* Keeps a bounded number of requests in flight, retries those that find the daemon busy, and prints
 * one line for each in the order that they were added. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/tidy.h"

enum { PIPELINE_DEPTH = 64 };

struct slot {
    enum { SLOT_SENT, SLOT_BUSY, SLOT_DONE } state;
    uint32_t id;
    long line;
    struct buffer request;
    char hint[NOTE_BYTES];
    int tries;
    int64_t retry_at_ms, give_up_at_ms;
    json_t *output;
};

/* Start with only `client` set, and `method` unless that is propagate. */
struct pipeline {
    struct shardprop *client;
    const char *method;
    struct slot slots[PIPELINE_DEPTH]; /* a ring */
    size_t added, printed;
    size_t faulty;     /* requests whose error was the input's fault */
    size_t held_bytes; /* of the requests that have no answer yet */
    bool is_lost;      /* the daemon is, and a complaint has been made */

    /* A daemon that is slow with a request still answers `hello`, unlike one that is stopped. */
    int64_t quiet_since_ms; /* when it was last sent a request, or last answered anything */
    uint32_t hello_id;      /* 0 if none is in flight */
    bool said_waiting, said_busy;
};

/* These may wait for answers. They return false, having complained, if the daemon is lost. */
bool pipeline_send(struct pipeline *pipeline, long line, json_t *request, const char *hint);
bool pipeline_reject(struct pipeline *pipeline, long line, const char *problem);
bool pipeline_drain(struct pipeline *pipeline);

void pipeline_destroy(struct pipeline *pipeline);

/* One call by itself. Returns its result or {"error": ...} in place of printing it; or NULL, having
 * complained. The line is 0 for a request that is from no line of a file. */
json_t *pipeline_ask(struct shardprop *client, const char *method, long line, json_t *request,
                     const char *hint);

/* Calls a method without parameters. Complains and returns NULL on failure. */
json_t *fetch_result(const struct invocation *invocation, bool or_embedded, const char *method);

/* What pipeline_reject() prints. */
json_t *rejection(long line, const char *problem);
