#include "tests/fuzz/sound.h"

#include "client/json.h"
#include "proto/frame.h"
#include "proto/rpc.h"

enum { MOST_READ_BYTES = 16 * 1024 }; /* longer answers are slow to read, and repeat themselves */

static bool has_negative(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_integer_value(json_array_get(list, i)) < 0)
            return true;
    return false;
}

static const char *tensor_fault(const json_t *tensor)
{
    const json_t *size = json_object_get(tensor, "size");
    const json_t *stride = json_object_get(tensor, "stride");
    const json_t *local_size = json_object_get(tensor, "local_size");
    if (json_array_size(stride) != json_array_size(size) ||
        (local_size && json_array_size(local_size) != json_array_size(size)))
        return "has a tensor whose lists differ in length";
    if (has_negative(size) || has_negative(stride) || has_negative(local_size) ||
        json_integer_value(json_object_get(tensor, "storage_offset")) < 0)
        return "has a negative size, stride or offset";
    for (size_t d = 0; d < json_array_size(local_size); d++)
        if (json_is_integer(json_array_get(size, d)) &&
            json_integer_value(json_array_get(local_size, d)) >
                json_integer_value(json_array_get(size, d)))
            return "has a shard that is larger than its tensor";
    return NULL;
}

/* Looks for the outputs of a reply, also among a graph's nodes. */
static const char *result_fault(const json_t *value)
{
    if (json_object_get(value, "size"))
        return tensor_fault(value);
    if (json_is_object(value))
        return result_fault(
            json_object_get(value, json_object_get(value, "nodes") ? "nodes" : "outputs"));
    const char *fault = NULL;
    for (size_t i = 0; !fault && i < json_array_size(value); i++)
        fault = result_fault(json_array_get(value, i));
    return fault;
}

const char *answer_fault(struct text bytes, uint64_t id)
{
    struct frame_scanner scanner = {.reads_answers = true};
    struct rpc_answer answer;
    size_t used;
    if (frame_scan(&scanner, bytes.at, bytes.length, &used) != FRAME_WHOLE ||
        used != bytes.length || !rpc_read_answer(bytes, &answer))
        return "is not one frame";
    if (answer.id != id)
        return "has another id";
    if (bytes.length > MOST_READ_BYTES)
        return NULL;

    json_t *body = unpack_json(answer.body);
    const char *fault = json_is_object(body) || json_is_array(body) ? NULL : "is not valid UTF-8";
    if (!fault && answer.is_error && !json_string_length(json_object_get(body, "message")))
        fault = "is an error without a message";
    if (!fault)
        fault = result_fault(body);
    json_decref(body);
    return fault;
}
