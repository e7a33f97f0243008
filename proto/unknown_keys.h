/* Refuses the keys that the protocol lacks: a misspelt one would change the answer silently. */
#pragma once

#include "proto/field.h"

/* Fails unless the key is among `keys`, or is the caller's own by its underscore. */
void require_known_key(const struct decoder *decoder, const struct field *map,
                       const msgpack_object *key, const struct text *keys, int count)
    __attribute__((cold));

/* The same for each key of the members' map. */
static inline void require_known_keys(const struct decoder *decoder, const struct members *members,
                                      int count)
{
    const msgpack_object_map *map = &members->map->object->via.map;
    for (uint32_t i = 0; members->has_others && i < map->size; i++)
        require_known_key(decoder, members->map, &map->ptr[i].key, members->keys, count);
}

/* A tensor may also have the fields of PyTorch's MetaTensorDesc. */
void require_tensor_keys(const struct decoder *decoder, const struct field *map)
    __attribute__((cold));
