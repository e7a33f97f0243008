/* All clients together: accepting them, whose turn it is, the bound on their memory, and stopping.
 */
#include "daemon/rpc/internal.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LINGER_NANOSECONDS = 600 * 1000,
    LONGEST_COUNTED_PAUSE = 2000 * 1000, /* so that one pause does not end a burst */
    PAUSES_AVERAGED = 8,
};

struct rpc_server *rpc_server_create(uv_loop_t *loop, const struct rpc_handlers *handlers,
                                     size_t buffer_limit)
{
    struct rpc_server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    server->loop = loop;
    server->handlers = *handlers;
    server->buffer_limit = buffer_limit;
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

/* Each waiting connection gets one turn, and then the loop polls the others. */
static void give_turns(uv_idle_t *turns)
{
    struct rpc_server *server = turns->data;
    for (size_t left = server->waiting_count; left && server->waiting_count; left--) {
        struct rpc_connection *connection = TAILQ_FIRST(&server->waiting);
        server_set_waiting(server, connection, false);
        connection_resume(connection);
    }
}

void server_set_waiting(struct rpc_server *server, struct rpc_connection *connection, bool waiting)
{
    if (waiting == connection->waiting)
        return;
    connection->waiting = waiting;
    if (waiting) {
        TAILQ_INSERT_TAIL(&server->waiting, connection, among_waiting);
        server->waiting_count++;
        uv_idle_start(&server->turns, give_turns);
    } else {
        TAILQ_REMOVE(&server->waiting, connection, among_waiting);
        if (--server->waiting_count == 0)
            uv_idle_stop(&server->turns);
    }
}

static void keep_lingering(uv_idle_t *lingering)
{
    struct rpc_server *server = lingering->data;
    if (!spin_again(&server->spin))
        uv_idle_stop(lingering);
}

void server_linger(struct rpc_server *server, uint64_t turn_began)
{
    uint64_t pause = MIN(turn_began - server->last_answer, LONGEST_COUNTED_PAUSE);
    server->usual_pause = (server->usual_pause * (PAUSES_AVERAGED - 1) + pause) / PAUSES_AVERAGED;
    server->last_answer = uv_hrtime();
    if (server->usual_pause < LINGER_NANOSECONDS && spin_begin(&server->spin, LINGER_NANOSECONDS))
        uv_idle_start(&server->lingering, keep_lingering);
}

/* By bytes times the time that they have been held, so that a stalled client goes before one that
 * is busy with a large call. */
static struct rpc_connection *worst_hoarder(struct rpc_server *server)
{
    struct rpc_connection *worst = NULL;
    double highest = 0;
    for (struct rpc_connection *each = LIST_FIRST(&server->open); each;
         each = LIST_NEXT(each, among_open)) {
        uint64_t milliseconds = uv_now(server->loop) - each->holding_since + 1;
        double cost = (double)each->charged * (double)milliseconds;
        if (cost > highest) {
            highest = cost;
            worst = each;
        }
    }
    return worst;
}

void server_enforce_limit(struct rpc_server *server)
{
    while (server->counters.buffered > server->buffer_limit)
        connection_drop(worst_hoarder(server));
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

void server_connection_closed(struct rpc_server *server)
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
