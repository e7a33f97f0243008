#include "client/handle.h"
#include "client/json.h"

#include <stdio.h>
#include <unistd.h>

enum shardprop_status handle_fail(struct shardprop *handle, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(handle->problem, sizeof handle->problem, format, values);
    va_end(values);
    return SHARDPROP_FAILED;
}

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

static void describe_refusal(struct shardprop *handle, struct text body)
{
    json_t *error = unpack_json(body);
    const char *code = json_string_value(json_object_get(error, "code"));
    const char *message = json_string_value(json_object_get(error, "message"));
    handle_fail(handle, "%s: %s", code ? code : "error", message ? message : "no message");
    json_decref(error);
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

static enum shardprop_status pack_param(struct shardprop *handle, const char *param,
                                        struct buffer *packed)
{
    json_error_t error;
    json_t *json = json_loads(param, JSON_DECODE_ANY, &error);
    if (!json)
        return handle_fail(handle, "the parameter is not JSON: line %d: %s", error.line,
                           error.text);
    pack_json(packed, json);
    json_decref(json);
    return packed->failed ? handle_fail(handle, "out of memory") : SHARDPROP_OK;
}

/* Into the library's own memory, because the program may have given Jansson another allocator. */
static int append_dump(const char *text, size_t length, void *buffer)
{
    buffer_append(buffer, text, length);
    return 0;
}

static bool keep_as_json(struct shardprop *handle, struct shardprop_answer answer)
{
    json_t *json = unpack_json((struct text){answer.data, answer.size});
    struct buffer text = {0};
    bool dumped =
        json && !json_dump_callback(json, append_dump, &text, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    buffer_append(&text, "", 1);
    free(handle->json);
    handle->json = text.data;
    return dumped && !text.failed;
}

enum shardprop_status shardprop_call_json(struct shardprop *handle, const char *method,
                                          const char *param, int timeout_ms, const char **answer)
{
    *answer = NULL;
    if (handle->broken)
        return SHARDPROP_FAILED;
    struct buffer packed = {0};
    struct shardprop_answer raw = {0};
    enum shardprop_status status = param ? pack_param(handle, param, &packed) : SHARDPROP_OK;
    if (status == SHARDPROP_OK)
        status = shardprop_call(handle, method, packed.data, packed.length, timeout_ms, &raw);
    buffer_free(&packed);
    if (!raw.data)
        return status;
    if (!keep_as_json(handle, raw))
        return handle_fail(handle, "the answer cannot be written as JSON, or memory ran out");
    *answer = handle->json;
    return status;
}
