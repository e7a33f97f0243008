/* One client. It is served in turns of bounded length, and a turn's answers leave in one write. */
#include "daemon/rpc/internal.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    TURN_NANOSECONDS = 500 * 1000,
    TURN_ANSWER_BYTES = 256 * 1024,
    UNSENT_MARK = 1 << 20, /* above this a client is not served until it reads */
};

/* Answers that the socket had no room for. */
struct unsent {
    uv_write_t write;
    size_t size; /* of this whole block */
    char bytes[];
};

static void settle(struct rpc_connection *connection);

static uv_stream_t *stream_of(struct rpc_connection *connection)
{
    return (uv_stream_t *)&connection->pipe;
}

static int socket_of(const struct rpc_connection *connection)
{
    int fd = -1;
    uv_fileno((const uv_handle_t *)&connection->pipe, &fd);
    return fd;
}

static void charge(struct rpc_connection *connection, size_t bytes)
{
    if (!connection->charged)
        connection->holding_since = uv_now(connection->server->loop);
    connection->server->counters.buffered += bytes - connection->charged;
    connection->charged = bytes;
}

/* Closing */

static void free_if_unused(struct rpc_connection *connection)
{
    if (connection->closed && !connection->deferred_bytes && !connection->awaited_bytes)
        free(connection);
}

static void on_closed(uv_handle_t *handle)
{
    struct rpc_connection *connection = handle->data;
    struct rpc_server *server = connection->server;
    buffer_free(&connection->input);
    connection->closed = true;
    free_if_unused(connection);
    server->on_closed(server);
}

void connection_close(struct rpc_connection *connection)
{
    if (connection->closing)
        return;
    connection->closing = true;
    charge(connection, 0);
    server_set_waiting(connection->server, connection, false);
    LIST_REMOVE(connection, among_open);
    uv_close((uv_handle_t *)&connection->pipe, on_closed);
}

static void connection_drop(struct rpc_connection *connection)
{
    struct rpc_server *server = connection->server;
    server->counters.dropped++;
    server->handlers.dropped(server->handlers.context, connection->pid, connection->charged);
    connection_close(connection);
}

void connection_wind_down(struct rpc_connection *connection)
{
    shutdown(socket_of(connection), SHUT_RD);
}

/* Writing */

static void on_written(uv_write_t *write, int status)
{
    struct rpc_connection *connection = write->handle->data;
    struct unsent *unsent = (struct unsent *)write;
    connection->unsent_bytes -= unsent->size;
    connection->holding_since = uv_now(connection->server->loop);
    free(unsent);
    if (status < 0)
        connection_close(connection);
    settle(connection);
}

static void send_later(struct rpc_connection *connection, const char *bytes, size_t length)
{
    struct unsent *unsent = malloc(sizeof *unsent + length);
    if (!unsent) {
        connection_drop(connection);
        return;
    }
    unsent->size = sizeof *unsent + length;
    uv_buf_t copy = {.base = memcpy(unsent->bytes, bytes, length), .len = length};
    if (uv_write(&unsent->write, stream_of(connection), &copy, 1, on_written) == 0) {
        connection->unsent_bytes += unsent->size;
    } else {
        free(unsent);
        connection_close(connection);
    }
}

static void send_answers(struct rpc_connection *connection, const struct buffer *answers)
{
    if (answers->failed && !connection->closing)
        connection_drop(connection);
    if (connection->closing || !answers->length)
        return;
    ssize_t result = 0;
    if (!connection->unsent_bytes)
        result = send(socket_of(connection), answers->data, answers->length, MSG_NOSIGNAL);
    size_t sent = result > 0 ? (size_t)result : 0;
    if (result < 0 && errno != EAGAIN)
        connection_close(connection);
    else if (sent < answers->length)
        send_later(connection, answers->data + sent, answers->length - sent);
}

/* Serving */

/* Takes one frame off `input` and hands it over. False if there is none to take yet. */
static bool serve_frame(struct rpc_connection *connection, struct text *input)
{
    struct rpc_server *server = connection->server;
    struct rpc_exchange exchange = {*input, &server->answers, connection->pid, connection};
    size_t used;
    enum frame_status status = frame_scan(&connection->scanner, input->at, input->length, &used);
    if (status == FRAME_WHOLE) {
        exchange.frame.length = used;
        server->handlers.call(server->handlers.context, &exchange);
    } else if (status == FRAME_REFUSED || status == FRAME_JUNK) {
        server->handlers.refused(server->handlers.context, &exchange, &connection->scanner);
    }
    if (status == FRAME_JUNK) {
        connection->garbled = true;
        used = input->length;
    }
    input->at += used;
    input->length -= used;
    return status != FRAME_PARTIAL;
}

/* Returns how many of the bytes it has used. */
static size_t take_turn(struct rpc_connection *connection, const char *bytes, size_t length)
{
    struct buffer *answers = &connection->server->answers;
    struct text input = {bytes, length};
    uint64_t began = uv_hrtime(), deadline = began + TURN_NANOSECONDS;
    connection->wants_turn = false;
    connection->in_turn = true;
    while (input.length && !connection->wants_turn && !connection->closing &&
           serve_frame(connection, &input))
        connection->wants_turn =
            input.length && (connection->awaited_bytes || answers->length > TURN_ANSWER_BYTES ||
                             uv_hrtime() > deadline);
    connection->in_turn = false;

    send_answers(connection, answers);
    if (answers->length)
        server_linger(connection->server, began);
    answers->length = 0;
    if (answers->failed || answers->capacity > 4 * TURN_ANSWER_BYTES)
        buffer_free(answers);
    if (input.length < length && !connection->unsent_bytes)
        connection->holding_since = uv_now(connection->server->loop);
    return length - input.length;
}

static void serve_kept_input(struct rpc_connection *connection)
{
    struct buffer *input = &connection->input;
    size_t start = connection->input_used;
    if (start < input->length)
        connection->input_used += take_turn(connection, input->data + start, input->length - start);
    else
        connection->wants_turn = false;

    /* What is left moves to a buffer of its own size, so that a large frame's room is not kept. */
    if (connection->input_used && (!connection->wants_turn || connection->awaited_bytes)) {
        struct buffer rest = {0};
        buffer_append(&rest, input->data + connection->input_used,
                      input->length - connection->input_used);
        buffer_free(input);
        *input = rest;
        connection->input_used = 0;
    }
}

void connection_resume(struct rpc_connection *connection)
{
    serve_kept_input(connection);
    settle(connection);
}

/* Reading */

static void receive(struct rpc_connection *connection, const char *bytes, size_t length)
{
    struct buffer *input = &connection->input;
    if (input->length) {
        buffer_append(input, bytes, length);
        if (!input->failed)
            serve_kept_input(connection);
    } else if (!connection->garbled) {
        size_t used = take_turn(connection, bytes, length);
        buffer_append(input, bytes + used, length - used);
    }
}

/* Given no buffer, libuv only says that there is input. Its read() and write() would look at each
 * socket's inode too, which costs a twentieth once a thousand clients crowd it out of the caches.
 */
static void lend_no_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)handle, (void)suggested;
    *buffer = (uv_buf_t){0};
}

static void on_readable(uv_stream_t *stream, ssize_t status, const uv_buf_t *none)
{
    (void)none;
    struct rpc_connection *connection = stream->data;
    char *bytes = connection->server->received;
    ssize_t length = status == UV_EOF ? 0 : recv(socket_of(connection), bytes, READ_BYTES, 0);
    if (length > 0)
        receive(connection, bytes, (size_t)length);
    else if (length == 0)
        connection->ended = true;
    else if (errno != EAGAIN)
        connection_close(connection);
    settle(connection);
}

static void set_reading(struct rpc_connection *connection, bool reading)
{
    if (reading == connection->reading)
        return;
    connection->reading = reading;
    if (!reading)
        uv_read_stop(stream_of(connection));
    else if (uv_read_start(stream_of(connection), lend_no_buffer, on_readable) < 0)
        connection_close(connection);
}

/* Decides what the connection waits for next. Every event ends here. */
static void settle(struct rpc_connection *connection)
{
    if (connection->input.failed && !connection->closing)
        connection_drop(connection);
    if (connection->closing)
        return;

    bool owed_nothing =
        !connection->unsent_bytes && !connection->deferred_bytes && !connection->awaited_bytes;
    if (owed_nothing && connection->ended) {
        connection_close(connection);
        return;
    }
    /* Closing would fail the client's write before it came to read our explanation. */
    if (owed_nothing && connection->garbled)
        shutdown(socket_of(connection), SHUT_WR);

    struct rpc_server *server = connection->server;
    bool servable = connection->unsent_bytes <= UNSENT_MARK && !connection->awaited_bytes;
    charge(connection,
           connection->input.capacity + connection->awaited_bytes + connection->unsent_bytes);
    server_set_waiting(server, connection, servable && connection->wants_turn);
    set_reading(connection, servable && !connection->wants_turn && !connection->ended);
    while (server->counters.buffered > server->buffer_limit)
        connection_drop(server_next_to_drop(server));
}

/* Descriptors are given out lowest first. */
static bool is_last_descriptor(int fd)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 && (rlim_t)fd + 1 == files.rlim_cur;
}

bool connection_accept(struct rpc_server *server)
{
    struct rpc_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return false;
    connection->server = server;
    connection->scanner.room = server->buffer_limit / 2;
    uv_pipe_init(server->loop, &connection->pipe, 0);
    connection->pipe.data = connection;
    LIST_INSERT_HEAD(&server->open, connection, among_open);
    server->counters.open++;
    server->counters.accepted++;

    struct ucred peer;
    socklen_t size = sizeof peer;
    if (uv_accept((uv_stream_t *)&server->listener, stream_of(connection)) < 0)
        connection_close(connection);
    else if (getsockopt(socket_of(connection), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
        connection->pid = peer.pid;
    if (is_last_descriptor(socket_of(connection)))
        server->handlers.full(server->handlers.context);
    settle(connection);
    return true;
}

void connection_answer(struct rpc_connection *connection, const struct buffer *answer)
{
    send_answers(connection, answer);
    /* Inside the connection's own turn its state is in flux, and the turn's end settles it. */
    if (!connection->in_turn)
        settle(connection);
    free_if_unused(connection);
}

bool connection_has_hung_up(const struct rpc_connection *connection)
{
    /* The end of its input is not enough: a client may close only its writing side. */
    struct pollfd hangup = {.fd = socket_of(connection)};
    return connection->closing || poll(&hangup, 1, 0) > 0;
}
