#include "proto/rpc.h"

#include "proto/frame.h"

enum { CALL, ANSWER, NOTIFICATION };
enum { NIL_BYTE = 0xc0 };

static void advance(struct text *bytes, size_t count)
{
    bytes->at += count;
    bytes->length -= count;
}

static bool take_list_head(struct text *bytes)
{
    unsigned type = bytes->length ? (unsigned char)bytes->at[0] : 0;
    size_t count = (type & 0xf0) == 0x90 ? 1 : type == 0xdc ? 3 : type == 0xdd ? 5 : 0;
    if (!count || count > bytes->length)
        return false;
    advance(bytes, count);
    return true;
}

static bool take_uint(struct text *bytes, uint64_t *value)
{
    unsigned type = bytes->length ? (unsigned char)bytes->at[0] : NIL_BYTE;
    if (type >= 0x80 && (type < 0xcc || type > 0xd3))
        return false;
    size_t length = type < 0x80 ? 1 : 1 + ((size_t)1 << (type & 3));
    if (length > bytes->length)
        return false;
    /* An integer takes nothing from a scope. */
    msgpack_object object = frame_unpack(NULL, (struct text){bytes->at, length});
    if (object.type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        return false;
    *value = object.via.u64;
    advance(bytes, length);
    return true;
}

static bool take_kind_and_id(struct text *bytes, uint64_t *kind, uint64_t *id)
{
    return take_list_head(bytes) && take_uint(bytes, kind) && take_uint(bytes, id);
}

uint64_t rpc_peek_id(struct text bytes)
{
    uint64_t kind, id;
    return take_kind_and_id(&bytes, &kind, &id) ? id : 0;
}

bool rpc_peek_call(struct text *frame, const char *method, uint64_t *id)
{
    struct text rest = *frame;
    uint32_t parts;
    uint64_t kind;
    if (!frame_enter(&rest, MSGPACK_OBJECT_ARRAY, &parts) || parts != 4 ||
        !take_uint(&rest, &kind) || kind != CALL || !take_uint(&rest, id))
        return false;
    unsigned type = (unsigned char)rest.at[0];
    if ((type & 0xe0) != 0xa0 && (type < 0xd9 || type > 0xdb))
        return false;
    msgpack_object_str name = frame_take(NULL, &rest).via.str; /* a string takes no memory */
    if (!text_is((struct text){name.ptr, name.size}, method))
        return false;
    *frame = rest;
    return true;
}

static bool is_kind(msgpack_object_array parts, uint32_t count, uint64_t kind)
{
    return parts.size == count && parts.ptr[0].type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
           parts.ptr[0].via.u64 == kind;
}

void rpc_read_call(struct scope *scope, struct text frame, struct rpc_call *call)
{
    *call = (struct rpc_call){.id = rpc_peek_id(frame)}; /* in case memory runs out */
    msgpack_object_array parts = frame_unpack(scope, frame).via.array;
    bool has_id = parts.size > 1 && parts.ptr[1].type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    call->id = has_id ? parts.ptr[1].via.u64 : 0;
    call->is_notification = is_kind(parts, 3, NOTIFICATION);
    if (!call->is_notification && !(has_id && is_kind(parts, 4, CALL)))
        scope_fail(scope, ERROR_BAD_REQUEST, "a call is [0, id, method, [params]]");

    const msgpack_object *method = &parts.ptr[parts.size - 2], *params = method + 1;
    if (method->type != MSGPACK_OBJECT_STR)
        scope_fail(scope, ERROR_BAD_REQUEST, "the call's method is not a string");
    call->method = (struct text){method->via.str.ptr, method->via.str.size};
    if (params->type == MSGPACK_OBJECT_NIL)
        return;
    if (params->type != MSGPACK_OBJECT_ARRAY)
        scope_fail(scope, ERROR_BAD_REQUEST, "%.*s: the call's params are not a list",
                   TEXT_ARGS(call->method));
    call->params = params->via.array;
    if (call->method.length) {
        call->params_bytes = frame;
        advance(&call->params_bytes, (size_t)(call->method.at - frame.at) + call->method.length);
        take_list_head(&call->params_bytes);
    }
}

static void begin(struct buffer *out, int kind, uint64_t id)
{
    pack_array(out, 4);
    pack_int(out, kind);
    pack_uint(out, id);
}

void rpc_write_call(struct buffer *out, uint64_t id, const char *method, struct text param)
{
    begin(out, CALL, id);
    pack_string(out, method);
    pack_array(out, param.length ? 1 : 0);
    buffer_append(out, param.at, param.length);
}

void rpc_begin_result(struct buffer *out, uint64_t id)
{
    begin(out, ANSWER, id);
    pack_nil(out);
}

void rpc_begin_error(struct buffer *out, uint64_t id)
{
    begin(out, ANSWER, id);
}

void pack_errors(struct buffer *out, const struct error *errors, int count)
{
    for (int i = 0; i < count; i++) {
        bool has_cause = i + 1 < count;
        pack_map(out, 2 + has_cause + !!errors[i].corrected);
        pack_string(out, "code");
        pack_string(out, error_code_name(errors[i].code));
        pack_string(out, "message");
        pack_text(out, TEXT(errors[i].message));
        if (errors[i].corrected) {
            pack_string(out, "corrected");
            pack_string(out, errors[i].corrected);
        }
        if (has_cause)
            pack_string(out, "cause");
    }
}

void rpc_write_errors(struct buffer *out, uint64_t id, const struct error *errors, int count)
{
    rpc_begin_error(out, id);
    pack_errors(out, errors, count);
    pack_nil(out);
}

bool rpc_read_answer(struct text frame, struct rpc_answer *answer)
{
    uint64_t kind;
    if (!take_kind_and_id(&frame, &kind, &answer->id) || kind != ANSWER || frame.length < 2)
        return false;
    /* One of the two is nil, so the other is all the remaining bytes. */
    answer->is_error = (unsigned char)frame.at[0] != NIL_BYTE;
    answer->body = (struct text){frame.at + !answer->is_error, frame.length - 1};
    return !answer->is_error || (unsigned char)frame.at[frame.length - 1] == NIL_BYTE;
}
