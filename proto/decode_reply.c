#include "proto/decode_reply.h"

#include "core/meta/local.h"
#include "proto/decode_value.h"
#include "proto/frame.h"
#include "proto/keys.h"
#include "proto/unknown_keys.h"

enum { KEY_OUTPUTS, KEY_INPUTS, KEY_MUTATED, KEY_CHANGED, KEY_LOCAL_CALL, REPLY_KEY_COUNT };

static const struct text reply_keys[REPLY_KEY_COUNT] = {
    KEY("outputs"), KEY("inputs"), KEY("mutated"), KEY("changed"), KEY("local_call"),
};

/* Symbols. decode_value() has checked them, and has read each as 1. */

static int64_t bound_or(const struct field *field, int64_t absent)
{
    return field_is(field, MSGPACK_OBJECT_POSITIVE_INTEGER) ? field->object->via.i64 : absent;
}

static void note_symbol(const struct decoder *decoder, const struct field *field,
                        struct reply *reply, int64_t *extent)
{
    struct symbol symbol = {.max = -1};
    if (field_is(field, MSGPACK_OBJECT_STR)) {
        symbol.name = read_text(decoder, field);
    } else if (field_is(field, MSGPACK_OBJECT_MAP)) {
        const msgpack_object *found[NUMBER_KEY_COUNT];
        struct members members = read_members(decoder, field, number_keys, NUMBER_KEY_COUNT, found);
        symbol.name = read_text(decoder, MEMBER(&members, KEY_SYMBOL));
        symbol.min = bound_or(MEMBER(&members, KEY_MIN), 0);
        symbol.max = bound_or(MEMBER(&members, KEY_MAX), -1);
        symbol.hint = bound_or(MEMBER(&members, KEY_HINT), -1);
        symbol.has_hint = symbol.hint >= 0;
    } else {
        return;
    }
    reply->symbols = scope_grow(decoder->scope, reply->symbols, reply->symbol_count, sizeof symbol);
    reply->symbols[reply->symbol_count] = symbol;
    *extent = -1 - reply->symbol_count++;
}

struct tensor *decode_with_symbols(const struct decoder *decoder, const struct field *map,
                                   struct reply *reply)
{
    const msgpack_object *found[TENSOR_KEY_COUNT];
    struct members members = read_members(decoder, map, tensor_keys, TENSOR_KEY_COUNT, found);
    const struct field *size = MEMBER(&members, KEY_SIZE), *stride = MEMBER(&members, KEY_STRIDE);
    if (!size->object)
        require_tensor_keys(decoder, map);
    read_list(decoder, size);
    struct decoder plain = *decoder;
    plain.read_operand = NULL;
    struct value value = {0};
    decode_value(&plain, map, &value);

    struct tensor *tensor = value.tensor;
    if (!tensor->symbolic)
        return tensor;
    for (int d = 0; d < tensor->ndim; d++) {
        note_symbol(decoder, ELEMENT(size, d), reply, &tensor->size[d]);
        if (stride->object)
            note_symbol(decoder, ELEMENT(stride, d), reply, &tensor->stride[d]);
    }
    note_symbol(decoder, MEMBER(&members, KEY_STORAGE_OFFSET), reply, &tensor->storage_offset);
    if (!stride->object)
        tensor->stride = NULL;
    return tensor;
}

/* Replies */

struct reading {
    struct decoder decoder;
    const struct arguments *arguments;
    struct text packed;
    struct reply *reply;
};

static void complete_sharded(const struct reading *r, const struct field *map,
                             struct tensor *tensor)
{
    if (tensor->symbolic)
        REJECT(&r->decoder, map, "is symbolic");
    int64_t *local = NEW(r->decoder.scope, int64_t, tensor->ndim);
    local_size(&r->decoder.setting->meshes[tensor->spec.mesh], tensor->spec.placements,
               sizes_of(tensor), local);
    tensor->local_size = local;
    if (r->arguments->count) /* the reply leaves out the device */
        tensor->device = r->arguments->tensors[0]->device;
}

static bool read_output(struct decoder *decoder, const struct field *map, struct value *value)
{
    struct reading *r = (struct reading *)decoder;
    const msgpack_object *found[TENSOR_KEY_COUNT];
    read_members(decoder, map, tensor_keys, TENSOR_KEY_COUNT, found);
    if (!found[KEY_SIZE])
        return false;
    /* A new storage is negative, as none in a request may be. */
    msgpack_object *storage = (msgpack_object *)found[KEY_STORAGE];
    bool is_new = storage && storage->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
    int64_t number = is_new ? storage->via.i64 : 0;
    if (is_new)
        storage->type = MSGPACK_OBJECT_NIL;

    struct tensor *tensor = decode_with_symbols(decoder, map, r->reply);
    if (!tensor->stride)
        REJECT(decoder, map, "has no stride");
    if (is_new)
        tensor->storage = number;
    if (decoder->setting->mesh_count)
        complete_sharded(r, map, tensor);
    *value = tensor_value(tensor);
    return true;
}

static void read_inputs(struct reading *r, const struct field *list)
{
    struct reply *reply = r->reply;
    reply->input_count = read_list(&r->decoder, list);
    if (reply->input_count > r->arguments->count)
        REJECT(&r->decoder, list, "has more entries than the call has tensors");
    reply->inputs = NEW(r->decoder.scope, struct spec, reply->input_count);
    for (int i = 0; i < reply->input_count; i++) {
        const struct field *map = ELEMENT(list, i);
        const msgpack_object *found[TENSOR_KEY_COUNT];
        struct members members =
            read_members(&r->decoder, map, tensor_keys, TENSOR_KEY_COUNT, found);
        reply->inputs[i] = decode_spec(&r->decoder, &members, 0, r->arguments->tensors[i]->ndim);
    }
}

static void read_local_call(struct reading *r, const struct field *map)
{
    const msgpack_object *found[REQUEST_KEY_COUNT];
    struct members members = read_members(&r->decoder, map, request_keys, REQUEST_KEY_COUNT, found);
    struct text op = read_text(&r->decoder, MEMBER(&members, KEY_OP));
    r->reply->local_call = (struct local_call){
        scope_format(r->decoder.scope, "%.*s", (int)op.length, op.at),
        decode_values(&r->decoder, MEMBER(&members, KEY_ARGS)),
    };
}

static void read_mutated(struct reading *r, const struct field *list)
{
    r->reply->mutated_count = read_list(&r->decoder, list);
    r->reply->mutated = NEW(r->decoder.scope, int64_t, r->reply->mutated_count);
    for (int i = 0; i < r->reply->mutated_count; i++)
        r->reply->mutated[i] = read_count(&r->decoder, ELEMENT(list, i));
}

static void read_reply(struct scope *scope, void *context)
{
    struct reading *r = context;
    msgpack_object object = frame_unpack(scope, r->packed);
    const struct field root = {.object = &object};
    const msgpack_object *found[REPLY_KEY_COUNT];
    struct members members = read_members(&r->decoder, &root, reply_keys, REPLY_KEY_COUNT, found);
    r->reply->outputs = decode_values(&r->decoder, MEMBER(&members, KEY_OUTPUTS));
    if (r->decoder.setting->mesh_count) {
        read_inputs(r, MEMBER(&members, KEY_INPUTS));
        if (found[KEY_LOCAL_CALL])
            read_local_call(r, MEMBER(&members, KEY_LOCAL_CALL));
        return;
    }
    if (found[KEY_MUTATED])
        read_mutated(r, MEMBER(&members, KEY_MUTATED));
    if (found[KEY_CHANGED])
        r->reply->changed = decode_values(&r->decoder, MEMBER(&members, KEY_CHANGED));
}

void decode_reply(struct scope *scope, const struct arguments *arguments, struct text packed,
                  struct reply *reply)
{
    *reply = (struct reply){0};
    struct reading reading = {
        {.scope = scope, .setting = &arguments->request->setting, .read_operand = read_output},
        arguments,
        packed,
        reply,
    };
    if (scope_try(scope, read_reply, &reading))
        return;
    if (scope->error.code == ERROR_BAD_REQUEST)
        scope->error.code = ERROR_WORKER_CRASHED;
    scope_refail(scope,
                 "%.*s: cannot read the worker's reply: ", TEXT_ARGS(arguments->request->op));
}
