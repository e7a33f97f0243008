/* Looks into unpacked MessagePack values of any form. */
#pragma once

#include "core/base/text.h"

#include <msgpack.h>

static inline struct text text_of(const msgpack_object *string)
{
    return (struct text){string->via.str.ptr, string->via.str.size};
}

static inline bool has_key(const msgpack_object_kv *pair, const char *name)
{
    return pair->key.type == MSGPACK_OBJECT_STR && text_is(text_of(&pair->key), name);
}

/* NULL unless it is a map with such a member, of that type. */
static inline const msgpack_object *member(const msgpack_object *map, const char *name,
                                           msgpack_object_type type)
{
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (has_key(pair, name))
            return pair->val.type == type ? &pair->val : NULL;
    }
    return NULL;
}
