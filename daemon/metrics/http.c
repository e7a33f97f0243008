/* evhttp limits neither the number of connections nor how long one may trickle. So clients are
 * admitted in batches, each with an evhttp of its own, and only the last two batches are kept. */
#include "daemon/metrics/http.h"

#include "daemon/log.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <uv.h>

enum { BATCH_CLIENTS = 16, REQUEST_BYTES = 16 * 1024, BYTES_PER_SECOND = 2 * REQUEST_BYTES };

/* A batch gives way to the next after these times. A client is accepted once it has sent something,
 * so a moment is enough to answer those of a full one. */
static const struct timeval batch_time = {.tv_sec = 5}, full_time = {.tv_usec = 1000},
                            failed_time = {.tv_usec = 100000};

struct http {
    http_handler *handler;
    void *context;
    int listening, stop_fd;
    uv_thread_t thread;
    struct event_base *base;
    struct event *stop, *next_batch;
    struct ev_token_bucket_cfg *read_rate;

    struct evhttp *batch, *batch_before;
    struct evconnlistener *door; /* the batch's */
    int admitted;
};

/* The listener gives its error callback nothing of ours. */
static _Thread_local struct http *running;

static void on_request(struct evhttp_request *request, void *context)
{
    struct http *http = context;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    struct http_reply reply = {HTTP_OK, "text/plain; charset=utf-8",
                               evhttp_request_get_output_buffer(request)};
    enum evhttp_cmd_type method = evhttp_request_get_command(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    http->handler(http->context, path ?: "", &reply);
    if (method == EVHTTP_REQ_HEAD)
        evbuffer_drain(reply.body, evbuffer_get_length(reply.body));
    evhttp_add_header(headers, "Content-Type", reply.type);
    /* A connection that was kept could be cut off with its batch, just as it is used again.
     * evhttp would grant an HTTP/1.0 client's wish to keep it. */
    evhttp_add_header(headers, "Connection", "close");
    evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
    evhttp_send_reply(request, reply.status, NULL, NULL);
}

/* The next clients wait in the kernel's queue. */
static void close_door(struct http *http, const struct timeval *time)
{
    evconnlistener_disable(http->door);
    evtimer_add(http->next_batch, time);
}

static struct bufferevent *admit(struct event_base *base, void *context)
{
    struct http *http = context;
    if (++http->admitted == BATCH_CLIENTS)
        close_door(http, &full_time);
    /* From libevent 2.2 on, evhttp leaves closing the socket to this. */
    struct bufferevent *client = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    /* evhttp's limits miss a chunk's size line, and what comes while a reply is being written. A
     * high-water mark would bound those too, but libevent spins once that is reached. */
    if (client)
        bufferevent_set_rate_limit(client, http->read_rate);
    return client;
}

/* With no file descriptor left, the listener would otherwise spin. */
static void on_accept_failed(struct evconnlistener *door, void *batch)
{
    (void)door, (void)batch;
    close_door(running, &failed_time);
}

static struct evhttp *open_batch(struct http *http)
{
    struct evhttp *batch = evhttp_new(http->base);
    if (!batch)
        return NULL;
    http->door =
        evconnlistener_new(http->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, http->listening);
    if (!http->door || !evhttp_bind_listener(batch, http->door)) {
        if (http->door)
            evconnlistener_free(http->door);
        evhttp_free(batch);
        return NULL;
    }
    evconnlistener_set_error_cb(http->door, on_accept_failed);
    evhttp_set_allowed_methods(batch, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(batch, REQUEST_BYTES);
    evhttp_set_max_body_size(batch, 0);
    evhttp_set_bevcb(batch, admit, http);
    evhttp_set_gencb(batch, on_request, http);
    return batch;
}

static void next_batch(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct http *http = context;
    if (http->batch)
        evconnlistener_disable(http->door);
    if (http->batch_before)
        evhttp_free(http->batch_before);
    http->batch_before = http->batch;
    http->batch = open_batch(http);
    http->admitted = 0;
    evtimer_add(http->next_batch, &batch_time);
}

static void on_stop(evutil_socket_t fd, short events, void *base)
{
    (void)fd, (void)events;
    event_base_loopbreak(base);
}

static void run(void *context)
{
    running = context;
    next_batch(-1, 0, running);
    event_base_dispatch(running->base);
}

static void on_library_line(int severity, const char *message)
{
    static uint64_t next_line;
    if (severity >= EVENT_LOG_WARN && log_is_due(&next_line))
        log_warning("libevent: %s", message);
}

static void destroy(struct http *http)
{
    if (http->batch)
        evhttp_free(http->batch);
    if (http->batch_before)
        evhttp_free(http->batch_before);
    if (http->stop)
        event_free(http->stop);
    if (http->next_batch)
        event_free(http->next_batch);
    if (http->base)
        event_base_free(http->base);
    if (http->read_rate)
        ev_token_bucket_cfg_free(http->read_rate);
    close(http->stop_fd);
    free(http);
}

struct http *http_start(int listening, http_handler *handler, void *context)
{
    event_set_log_callback(on_library_line);
    struct http *http = malloc(sizeof *http);
    if (!http)
        return NULL;
    *http = (struct http){.handler = handler, .context = context, .listening = listening};
    http->stop_fd = eventfd(0, EFD_CLOEXEC);
    http->base = event_base_new();
    http->read_rate = ev_token_bucket_cfg_new(BYTES_PER_SECOND, BYTES_PER_SECOND, EV_RATE_LIMIT_MAX,
                                              EV_RATE_LIMIT_MAX, NULL);
    if (http->base && http->read_rate && http->stop_fd >= 0) {
        http->stop = event_new(http->base, http->stop_fd, EV_READ, on_stop, http->base);
        http->next_batch = evtimer_new(http->base, next_batch, http);
    }
    if (http->stop && http->next_batch && event_add(http->stop, NULL) == 0 &&
        uv_thread_create(&http->thread, run, http) == 0)
        return http;
    destroy(http);
    return NULL;
}

void http_stop(struct http *http)
{
    eventfd_write(http->stop_fd, 1);
    uv_thread_join(&http->thread);
    destroy(http);
}
