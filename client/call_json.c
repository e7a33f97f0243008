/* Apart from the rest of the API, so that the Python extension links no Jansson: distributions'
 * static one cannot go into a shared object. */
#include "client/handle.h"
#include "client/json.h"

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
