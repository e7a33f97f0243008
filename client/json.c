#include "client/json.h"

#include "proto/pack.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

static bool pack_if_uint64(struct buffer *out, const json_t *object)
{
    const char *digits = json_string_value(json_object_get(object, "uint64"));
    if (!digits || *digits < '1' || *digits > '9')
        return false;
    char *end;
    errno = 0;
    uint64_t value = strtoull(digits, &end, 10);
    if (errno || *end)
        return false;
    pack_uint(out, value);
    return true;
}

static void pack_object(struct buffer *out, json_t *object)
{
    if (json_object_size(object) == 1 && pack_if_uint64(out, object))
        return;
    pack_map(out, json_object_size(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        pack_string(out, json_object_iter_key(at));
        pack_json(out, json_object_iter_value(at));
    }
}

void pack_json(struct buffer *out, json_t *json)
{
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        pack_object(out, json);
        break;
    case JSON_ARRAY:
        pack_array(out, json_array_size(json));
        for (size_t i = 0; i < json_array_size(json); i++)
            pack_json(out, json_array_get(json, i));
        break;
    case JSON_STRING:
        pack_text(out, (struct text){json_string_value(json), json_string_length(json)});
        break;
    case JSON_INTEGER:
        pack_int(out, json_integer_value(json));
        break;
    case JSON_REAL:
        pack_double(out, json_real_value(json));
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        pack_bool(out, json_is_true(json));
        break;
    case JSON_NULL:
        pack_nil(out);
        break;
    }
}

static json_t *convert(const msgpack_object *object);

static json_t *convert_float(double value)
{
    if (isfinite(value))
        return json_real(value);
    return json_pack("{ss}", "float", isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

static json_t *convert_list(msgpack_object_array list)
{
    json_t *array = json_array();
    for (uint32_t i = 0; array && i < list.size; i++) {
        if (json_array_append_new(array, convert(&list.ptr[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static json_t *convert_map(msgpack_object_map map)
{
    json_t *object = json_object();
    for (uint32_t i = 0; object && i < map.size; i++) {
        const msgpack_object *key = &map.ptr[i].key;
        if (key->type != MSGPACK_OBJECT_STR ||
            json_object_setn_new(object, key->via.str.ptr, key->via.str.size,
                                 convert(&map.ptr[i].val)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static json_t *convert(const msgpack_object *object)
{
    const msgpack_object_union *via = &object->via;
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return json_null();
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(via->boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        if (via->u64 > INT64_MAX)
            return json_pack("{so}", "uint64", json_sprintf("%" PRIu64, via->u64));
        return json_integer(via->i64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(via->i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return convert_float(via->f64);
    case MSGPACK_OBJECT_STR:
        return json_stringn(via->str.size ? via->str.ptr : "", via->str.size);
    case MSGPACK_OBJECT_ARRAY:
        return convert_list(via->array);
    case MSGPACK_OBJECT_MAP:
        return convert_map(via->map);
    default:
        return NULL;
    }
}

json_t *unpack_json(struct text packed)
{
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE))
        return NULL;
    msgpack_object object;
    json_t *json = NULL;
    if (msgpack_unpack(packed.at, packed.length, NULL, &zone, &object) == MSGPACK_UNPACK_SUCCESS)
        json = convert(&object);
    msgpack_zone_destroy(&zone);
    return json;
}
