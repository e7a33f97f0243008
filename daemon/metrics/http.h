/* An HTTP server for short GET requests, on a thread of its own, whose clients can cost only
 * bounded memory and time. */
#pragma once

#include <event2/buffer.h>

struct http;

struct http_reply {
    int status;
    const char *type;
    struct evbuffer *body;
};

/* Runs on the server's thread. The reply starts as 200, plain text and empty. */
typedef void http_handler(void *context, const char *path, struct http_reply *reply);

/* Borrows a listening, non-blocking socket. NULL if the system is out of something. */
struct http *http_start(int listening, http_handler *handler, void *context);

/* Waits for a handler that is running, cuts off all clients, and frees the server. */
void http_stop(struct http *http);
