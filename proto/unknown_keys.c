#include "proto/unknown_keys.h"

#include "proto/keys.h"
#include "proto/text/suggest.h"
#include "proto/torch_desc.h"

/* What other libraries call the same thing. */
static const struct {
    const char *written, *key;
} synonyms[] = {
    {"shape", "size"},
    {"size", "shape"},
    {"sizes", "shape"},
    {"arguments", "args"},
    {"offset", "storage_offset"},
    {"device_type", "device"},
    {"device_mesh", "meshes"},
    {"mesh_dim_names", "names"},
};

static bool is_among(struct text name, const struct text *keys, int count)
{
    for (int k = 0; k < count; k++)
        if (text_is(name, keys[k].at))
            return true;
    return false;
}

/* NULL if none is close. */
static const char *nearest_key(struct text name, const struct text *keys, int count)
{
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++)
        if (text_is(name, synonyms[i].written) && is_among(TEXT(synonyms[i].key), keys, count))
            return synonyms[i].key;
    struct suggestion suggestion = {.word = name};
    for (int k = 0; k < count; k++)
        suggestion_consider(&suggestion, keys[k]);
    return suggestion.best.at;
}

void require_known_key(const struct decoder *decoder, const struct field *map,
                       const msgpack_object *key, const struct text *keys, int count)
{
    if (key->type != MSGPACK_OBJECT_STR)
        REJECT(decoder, map, "has a key that is not a string");
    struct text name = {key->via.str.ptr, key->via.str.size};
    if ((name.length && name.at[0] == '_') || is_among(name, keys, count))
        return;
    const char *nearest = nearest_key(name, keys, count);
    if (nearest)
        REJECT(decoder, map, "has the unknown key '%.*s'; did you mean '%s'?", TEXT_ARGS(name),
               nearest);
    const char *list = keys[0].at;
    for (int k = 1; k < count; k++)
        list = scope_format(decoder->scope, "%s, %s", list, keys[k].at);
    REJECT(decoder, map, "has the unknown key '%.*s'; it takes %s, and your own that start with _",
           TEXT_ARGS(name), list);
}

void require_tensor_keys(const struct decoder *decoder, const struct field *map)
{
    const msgpack_object_map *pairs = &map->object->via.map;
    for (uint32_t i = 0; i < pairs->size; i++) {
        const msgpack_object *key = &pairs->ptr[i].key;
        struct text name = TEXT("");
        if (key->type == MSGPACK_OBJECT_STR)
            name = (struct text){key->via.str.ptr, key->via.str.size};
        if (!is_among(name, tensor_keys, TENSOR_KEY_COUNT) && !is_torch_desc_field(name))
            require_known_key(decoder, map, key, tensor_keys, KEY_DESCRIBER_ID);
    }
}
