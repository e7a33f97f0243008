/* The keys of a request's maps, the commonest first. */
#pragma once

#include "core/base/text.h"

#define KEY(string)                \
    {                              \
        string, sizeof(string) - 1 \
    }

enum {
    KEY_OP,
    KEY_ARGS,
    KEY_KWARGS,
    KEY_MESHES,
    KEY_TIERS,
    KEY_DEFAULT_DTYPE,
    KEY_TORCH,
    KEY_EXPLAIN,
    KEY_GATHER_LIMIT,
    SETTINGS_END, /* from KEY_MESHES to here, a graph has them too */
    KEY_SYMBOLS = SETTINGS_END,
    REQUEST_KEY_COUNT,
};

static const struct text request_keys[REQUEST_KEY_COUNT] = {
    KEY("op"),           KEY("args"),          KEY("kwargs"), KEY("meshes"),
    KEY("tiers"),        KEY("default_dtype"), KEY("torch"),  KEY("explain"),
    KEY("gather_limit"), KEY("symbols"),
};

enum {
    KEY_SHAPE,
    KEY_MESH_DEVICE,
    KEY_DEVICES_PER_HOST,
    KEY_COORDINATE,
    KEY_NAMES,
    MESH_KEY_COUNT
};

static const struct text mesh_keys[MESH_KEY_COUNT] = {
    KEY("shape"),      KEY("device"), KEY("devices_per_host"),
    KEY("coordinate"), KEY("names"), /* for people */
};

enum {
    KEY_SIZE,
    KEY_STRIDE,
    KEY_DTYPE,
    KEY_PLACEMENTS,
    KEY_ID,
    KEY_STORAGE,
    KEY_STORAGE_OFFSET,
    KEY_MESH,
    KEY_DEVICE,
    KEY_STRIDED_AS_ORDER,
    KEY_LAYOUT,
    KEY_IS_CONJ,
    KEY_IS_NEG,
    KEY_DESCRIBER_ID, /* from here on, keys that nobody types */
    KEY_LOCAL_SIZE,   /* an output may be the next request's argument as it is */
    TENSOR_KEY_COUNT,
};

static const struct text tensor_keys[TENSOR_KEY_COUNT] = {
    KEY("size"),   KEY("stride"),           KEY("dtype"),          KEY("placements"),
    KEY("id"),     KEY("storage"),          KEY("storage_offset"), KEY("mesh"),
    KEY("device"), KEY("strided_as_order"), KEY("layout"),         KEY("is_conj"),
    KEY("is_neg"), KEY("describer_id"),     KEY("local_size"),
};

/* The maps that stand for a number. */
enum { KEY_COMPLEX, KEY_FLOAT, KEY_SYMBOL, KEY_MIN, KEY_MAX, KEY_HINT, NUMBER_KEY_COUNT };

static const struct text number_keys[NUMBER_KEY_COUNT] = {
    KEY("complex"), KEY("float"), KEY("symbol"), KEY("min"), KEY("max"), KEY("hint"),
};
