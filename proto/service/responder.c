#include "proto/service/responder.h"

#include "core/propagate.h"
#include "proto/decode_reply.h"
#include "proto/encode_explain.h"
#include "proto/encoder.h"
#include "proto/service/graph_call.h"

#include <stdio.h>

enum { ZONE_BYTES = 32 * 1024 };

bool responder_init(struct responder *responder, const struct catalog *catalog)
{
    *responder = (struct responder){.catalog = catalog};
    return msgpack_zone_init(&responder->zone, ZONE_BYTES);
}

void responder_destroy(struct responder *responder)
{
    msgpack_zone_destroy(&responder->zone);
    scope_destroy(&responder->scope);
}

void responder_release(struct responder *responder)
{
    msgpack_zone_clear(&responder->zone);
    scope_reset(&responder->scope);
    responder->request.op = TEXT("");
}

struct opening {
    struct responder *responder;
    struct text frame;
};

static void open_step(struct scope *scope, void *context)
{
    struct opening *opening = context;
    rpc_read_call(scope, opening->frame, &opening->responder->call);
}

bool responder_open(struct responder *responder, struct text frame)
{
    responder_release(responder);
    return scope_try(&responder->scope, open_step, &(struct opening){responder, frame});
}

static void decode_step(struct scope *scope, void *context)
{
    struct responder *responder = context;
    if (responder->call.params.size != 1)
        scope_fail(scope, ERROR_BAD_REQUEST, "propagate takes one parameter, the request");
    decode_request(scope, responder->call.params.ptr, &responder->request, &responder->tiers);
}

bool responder_decode(struct responder *responder)
{
    return scope_try(&responder->scope, decode_step, responder);
}

static void read_request_step(struct scope *scope, void *context)
{
    struct opening *opening = context;
    struct responder *responder = opening->responder;
    msgpack_object request;
    if (msgpack_unpack(opening->frame.at, opening->frame.length, NULL, &responder->zone,
                       &request) != MSGPACK_UNPACK_SUCCESS)
        scope_fail(scope, ERROR_LIMIT, "out of memory");
    decode_request(scope, &request, &responder->request, &responder->tiers);
}

bool responder_read_request(struct responder *responder, struct text packed)
{
    responder_release(responder);
    return scope_try(&responder->scope, read_request_step, &(struct opening){responder, packed});
}

static void propagate_step(struct scope *scope, void *context)
{
    struct responder *responder = context;
    responder->reply = (struct reply){0};
    propagate(scope, responder->catalog, &responder->request, &responder->reply);
    scope->error.code = ERROR_NONE; /* the core may have caught a failure on its way */
}

bool responder_propagate(struct responder *responder)
{
    return scope_try(&responder->scope, propagate_step, responder);
}

static void explain_step(struct scope *scope, void *context)
{
    enum { FULLEST_SMALL_MAP = 0x8f };
    struct opening *opening = context;
    struct responder *responder = opening->responder;
    struct arguments arguments;
    list_arguments(scope, responder->catalog, &responder->request, &arguments);
    decode_reply(scope, &arguments, opening->frame, &responder->reply);
    if ((unsigned char)opening->frame.at[0] >= FULLEST_SMALL_MAP)
        scope_fail(scope, ERROR_WORKER_CRASHED, "the worker's reply has too many keys");
    explain(scope, responder->catalog, &responder->request, &responder->reply);
    scope->error.code = ERROR_NONE;
}

bool responder_explain(struct responder *responder, struct text reply, struct buffer *out)
{
    if (!scope_try(&responder->scope, explain_step, &(struct opening){responder, reply}))
        return false;
    struct small_map map = {out, out->length};
    buffer_append(out, reply.at, reply.length);
    encode_explanation(key(map, "explain"), &responder->reply);
    return true;
}

enum error_code responder_write(struct responder *responder, struct buffer *out)
{
    const struct error *error = &responder->scope.error;
    if (responder->call.is_notification)
        return ERROR_NONE;
    if (error->code) {
        rpc_write_errors(out, responder->call.id, error, 1);
    } else {
        rpc_begin_result(out, responder->call.id);
        encode_reply(out, &responder->request.setting, &responder->reply);
    }
    return error->code;
}

static void native_step(struct scope *scope, void *context)
{
    struct responder *responder = context;
    if (!text_is(responder->call.method, "propagate"))
        scope_fail(scope, ERROR_BAD_REQUEST, "there is no method '%.*s'",
                   TEXT_ARGS(responder->call.method));
    decode_step(scope, responder);
    for (int i = 0; i < responder->tiers.count; i++) {
        if (responder->tiers.at[i] == TIER_NATIVE) {
            propagate_step(scope, responder);
            return;
        }
    }
    scope_fail(scope, ERROR_UNSUPPORTED, "%.*s: tiers leaves out native, and there are no workers",
               TEXT_ARGS(responder->request.op));
}

enum error_code responder_answer(struct responder *responder, struct buffer *out)
{
    const struct rpc_call *call = &responder->call;
    if (call->is_notification)
        return ERROR_NONE;
    if (text_is(call->method, "hello")) {
        rpc_begin_result(out, call->id);
        encode_hello(out);
        return ERROR_NONE;
    }
    if (text_is(call->method, "ops")) {
        rpc_begin_result(out, call->id);
        encode_ops(out, responder->catalog);
        return ERROR_NONE;
    }
    scope_try(&responder->scope, native_step, responder);
    return responder_write(responder, out);
}

enum error_code respond(struct responder *responder, struct text frame, struct buffer *out)
{
    if (is_graph_call(frame))
        return respond_to_graph(responder->catalog, frame, out);
    enum error_code code = responder_open(responder, frame) ? responder_answer(responder, out)
                                                            : responder_write(responder, out);
    responder_release(responder);
    return code;
}

void respond_to_refused(const struct frame_scanner *scanner, struct text bytes, struct buffer *out)
{
    struct error error = {.code = scanner->code};
    snprintf(error.message, sizeof error.message, "%s", scanner->problem);
    rpc_write_errors(out, rpc_peek_id(bytes), &error, 1);
}
