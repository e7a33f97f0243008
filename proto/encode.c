#include "proto/encode.h"

#include "core/propagate.h"
#include "proto/encode_explain.h"
#include "proto/encoder.h"
#include "proto/frame.h"
#include "proto/rpc.h"

#include <stdio.h>

static void encode_symbol(const struct encoder *encoder, int64_t index)
{
    const struct symbol *symbol = &encoder->symbols[index];
    char name[16];
    snprintf(name, sizeof name, "u%d", (int)index);
    struct small_map map = begin_map(encoder->out);
    pack_text(key(map, "symbol"), symbol->name.length ? symbol->name : TEXT(name));
    pack_int(key(map, "min"), symbol->min);
    if (symbol->max >= 0)
        pack_int(key(map, "max"), symbol->max);
    if (symbol->has_hint)
        pack_int(key(map, "hint"), symbol->hint);
}

static inline void encode_extent(const struct encoder *encoder, int64_t extent)
{
    if (extent >= 0)
        pack_uint(encoder->out, extent);
    else
        encode_symbol(encoder, -1 - extent);
}

static void encode_extents(const struct encoder *encoder, int ndim, const int64_t *extents)
{
    pack_array(encoder->out, ndim);
    for (int d = 0; d < ndim; d++)
        encode_extent(encoder, extents[d]);
}

void encode_spec(const struct encoder *encoder, struct small_map map, struct spec spec)
{
    int count = encoder->setting->meshes[spec.mesh].ndim;
    bool strided = false;
    pack_array(key(map, "placements"), count);
    for (int m = 0; m < count; m++) {
        encode_placement(map.out, spec.placements[m]);
        strided |= spec.placements[m].kind == PLACE_STRIDED_SHARD;
    }
    if (spec.mesh)
        pack_int(key(map, "mesh"), spec.mesh);
    if (strided && !spec.strided_as_order)
        pack_bool(key(map, "strided_as_order"), false);
}

static void encode_device(struct buffer *out, struct device device)
{
    char text[DEVICE_TEXT_BYTES];
    pack_string(out, device_format(device, text));
}

static inline struct small_map begin_tensor(const struct encoder *encoder,
                                            const struct tensor *tensor)
{
    struct small_map map = begin_map(encoder->out);
    key(map, "size");
    encode_extents(encoder, tensor->ndim, tensor->size);
    if (tensor->stride) {
        key(map, "stride");
        encode_extents(encoder, tensor->ndim, tensor->stride);
    }
    pack_string(key(map, "dtype"), dtype_name(tensor->dtype));
    if (tensor->layout != LAYOUT_STRIDED)
        pack_string(key(map, "layout"), layout_name(tensor->layout));
    return map;
}

static inline void encode_aliasing(const struct encoder *encoder, struct small_map map,
                                   const struct tensor *tensor)
{
    if (tensor->storage_offset) {
        key(map, "storage_offset");
        encode_extent(encoder, tensor->storage_offset);
    }
    if (tensor->is_conj)
        pack_bool(key(map, "is_conj"), true);
    if (tensor->is_neg)
        pack_bool(key(map, "is_neg"), true);
    if (tensor->id != NO_ID)
        pack_int(key(map, "id"), tensor->id);
    pack_int(key(map, "storage"), tensor->storage);
}

static void encode_tensor(const struct encoder *encoder, const struct tensor *tensor)
{
    struct small_map map = begin_tensor(encoder, tensor);
    const struct setting *setting = encoder->setting;
    int usual = setting->mesh_count ? setting->meshes[tensor->spec.mesh].device.type : DEVICE_CPU;
    if (tensor->device.type != usual)
        encode_device(key(map, "device"), tensor->device);

    if (setting->mesh_count) {
        encode_spec(encoder, map, tensor->spec);
        if (tensor->local_size) {
            key(map, "local_size");
            encode_extents(encoder, tensor->ndim, tensor->local_size);
        }
    } else {
        encode_aliasing(encoder, map, tensor);
    }
}

void encode_descriptor(const struct encoder *encoder, const struct tensor *tensor)
{
    struct small_map map = begin_tensor(encoder, tensor);
    encode_device(key(map, "device"), tensor->device);
    if (encoder->setting->mesh_count)
        encode_spec(encoder, map, tensor->spec);
    else
        encode_aliasing(encoder, map, tensor);
}

static void encode_values(const struct encoder *encoder, struct values values);

static void encode_value(const struct encoder *encoder, const struct value *value)
{
    struct buffer *out = encoder->out;
    switch (value->kind) {
    case VALUE_NIL:
    case VALUE_OPAQUE:
        pack_nil(out);
        break;
    case VALUE_BOOL:
        pack_bool(out, value->integer);
        break;
    case VALUE_INT:
        pack_int(out, value->integer);
        break;
    case VALUE_FLOAT:
        pack_double(out, value->real);
        break;
    case VALUE_COMPLEX:
        pack_array(key(begin_map(out), "complex"), 2);
        pack_double(out, value->real);
        pack_double(out, value->imag);
        break;
    case VALUE_TEXT:
        pack_text(out, value->text);
        break;
    case VALUE_SYMBOL:
        pack_text(key(begin_map(out), "symbol"), value->text);
        break;
    case VALUE_LIST:
        encode_values(encoder, value->list);
        break;
    case VALUE_TENSOR:
        if (encoder->tensors_as_nil ||
            (encoder->setting->mesh_count && !value->tensor->spec.placements))
            pack_nil(out);
        else
            encode_tensor(encoder, value->tensor);
        break;
    case VALUE_INTS:
        encode_ints(out, value->ints);
        break;
    case VALUE_DTYPE:
        pack_string(out, dtype_name(value->integer));
        break;
    case VALUE_DEVICE:
        encode_device(out, value->device);
        break;
    case VALUE_LAYOUT:
        pack_string(out, layout_name((int)value->integer));
        break;
    case VALUE_FORMAT:
        pack_string(out, memory_format_name(value->integer));
        break;
    }
}

static void encode_values(const struct encoder *encoder, struct values values)
{
    pack_array(encoder->out, values.count);
    for (int i = 0; i < values.count; i++)
        encode_value(encoder, &values.at[i]);
}

static void encode_sharding(struct encoder encoder, struct small_map map, const struct reply *reply)
{
    pack_array(key(map, "inputs"), reply->input_count);
    for (int i = 0; i < reply->input_count; i++)
        encode_spec(&encoder, begin_map(map.out), reply->inputs[i]);
    if (reply->local_call.op) {
        struct small_map call = begin_map(key(map, "local_call"));
        pack_string(key(call, "op"), reply->local_call.op);
        key(call, "args");
        encoder.tensors_as_nil = true;
        encode_values(&encoder, reply->local_call.args);
    }
    const struct correction *correction = &reply->correction;
    if (correction->departure) {
        pack_string(key(map, "corrected"), correction->why);
        pack_string(key(map, "correction"), departure_name(correction->departure));
    }
    if (correction->departure == RUNS_REPLICATED)
        pack_int(key(map, "gathered_bytes"), correction->gathered_bytes);
}

struct small_map encode_tier_reply(struct buffer *out, const struct setting *setting,
                                   const struct reply *reply, const char *tier)
{
    struct encoder encoder = {out, setting, reply->symbols, false};
    struct small_map map = begin_map(out);
    key(map, "outputs");
    encode_values(&encoder, reply->outputs);
    if (setting->mesh_count)
        encode_sharding(encoder, map, reply);
    if (!setting->mesh_count && reply->mutated_count)
        encode_ints(key(map, "mutated"), (struct ints){reply->mutated_count, reply->mutated});
    if (!setting->mesh_count && reply->changed.count) {
        key(map, "changed");
        encode_values(&encoder, reply->changed);
    }
    if (reply->has_guards)
        pack_array(key(map, "guards"), reply->guard_count);
    for (int i = 0; i < reply->guard_count; i++)
        pack_string(out, reply->guards[i]);
    pack_string(key(map, "tier"), tier);
    if (reply->explanation)
        encode_explanation(key(map, "explain"), reply);
    return map;
}

void encode_reply(struct buffer *out, const struct setting *setting, const struct reply *reply)
{
    encode_tier_reply(out, setting, reply, "native");
}

void encode_hello(struct buffer *out)
{
    struct small_map map = begin_map(out);
    pack_int(key(map, "protocol"), PROTOCOL_VERSION);
    pack_string(key(map, "version"), SHARDPROP_VERSION);
    pack_string(key(map, "torch"), release_versions[NEWEST_RELEASE]);
    pack_array(key(map, "releases"), RELEASE_COUNT);
    for (enum release release = 0; release < RELEASE_COUNT; release++)
        pack_string(out, release_versions[release]);
    pack_string(key(map, "rules"), rules_digest);
    struct small_map limits = begin_map(key(map, "limits"));
    pack_int(key(limits, "bytes"), MAX_FRAME_BYTES);
    pack_int(key(limits, "values"), MAX_FRAME_VALUES);
    pack_int(key(limits, "levels"), MAX_FRAME_LEVELS);
    pack_int(key(limits, "dims"), MAX_DIMS);
    pack_int(key(limits, "mesh_dims"), MAX_MESH_DIMS);
    pack_int(key(limits, "tensors"), MAX_TENSORS);
}

void encode_ops(struct buffer *out, const struct catalog *catalog)
{
    int count = 0;
    for (int i = 0; i < schema_count; i++)
        count += catalog_at(catalog, NEWEST_RELEASE, i) != NULL;
    pack_array(out, count);
    for (int i = 0; i < schema_count; i++) {
        const struct op *op = catalog_at(catalog, NEWEST_RELEASE, i);
        if (!op)
            continue;
        struct small_map map = begin_map(out);
        pack_string(key(map, "op"), op->schema->name);
        pack_bool(key(map, "metadata"), op_covered(op, false));
        pack_bool(key(map, "sharding"), op_covered(op, true));
    }
}
