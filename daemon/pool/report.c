#include "daemon/pool/report.h"

#include "daemon/pool/objects.h"
#include "proto/pack.h"

#include <stdio.h>

static bool is_list(const msgpack_object *object, uint32_t count)
{
    return object->type == MSGPACK_OBJECT_ARRAY && object->via.array.size == count;
}

static bool is_count(const msgpack_object *object)
{
    return object->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
}

static bool read_error(const msgpack_object *map, struct error *error)
{
    const msgpack_object *code = member(map, "code", MSGPACK_OBJECT_STR);
    const msgpack_object *message = member(map, "message", MSGPACK_OBJECT_STR);
    if (!code || !message)
        return false;
    snprintf(error->message, sizeof error->message, "%.*s", (int)message->via.str.size,
             message->via.str.ptr);
    for (error->code = ERROR_NONE + 1; error->code < ERROR_CODE_COUNT; error->code++)
        if (text_is(text_of(code), error_code_name(error->code)))
            return true;
    return false;
}

static bool read_errors(struct report *report, const msgpack_object *map)
{
    struct outcome *outcome = &report->outcome;
    outcome->errors = report->errors;
    for (; map && outcome->error_count < MAX_OUTCOME_ERRORS;
         map = member(map, "cause", MSGPACK_OBJECT_MAP))
        if (!read_error(map, &report->errors[outcome->error_count++]))
            return false;
    return true;
}

static bool read_reply(struct report *report, const msgpack_object *map,
                       const struct tiers *permitted)
{
    const msgpack_object *tier = member(map, "tier", MSGPACK_OBJECT_STR);
    if (!tier || !member(map, "outputs", MSGPACK_OBJECT_ARRAY))
        return false;
    msgpack_pack_object(PACKER(&report->reply), *map);
    report->outcome.reply = (struct text){report->reply.data, report->reply.length};
    report->outcome.has_local_call = member(map, "local_call", MSGPACK_OBJECT_MAP);
    for (int i = 0; i < permitted->count; i++) {
        report->outcome.tier = permitted->at[i];
        if (text_is(text_of(tier), tier_names[permitted->at[i]]))
            return !report->reply.failed;
    }
    return false;
}

static bool read_root(struct report *report, const msgpack_object *root, uint64_t serial,
                      const struct tiers *permitted)
{
    if (!is_list(root, 4))
        return false;
    const msgpack_object *id = &root->via.array.ptr[1], *error = id + 1, *result = id + 2;
    if (!is_count(id) || id->via.u64 != serial || !is_list(result, 4))
        return false;
    const msgpack_object *reply = result->via.array.ptr, *bytes = reply + 1, *layers = reply + 2,
                         *worn_out = reply + 3;
    if (!is_count(bytes) || !is_count(layers) || worn_out->type != MSGPACK_OBJECT_BOOLEAN)
        return false;
    report->input_bytes = bytes->via.u64;
    report->layers = (unsigned)layers->via.u64;
    report->worn_out = worn_out->via.boolean;
    return error->type == MSGPACK_OBJECT_NIL ? read_reply(report, reply, permitted)
                                             : read_errors(report, error);
}

bool report_read(struct report *report, struct text frame, uint64_t serial,
                 const struct tiers *permitted)
{
    *report = (struct report){0};
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool read =
        msgpack_unpack_next(&unpacked, frame.at, frame.length, NULL) == MSGPACK_UNPACK_SUCCESS &&
        read_root(report, &unpacked.data, serial, permitted);
    msgpack_unpacked_destroy(&unpacked);
    return read;
}
