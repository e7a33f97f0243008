#include "proto/decode.h"

#include "proto/decode_value.h"
#include "proto/keys.h"
#include "proto/unknown_keys.h"

#include <inttypes.h>

enum { DEFAULT_DEVICES_PER_HOST = 8 };

const char *const tier_names[TIER_COUNT] = {"native", "fake", "eager"};

static int64_t read_positive(const struct decoder *decoder, const struct field *field)
{
    int64_t value = read_count(decoder, field);
    if (!value)
        REJECT(decoder, field, "must be at least 1");
    return value;
}

static void decode_shape(const struct decoder *decoder, const struct field *shape,
                         struct mesh *mesh)
{
    mesh->ndim = read_list(decoder, shape);
    if (!mesh->ndim)
        REJECT(decoder, shape, "is empty");
    if (mesh->ndim > MAX_MESH_DIMS)
        field_fail(decoder, shape, ERROR_LIMIT, "has %d dimensions, over the limit of %d",
                   mesh->ndim, MAX_MESH_DIMS);
    int32_t devices = 1;
    for (int m = 0; m < mesh->ndim; m++) {
        mesh->shape[m] = read_positive(decoder, ELEMENT(shape, m));
        if (__builtin_mul_overflow(devices, mesh->shape[m], &devices))
            REJECT(decoder, shape, "has 2^31 devices or more");
    }
}

static void decode_coordinate(const struct decoder *decoder, const struct field *coordinate,
                              struct mesh *mesh)
{
    int count = read_list(decoder, coordinate);
    if (count != mesh->ndim)
        REJECT(decoder, coordinate, "has %d entries, but shape has %d", count, mesh->ndim);
    for (int m = 0; m < count; m++) {
        mesh->coordinate[m] = read_count(decoder, ELEMENT(coordinate, m));
        if (mesh->coordinate[m] >= mesh->shape[m])
            REJECT(decoder, ELEMENT(coordinate, m), "is outside a mesh dimension of size %" PRId64,
                   mesh->shape[m]);
    }
}

static void decode_mesh(const struct decoder *decoder, const struct field *map, struct mesh *mesh)
{
    const msgpack_object *found[MESH_KEY_COUNT];
    struct members members = read_members(decoder, map, mesh_keys, MESH_KEY_COUNT, found);
    require_known_keys(decoder, &members, MESH_KEY_COUNT);
    decode_shape(decoder, MEMBER(&members, KEY_SHAPE), mesh);
    if (found[KEY_COORDINATE])
        decode_coordinate(decoder, MEMBER(&members, KEY_COORDINATE), mesh);
    if (found[KEY_MESH_DEVICE])
        mesh->device = read_device(decoder, MEMBER(&members, KEY_MESH_DEVICE));
    mesh->devices_per_host = DEFAULT_DEVICES_PER_HOST;
    if (found[KEY_DEVICES_PER_HOST])
        mesh->devices_per_host = read_positive(decoder, MEMBER(&members, KEY_DEVICES_PER_HOST));
}

static void decode_meshes(const struct decoder *decoder, const struct field *list,
                          struct setting *setting)
{
    setting->mesh_count = read_list(decoder, list);
    /* A mesh is much larger than its bytes, so each is checked before room is made for the next. */
    struct mesh *meshes = NULL;
    for (int i = 0; i < setting->mesh_count; i++) {
        meshes = scope_grow(decoder->scope, meshes, i, sizeof *meshes);
        decode_mesh(decoder, ELEMENT(list, i), &meshes[i]);
    }
    setting->meshes = meshes;
}

static enum dtype read_default_dtype(const struct decoder *decoder, const struct field *field)
{
    enum dtype dtype = field->object ? read_dtype(decoder, field) : DTYPE_FLOAT32;
    if (!dtype_in(dtype, FLOATS))
        REJECT(decoder, field, "must be float32, float64, float16 or bfloat16");
    return dtype;
}

static struct torch_build read_torch(const struct decoder *decoder, const struct field *field)
{
    struct torch_build build = {.release = NEWEST_RELEASE};
    if (!field->object)
        return build;
    struct text version = read_text(decoder, field);
    if (!torch_build_parse(version, &build))
        REJECT(decoder, field, "'%.*s' is not a version of PyTorch, such as %s", TEXT_ARGS(version),
               release_versions[NEWEST_RELEASE]);
    return build;
}

static struct tiers decode_tiers(const struct decoder *decoder, const struct field *list)
{
    if (!list->object)
        return (struct tiers){TIER_COUNT, {TIER_NATIVE, TIER_FAKE, TIER_EAGER}};
    int count = read_list(decoder, list);
    if (!count)
        REJECT(decoder, list, "is empty");
    struct tiers tiers = {0};
    bool seen[TIER_COUNT] = {0};
    for (int i = 0; i < count; i++) {
        struct text name = read_text(decoder, ELEMENT(list, i));
        int tier = text_find(name, tier_names, TIER_COUNT);
        if (tier < 0)
            REJECT(decoder, ELEMENT(list, i), "'%.*s' is not native, fake or eager",
                   TEXT_ARGS(name));
        if (!seen[tier])
            tiers.at[tiers.count++] = tier;
        seen[tier] = true;
    }
    return tiers;
}

static void decode_keywords(struct decoder *decoder, const struct field *map,
                            struct request *request)
{
    if (!field_is(map, MSGPACK_OBJECT_MAP))
        field_mismatch(decoder, map, "a map");
    request->keyword_count = (int)map->object->via.map.size;
    request->keywords = NEW(decoder->scope, struct keyword, request->keyword_count);
    for (int i = 0; i < request->keyword_count; i++) {
        const msgpack_object_kv *pair = &map->object->via.map.ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR)
            REJECT(decoder, map, "has a key that is not a string");
        struct keyword *keyword = &request->keywords[i];
        keyword->name = (struct text){pair->key.via.str.ptr, pair->key.via.str.size};
        decode_value(decoder, &(struct field){&pair->val, map, &keyword->name, 0}, &keyword->value);
    }
}

inline void decode_op(struct decoder *decoder, const struct members *members, int key_count,
                      struct request *request)
{
    /* A misspelt key is the cause if the op is missing, and otherwise its error names the op. */
    if (members->found[KEY_OP])
        request->op = decoder->op = read_text(decoder, MEMBER(members, KEY_OP));
    require_known_keys(decoder, members, key_count);
    if (!members->found[KEY_OP])
        field_mismatch(decoder, MEMBER(members, KEY_OP), "a string");
}

inline void decode_setting(const struct decoder *decoder, const struct members *members,
                           struct setting *setting, struct tiers *tiers)
{
    *tiers = decode_tiers(decoder, MEMBER(members, KEY_TIERS));
    setting->default_dtype = read_default_dtype(decoder, MEMBER(members, KEY_DEFAULT_DTYPE));
    setting->torch = read_torch(decoder, MEMBER(members, KEY_TORCH));
    setting->explain = read_bool_or(decoder, MEMBER(members, KEY_EXPLAIN), false);
    setting->has_gather_limit = members->found[KEY_GATHER_LIMIT];
    if (setting->has_gather_limit)
        setting->gather_limit = read_count(decoder, MEMBER(members, KEY_GATHER_LIMIT));
    if (members->found[KEY_MESHES])
        decode_meshes(decoder, MEMBER(members, KEY_MESHES), setting);
}

inline void decode_arguments(struct decoder *decoder, const struct members *members,
                             struct request *request)
{
    if (members->found[KEY_ARGS])
        request->args = decode_values(decoder, MEMBER(members, KEY_ARGS));
    if (members->found[KEY_KWARGS])
        decode_keywords(decoder, MEMBER(members, KEY_KWARGS), request);
}

static struct symbol decode_symbol(const struct decoder *decoder, const struct field *map)
{
    enum { MIN, MAX, HINT, KEY_COUNT };
    const msgpack_object *found[KEY_COUNT];
    struct members facts = read_members(decoder, map, number_keys + KEY_MIN, KEY_COUNT, found);
    require_known_keys(decoder, &facts, KEY_COUNT);
    struct symbol symbol = {read_count_or(decoder, MEMBER(&facts, MIN), 0),
                            read_count_or(decoder, MEMBER(&facts, MAX), -1), *map->key, found[HINT],
                            read_count_or(decoder, MEMBER(&facts, HINT), 0)};
    int64_t inside = symbol.has_hint ? symbol.hint : symbol.min;
    if (inside < symbol.min || (symbol.max >= 0 && inside > symbol.max))
        REJECT(decoder, map, "must have min <= hint <= max");
    return symbol;
}

static bool is_name(struct text text)
{
    enum { MOST_BYTES = 64 };
    for (size_t i = 0; i < text.length; i++)
        if (!is_in_name(text.at[i]) || (text.at[i] & 0x80))
            return false;
    return text.length && text.length <= MOST_BYTES && !is_digit(text.at[0]);
}

static void decode_symbols(struct decoder *decoder, const struct field *map,
                           struct request *request)
{
    if (!field_is(map, MSGPACK_OBJECT_MAP))
        field_mismatch(decoder, map, "a map");
    request->has_symbols = decoder->keeps_expressions = true;
    request->symbol_count = (int)map->object->via.map.size;
    request->symbols = NEW(decoder->scope, struct symbol, request->symbol_count);
    for (int i = 0; i < request->symbol_count; i++) {
        const msgpack_object_kv *pair = &map->object->via.map.ptr[i];
        struct text name = {0};
        if (pair->key.type == MSGPACK_OBJECT_STR)
            name = (struct text){pair->key.via.str.ptr, pair->key.via.str.size};
        if (!is_name(name))
            REJECT(decoder, map, "has the key '%.*s', which is not a name such as s0",
                   TEXT_ARGS(name));
        request->symbols[i] = decode_symbol(decoder, &(struct field){&pair->val, map, &name, 0});
    }
}

/* A worker's answer would have no guards. */
static void keep_only_native(const struct decoder *decoder, struct tiers *tiers)
{
    for (int i = 0; i < tiers->count; i++) {
        if (tiers->at[i] == TIER_NATIVE) {
            *tiers = (struct tiers){1, {TIER_NATIVE}};
            return;
        }
    }
    scope_fail(decoder->scope, ERROR_UNSUPPORTED,
               "%.*s: only the native tier answers a request that has symbols",
               TEXT_ARGS(decoder->op));
}

void decode_request(struct scope *scope, const msgpack_object *object, struct request *request,
                    struct tiers *tiers)
{
    *request = (struct request){0};
    struct setting *setting = &request->setting;
    struct decoder decoder = {.scope = scope, .setting = setting};
    const struct field root = {.object = object};
    const msgpack_object *found[REQUEST_KEY_COUNT];
    struct members members = read_members(&decoder, &root, request_keys, REQUEST_KEY_COUNT, found);

    decode_op(&decoder, &members, REQUEST_KEY_COUNT, request);
    decode_setting(&decoder, &members, setting, tiers);
    if (found[KEY_SYMBOLS]) {
        decode_symbols(&decoder, MEMBER(&members, KEY_SYMBOLS), request);
        keep_only_native(&decoder, tiers);
    }
    decode_arguments(&decoder, &members, request);
}
