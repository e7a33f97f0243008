/* All clients together: accepting them, and stopping. */
#include "daemon/rpc/internal.h"

#include <stdlib.h>

static void on_connection_closed(struct rpc_server *server);

struct rpc_server *rpc_server_create(uv_loop_t *loop, const struct rpc_handlers *handlers,
                                     size_t buffer_limit)
{
    struct rpc_server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->loop = loop;
    server->handlers = *handlers;
    server->buffer_limit = buffer_limit;
    server->on_turn = connection_resume;
    server->on_closed = on_connection_closed;
    LIST_INIT(&server->open);
    TAILQ_INIT(&server->waiting);
    uv_pipe_init(loop, &server->listener, 0);
    uv_idle_init(loop, &server->turns);
    uv_idle_init(loop, &server->lingering);
    uv_timer_init(loop, &server->grace);
    server->listener.data = server->turns.data = server->lingering.data = server->grace.data =
        server;
    return server;
}

void rpc_server_destroy(struct rpc_server *server)
{
    buffer_free(&server->answers);
    free(server);
}

const struct rpc_counters *rpc_server_counters(const struct rpc_server *server)
{
    return &server->counters;
}

/* With no file descriptors left, libuv turns new clients away by itself. */
static void on_client(uv_stream_t *listener, int status)
{
    struct rpc_server *server = listener->data;
    if (status == 0)
        server->accept_owed = !connection_accept(server);
}

int rpc_server_listen(struct rpc_server *server, int fd)
{
    int error = uv_pipe_open(&server->listener, fd);
    return error ? error : uv_listen((uv_stream_t *)&server->listener, SOMAXCONN, on_client);
}

static void on_grace_closed(uv_handle_t *grace)
{
    struct rpc_server *server = grace->data;
    server->handlers.stopped(server->handlers.context);
}

static void finish_if_empty(struct rpc_server *server)
{
    if (server->counters.open)
        return;
    uv_close((uv_handle_t *)&server->turns, NULL);
    uv_close((uv_handle_t *)&server->lingering, NULL);
    uv_close((uv_handle_t *)&server->grace, on_grace_closed);
}

static void on_connection_closed(struct rpc_server *server)
{
    server->counters.open--;
    if (server->stopping)
        finish_if_empty(server);
    else if (server->accept_owed)
        on_client((uv_stream_t *)&server->listener, 0);
}

static void on_grace_over(uv_timer_t *grace)
{
    struct rpc_server *server = grace->data;
    while (!LIST_EMPTY(&server->open))
        connection_close(LIST_FIRST(&server->open));
}

void rpc_server_stop(struct rpc_server *server, uint64_t grace_ms)
{
    if (!uv_is_closing((uv_handle_t *)&server->grace))
        uv_timer_start(&server->grace, on_grace_over, grace_ms, 0);
    if (server->stopping)
        return;
    server->stopping = true;
    uv_close((uv_handle_t *)&server->listener, NULL);
    for (struct rpc_connection *each = LIST_FIRST(&server->open); each;
         each = LIST_NEXT(each, among_open))
        connection_wind_down(each);
    finish_if_empty(server);
}
