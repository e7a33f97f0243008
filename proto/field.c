#include "proto/field.h"

#include <stdio.h>

static const char *path_of(struct scope *scope, const struct field *field)
{
    if (!field->key)
        return scope_format(scope, "%s[%u]", path_of(scope, field->parent), field->index);
    if (!field->parent->parent)
        return scope_format(scope, "%.*s", TEXT_ARGS(*field->key));
    return scope_format(scope, "%s.%.*s", path_of(scope, field->parent), TEXT_ARGS(*field->key));
}

void field_fail(const struct decoder *decoder, const struct field *field, enum error_code code,
                const char *format, ...)
{
    char cause[sizeof decoder->scope->error.message];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    const char *path = field->parent ? path_of(decoder->scope, field) : decoder->root ?: "the request";
    if (!decoder->op.length)
        scope_fail(decoder->scope, code, "%s %s", path, cause);
    scope_fail(decoder->scope, code, "%.*s: %s %s", TEXT_ARGS(decoder->op), path, cause);
}

static const char *kind_of(const msgpack_object *object)
{
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return "nil";
    case MSGPACK_OBJECT_BOOLEAN:
        return "a boolean";
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return "an integer";
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return "a float";
    case MSGPACK_OBJECT_STR:
        return "a string";
    case MSGPACK_OBJECT_ARRAY:
        return "a list";
    case MSGPACK_OBJECT_MAP:
        return "a map";
    default:
        return "binary data";
    }
}

void field_mismatch(const struct decoder *decoder, const struct field *field, const char *expected)
{
    if (!field->object)
        REJECT(decoder, field, "is missing");
    REJECT(decoder, field, "must be %s, not %s", expected, kind_of(field->object));
}

enum dtype read_dtype(const struct decoder *decoder, const struct field *field)
{
    struct text name = read_text(decoder, field);
    enum dtype dtype = dtype_parse(name);
    if (dtype == DTYPE_NONE && text_skip(&name, "torch."))
        dtype = dtype_parse(name);
    if (dtype == DTYPE_NONE)
        REJECT(decoder, field, "'%.*s' is not a dtype, such as float32", TEXT_ARGS(name));
    return dtype;
}

struct device read_device(const struct decoder *decoder, const struct field *field)
{
    struct text name = read_text(decoder, field);
    struct device device = {0};
    if (!device_parse(name, &device) && !device_parse_repr(name, &device))
        REJECT(decoder, field, "'%.*s' is not a device, such as cpu or cuda:0", TEXT_ARGS(name));
    return device;
}
