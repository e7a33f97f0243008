/* Calls that are answered later, and the bounds on their memory. */
#include "daemon/rpc/internal.h"

#include <stdlib.h>

static size_t size_for(const struct rpc_exchange *exchange, size_t state_size)
{
    return sizeof(struct rpc_deferred) + state_size + exchange->frame.length;
}

static struct rpc_deferred *copy_call(const struct rpc_exchange *exchange, size_t state_size)
{
    struct rpc_deferred *deferred = malloc(size_for(exchange, state_size));
    if (!deferred)
        return NULL;
    struct text frame = exchange->frame;
    frame.at = memcpy((char *)deferred->state + state_size, frame.at, frame.length);
    *deferred = (struct rpc_deferred){
        .frame = frame, .pid = exchange->pid, .connection = exchange->connection};
    return deferred;
}

/* Dropping a client would not free its deferred calls, so they are bounded on the way in: to half
 * of the limit in all. */
static enum rpc_room room_for(const struct rpc_server *server, size_t before, size_t now)
{
    size_t most = server->buffer_limit / 2;
    return now > most                                     ? ROOM_NEVER
           : server->deferred_bytes - before + now > most ? ROOM_LATER
                                                          : ROOM_NOW;
}

static void resize(struct rpc_deferred *deferred, size_t size)
{
    struct rpc_connection *connection = deferred->connection;
    size_t change = size - deferred->size; /* wraps around for less, as do the sums */
    deferred->size = size;
    connection->deferred_bytes += change;
    connection->server->deferred_bytes += change;
    connection->server->counters.buffered += change;
}

enum rpc_room rpc_defer(const struct rpc_exchange *exchange, size_t state_size,
                        struct rpc_deferred **deferred)
{
    const struct rpc_server *server = exchange->connection->server;
    size_t size = size_for(exchange, state_size);
    enum rpc_room room = room_for(server, 0, size);
    if (room != ROOM_NOW)
        return room;
    bool has_its_share = exchange->connection->deferred_bytes > server->buffer_limit / 16;
    if (has_its_share || !(*deferred = copy_call(exchange, state_size)))
        return ROOM_LATER;
    resize(*deferred, size);
    return ROOM_NOW;
}

struct rpc_deferred *rpc_defer_in_order(const struct rpc_exchange *exchange, size_t state_size)
{
    struct rpc_deferred *deferred = copy_call(exchange, state_size);
    if (deferred) {
        deferred->is_awaited = true;
        exchange->connection->awaited_bytes = size_for(exchange, state_size);
    }
    return deferred;
}

enum rpc_room rpc_count_memory(struct rpc_deferred *deferred, size_t before, size_t now)
{
    size_t size = deferred->size - before + now;
    enum rpc_room room = room_for(deferred->connection->server, deferred->size, size);
    if (room == ROOM_NOW)
        resize(deferred, size);
    return room;
}

bool rpc_can_send(const struct rpc_deferred *deferred, size_t answer_bytes)
{
    return answer_bytes < deferred->connection->server->buffer_limit;
}

bool rpc_abandoned(const struct rpc_deferred *deferred)
{
    return connection_has_hung_up(deferred->connection);
}

void rpc_finish(struct rpc_deferred *deferred, const struct buffer *answer)
{
    struct rpc_connection *connection = deferred->connection;
    if (deferred->is_awaited)
        connection->awaited_bytes = 0;
    resize(deferred, 0);
    free(deferred);
    connection_answer(connection, answer);
}
