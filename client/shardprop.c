#include "client/handle.h"

#include <msgpack.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static struct shardprop *create_handle(void)
{
    struct shardprop *handle = calloc(1, sizeof *handle);
    if (handle) {
        handle->fd = -1;
        handle->from_daemon.scanner.reads_answers = true;
        handle->from_here.scanner.reads_answers = true;
    }
    return handle;
}

enum shardprop_status shardprop_open(struct shardprop **handle, const char *socket_path)
{
    struct shardprop *made = *handle = create_handle();
    if (!made)
        return SHARDPROP_FAILED;
    enum shardprop_status status = connect_to_daemon(socket_path, &made->fd, made->problem);
    made->broken = status != SHARDPROP_OK;
    return status;
}

enum shardprop_status shardprop_open_embedded(struct shardprop **handle)
{
    struct shardprop *made = *handle = create_handle();
    if (!made)
        return SHARDPROP_FAILED;
    struct catalog *catalog = catalog_create();
    if (catalog && responder_init(&made->responder, catalog)) {
        made->catalog = catalog;
        return SHARDPROP_OK;
    }
    if (catalog)
        catalog_destroy(catalog);
    return HANDLE_BREAK(made, "out of memory");
}

void shardprop_close(struct shardprop *handle)
{
    if (!handle)
        return;
    if (handle->fd >= 0)
        close(handle->fd);
    if (handle->catalog) {
        responder_destroy(&handle->responder);
        catalog_destroy(handle->catalog);
    }
    buffer_free(&handle->outbox);
    buffer_free(&handle->from_daemon.bytes);
    buffer_free(&handle->from_here.bytes);
    free(handle->json);
    free(handle);
}

const char *shardprop_error(const struct shardprop *handle)
{
    return handle ? handle->problem : "out of memory";
}

/* Takes back a write that ran out of memory. Returns whether it was whole. */
static bool kept_whole(struct buffer *buffer, size_t start)
{
    if (!buffer->failed)
        return true;
    buffer->length = start;
    buffer->failed = false;
    return false;
}

/* The call is the end of the outbox, from `start`. It stays there only if the daemon must get it.
 */
static enum shardprop_status route_call(struct shardprop *handle, size_t start)
{
    struct text call = {handle->outbox.data + start, handle->outbox.length - start};
    struct frame_scanner scanner = {0};
    size_t used;
    enum frame_status status = frame_scan(&scanner, call.at, call.length, &used);
    bool whole = status == FRAME_WHOLE && used == call.length;
    if (whole && !handle->catalog)
        return SHARDPROP_OK;
    handle->outbox.length = start;
    if (!whole && status != FRAME_REFUSED)
        return handle_fail(handle, "the parameter is not one MessagePack value");

    inbox_compact(&handle->from_here);
    struct buffer *answers = &handle->from_here.bytes;
    size_t before = answers->length;
    if (whole)
        respond(&handle->responder, call, answers);
    else
        respond_to_refused(&scanner, call, answers);
    return kept_whole(answers, before) ? SHARDPROP_OK : handle_fail(handle, "out of memory");
}

enum shardprop_status shardprop_send(struct shardprop *handle, const char *method,
                                     const void *param, size_t size, uint32_t *id)
{
    if (handle->broken)
        return SHARDPROP_FAILED;
    /* 0 is the id in the answer to a frame whose own could not be read. */
    *id = handle->last_id = handle->last_id % UINT32_MAX + 1;
    size_t start = handle->outbox.length;
    rpc_write_call(&handle->outbox, *id, method, (struct text){param, size});
    if (!kept_whole(&handle->outbox, start))
        return handle_fail(handle, "out of memory");
    enum shardprop_status status = route_call(handle, start);
    handle->in_flight += status == SHARDPROP_OK;
    return status;
}

static enum frame_status take_frame(struct inbox *inbox, struct text *frame)
{
    if (inbox->start == inbox->bytes.length)
        return FRAME_PARTIAL;
    frame->at = inbox->bytes.data + inbox->start;
    enum frame_status status =
        frame_scan(&inbox->scanner, frame->at, inbox->bytes.length - inbox->start, &frame->length);
    inbox->start += frame->length;
    return status;
}

static struct text string_in(msgpack_object map, const char *key, const char *otherwise)
{
    for (size_t i = 0; map.type == MSGPACK_OBJECT_MAP && i < map.via.map.size; i++) {
        msgpack_object name = map.via.map.ptr[i].key, value = map.via.map.ptr[i].val;
        if (name.type == MSGPACK_OBJECT_STR && value.type == MSGPACK_OBJECT_STR &&
            text_is((struct text){name.via.str.ptr, name.via.str.size}, key))
            return (struct text){value.via.str.ptr, value.via.str.size};
    }
    return TEXT(otherwise);
}

static void describe_refusal(struct shardprop *handle, struct text body)
{
    msgpack_unpacked error;
    msgpack_unpacked_init(&error);
    msgpack_unpack_next(&error, body.at, body.length, NULL);
    struct text code = string_in(error.data, "code", "error");
    struct text message = string_in(error.data, "message", "no message");
    handle_fail(handle, "%.*s: %.*s", (int)code.length, code.at, (int)message.length, message.at);
    msgpack_unpacked_destroy(&error);
}

static enum shardprop_status receive_by(struct shardprop *handle, int64_t deadline,
                                        struct shardprop_answer *answer)
{
    *answer = (struct shardprop_answer){0};
    if (handle->broken)
        return SHARDPROP_FAILED;
    if (!handle->in_flight)
        return handle_fail(handle, "no call is in flight");

    struct text frame;
    enum frame_status found = take_frame(&handle->from_here, &frame);
    while (found == FRAME_PARTIAL &&
           (found = take_frame(&handle->from_daemon, &frame)) == FRAME_PARTIAL) {
        enum shardprop_status status = exchange_bytes(handle, deadline);
        if (status != SHARDPROP_OK)
            return status;
    }
    struct rpc_answer read;
    if (found != FRAME_WHOLE || !rpc_read_answer(frame, &read) || read.id > UINT32_MAX)
        return HANDLE_BREAK(handle, "the daemon's answer is not MessagePack-RPC");
    if (read.is_error)
        describe_refusal(handle, read.body);
    if (read.is_error && !read.id) { /* it is about the connection, not about a call */
        handle->broken = true;
        return SHARDPROP_FAILED;
    }
    handle->in_flight--;
    *answer = (struct shardprop_answer){(uint32_t)read.id, read.body.at, read.body.length};
    return read.is_error ? SHARDPROP_REFUSED : SHARDPROP_OK;
}

enum shardprop_status shardprop_receive(struct shardprop *handle, int timeout_ms,
                                        struct shardprop_answer *answer)
{
    return receive_by(handle, deadline_after(timeout_ms), answer);
}

enum shardprop_status shardprop_call(struct shardprop *handle, const char *method,
                                     const void *param, size_t size, int timeout_ms,
                                     struct shardprop_answer *answer)
{
    int64_t deadline = deadline_after(timeout_ms);
    uint32_t id;
    *answer = (struct shardprop_answer){0};
    enum shardprop_status status = shardprop_send(handle, method, param, size, &id);
    if (status != SHARDPROP_OK)
        return status;
    do
        status = receive_by(handle, deadline, answer);
    while (answer->data && answer->id != id);
    return status;
}
