/* Which connection is served next, which is dropped first, and how long the loop polls. */
#include "daemon/rpc/internal.h"

/* Each waiting connection gets one turn, and then the loop polls the others. */
static void give_turns(uv_idle_t *turns)
{
    struct rpc_server *server = turns->data;
    for (size_t left = server->waiting_count; left && server->waiting_count; left--) {
        struct rpc_connection *connection = TAILQ_FIRST(&server->waiting);
        server_set_waiting(server, connection, false);
        server->on_turn(connection);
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
    int64_t nanoseconds = linger_after(&server->linger, (int64_t)turn_began, (int64_t)uv_hrtime());
    if (nanoseconds && spin_begin(&server->spin, nanoseconds))
        uv_idle_start(&server->lingering, keep_lingering);
}

/* By bytes times the time that they have been held, so that a stalled client goes before one that
 * is busy with a large call. */
struct rpc_connection *server_next_to_drop(struct rpc_server *server)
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
