/* Reads one unpacked value of a request, and says where it was if it is wrong. */
#pragma once

#include "core/meta/request.h"

#include <msgpack.h>

struct field;

struct decoder {
    struct scope *scope;
    const struct setting *setting; /* its meshes are read before any tensor */
    const char *root;              /* what an error calls the outermost map; NULL for a request */
    struct text op;
    int tensor_count;
    bool in_torch_desc;     /* the tensor being read is from MetaTensorDesc.as_json() */
    bool keeps_expressions; /* the request has symbols */
    bool replicates;        /* a tensor without placements is replicated, not refused */

    /* May be NULL. Gets each argument that is a map first, and returns whether it has read it. */
    bool (*read_operand)(struct decoder *decoder, const struct field *map, struct value *value);
};

/* A value and the way to it. It lives on the stack, and becomes text only in an error. */
struct field {
    const msgpack_object *object; /* NULL if absent or nil in its map */
    const struct field *parent;   /* NULL for the request itself */
    const struct text *key;       /* NULL for an element of a list */
    uint32_t index;
};

/* Fails with "OP: args[1].size[0] " and the rest. */
_Noreturn void field_fail(const struct decoder *decoder, const struct field *field,
                          enum error_code code, const char *format, ...)
    __attribute__((format(printf, 4, 5), cold));
#define REJECT(decoder, field, ...) field_fail(decoder, field, ERROR_BAD_REQUEST, __VA_ARGS__)

/* Fails because the field is missing, or is not what was `expected`, such as "a list". */
_Noreturn void field_mismatch(const struct decoder *decoder, const struct field *field,
                              const char *expected) __attribute__((cold));

static inline bool field_is(const struct field *field, msgpack_object_type type)
{
    return field->object && field->object->type == type;
}

#define ELEMENT(list, i) (&(struct field){&(list)->object->via.array.ptr[i], list, NULL, i})

/* A map's values, by their keys' positions in a table of keys.h. */
struct members {
    const struct field *map;
    const struct text *keys;
    const msgpack_object **found;
    bool has_others; /* some entries are nil, or under other keys */
};

#define MEMBER(members, k) \
    (&(struct field){(members)->found[k], (members)->map, &(members)->keys[k], 0})

/* Inlined and unrolled over a constant table, each comparison is of a length and a word or two. */
static inline __attribute__((always_inline)) struct members
read_members(const struct decoder *decoder, const struct field *map, const struct text *keys,
             int key_count, const msgpack_object **found)
{
    if (!field_is(map, MSGPACK_OBJECT_MAP))
        field_mismatch(decoder, map, "a map");
    for (int k = 0; k < key_count; k++)
        found[k] = NULL;
    uint32_t matched = 0;
    for (uint32_t i = 0; i < map->object->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->object->via.map.ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR || pair->val.type == MSGPACK_OBJECT_NIL)
            continue;
        msgpack_object_str key = pair->key.via.str;
#pragma GCC unroll 16
        for (int k = 0; k < key_count; k++) {
            if (key.size == keys[k].length && !memcmp(key.ptr, keys[k].at, keys[k].length)) {
                found[k] = &pair->val;
                matched++;
                break;
            }
        }
    }
    return (struct members){map, keys, found, matched < map->object->via.map.size};
}

/* Returns its length. */
static inline int read_list(const struct decoder *decoder, const struct field *field)
{
    if (!field_is(field, MSGPACK_OBJECT_ARRAY))
        field_mismatch(decoder, field, "a list");
    return (int)field->object->via.array.size;
}

static inline struct text read_text(const struct decoder *decoder, const struct field *field)
{
    if (!field_is(field, MSGPACK_OBJECT_STR))
        field_mismatch(decoder, field, "a string");
    return (struct text){field->object->via.str.ptr, field->object->via.str.size};
}

/* An integer from 0 up. */
static inline int64_t read_count(const struct decoder *decoder, const struct field *field)
{
    if (field_is(field, MSGPACK_OBJECT_NEGATIVE_INTEGER))
        REJECT(decoder, field, "is negative");
    if (!field_is(field, MSGPACK_OBJECT_POSITIVE_INTEGER))
        field_mismatch(decoder, field, "an integer");
    if (field->object->via.u64 > INT64_MAX)
        REJECT(decoder, field, "is over 2^63 - 1");
    return field->object->via.i64;
}

static inline int64_t read_count_or(const struct decoder *decoder, const struct field *field,
                                    int64_t absent)
{
    return field->object ? read_count(decoder, field) : absent;
}

static inline bool read_bool_or(const struct decoder *decoder, const struct field *field,
                                bool absent)
{
    if (field->object && !field_is(field, MSGPACK_OBJECT_BOOLEAN))
        field_mismatch(decoder, field, "true or false");
    return field->object ? field->object->via.boolean : absent;
}

enum dtype read_dtype(const struct decoder *decoder, const struct field *field);
struct device read_device(const struct decoder *decoder, const struct field *field);
