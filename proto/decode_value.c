#include "proto/decode_value.h"

#include "core/meta/strides.h"
#include "proto/keys.h"
#include "proto/torch_desc.h"
#include "proto/unknown_keys.h"

#include <inttypes.h>
#include <math.h>

static double read_float_name(const struct decoder *decoder, const struct field *field)
{
    static const char *const names[] = {"inf", "-inf", "nan"};
    static const double values[] = {INFINITY, -INFINITY, NAN};
    int index = text_find(read_text(decoder, field), names, 3);
    if (index < 0)
        REJECT(decoder, field, "must be \"inf\", \"-inf\" or \"nan\"");
    return values[index];
}

static void check_range(const struct decoder *decoder, const struct members *symbol)
{
    for (int key = KEY_MIN; key <= KEY_HINT; key++)
        if (!field_is(MEMBER(symbol, key), MSGPACK_OBJECT_NEGATIVE_INTEGER))
            read_count_or(decoder, MEMBER(symbol, key), 0);
    const msgpack_object *min = symbol->found[KEY_MIN], *max = symbol->found[KEY_MAX];
    if (min && max && min->via.i64 > max->via.i64)
        REJECT(decoder, symbol->map, "has a min above its max");
}

static double read_complex_part(struct decoder *decoder, const struct field *field)
{
    struct value part = {0};
    decode_value(decoder, field, &part);
    if (part.kind != VALUE_INT && part.kind != VALUE_FLOAT)
        field_mismatch(decoder, field, "a real number");
    return number_of(&part);
}

/* False if the map stands for no number. */
static bool decode_number_map(struct decoder *decoder, const struct field *map, struct value *value)
{
    const msgpack_object *found[NUMBER_KEY_COUNT];
    struct members number = read_members(decoder, map, number_keys, NUMBER_KEY_COUNT, found);
    if (found[KEY_FLOAT]) {
        value->kind = VALUE_FLOAT;
        value->real = read_float_name(decoder, MEMBER(&number, KEY_FLOAT));
    } else if (found[KEY_COMPLEX]) {
        const struct field *parts = MEMBER(&number, KEY_COMPLEX);
        if (read_list(decoder, parts) != 2)
            REJECT(decoder, parts, "must be [real, imaginary]");
        value->kind = VALUE_COMPLEX;
        value->real = read_complex_part(decoder, ELEMENT(parts, 0));
        value->imag = read_complex_part(decoder, ELEMENT(parts, 1));
    } else if (found[KEY_SYMBOL]) {
        value->text = read_text(decoder, MEMBER(&number, KEY_SYMBOL));
        check_range(decoder, &number);
        value->kind = VALUE_SYMBOL;
    }
    if (value->kind != VALUE_NIL)
        require_known_keys(decoder, &number, NUMBER_KEY_COUNT);
    return value->kind != VALUE_NIL;
}

/* A size, stride or offset. A symbol reads as 1, and marks the tensor. */
static inline int64_t read_extent(struct decoder *decoder, const struct field *field,
                                  struct tensor *tensor)
{
    bool printed_symbol = decoder->in_torch_desc && field_is(field, MSGPACK_OBJECT_STR);
    if (!printed_symbol && !field_is(field, MSGPACK_OBJECT_MAP))
        return read_count(decoder, field);
    struct value value = {0};
    if (!printed_symbol &&
        (!decode_number_map(decoder, field, &value) || value.kind != VALUE_SYMBOL))
        REJECT(decoder, field, "must be an integer or a symbol");
    tensor->symbolic = true;
    return 1;
}

static void read_extents(struct decoder *decoder, const struct field *list, struct tensor *tensor,
                         int64_t *extents)
{
    for (int d = 0; d < tensor->ndim; d++)
        extents[d] = read_extent(decoder, ELEMENT(list, d), tensor);
}

static struct text expression_in(struct decoder *decoder, const struct field *field)
{
    struct value value = {0};
    if (field->object)
        decode_value(decoder, field, &value);
    return value.kind == VALUE_SYMBOL || value.kind == VALUE_TEXT ? value.text : (struct text){0};
}

static struct text *expressions_in(struct decoder *decoder, const struct field *list, int count)
{
    struct text *expressions = list->object ? NEW(decoder->scope, struct text, count) : NULL;
    for (int d = 0; expressions && d < count; d++)
        expressions[d] = expression_in(decoder, ELEMENT(list, d));
    return expressions;
}

static void keep_expressions(struct decoder *decoder, const struct members *members,
                             struct tensor *tensor)
{
    struct expressions *kept = NEW(decoder->scope, struct expressions, 1);
    kept->size = expressions_in(decoder, MEMBER(members, KEY_SIZE), tensor->ndim);
    kept->stride = expressions_in(decoder, MEMBER(members, KEY_STRIDE), tensor->ndim);
    kept->storage_offset = expression_in(decoder, MEMBER(members, KEY_STORAGE_OFFSET));
    tensor->expressions = kept;
}

static void decode_extents(struct decoder *decoder, const struct members *members,
                           struct tensor *tensor)
{
    const struct field *size = MEMBER(members, KEY_SIZE), *stride = MEMBER(members, KEY_STRIDE);
    const struct field *offset = MEMBER(members, KEY_STORAGE_OFFSET);
    read_extents(decoder, size, tensor, tensor->size);
    if (offset->object)
        tensor->storage_offset = read_extent(decoder, offset, tensor);
    if (stride->object) {
        int count = read_list(decoder, stride);
        if (count != tensor->ndim)
            REJECT(decoder, stride, "has %d entries, but size has %d", count, tensor->ndim);
        read_extents(decoder, stride, tensor, tensor->stride);
        if (tensor_fits(tensor))
            return;
    }
    if (!sizes_fit(sizes_of(tensor), tensor->dtype))
        REJECT(decoder, size, "overflows: the tensor would be over 2^63 bytes");
    if (!stride->object)
        set_format(tensor, FORMAT_CONTIGUOUS);
    if (!tensor_fits(tensor))
        REJECT(decoder, members->map, "has a stride or storage_offset that overflows 2^63 bytes");
}

static void decode_placement(const struct decoder *decoder, const struct field *field, int ndim,
                             struct placement *placement)
{
    struct text text = read_text(decoder, field);
    if (!placement_parse(decoder->scope, text, placement))
        REJECT(decoder, field, "'%.*s' is not a placement, such as R, S(0), P(sum) or _S(0,2)",
               TEXT_ARGS(text));
    if (!is_shard(*placement))
        return;
    if (placement->dim < -ndim || placement->dim >= ndim)
        REJECT(decoder, field, "shards dimension %d of a tensor that has %d", placement->dim, ndim);
    if (placement->dim < 0)
        placement->dim += ndim;
}

inline struct spec decode_spec(const struct decoder *decoder, const struct members *members,
                               int usual_mesh, int ndim)
{
    int64_t index = read_count_or(decoder, MEMBER(members, KEY_MESH), usual_mesh);
    if (index >= decoder->setting->mesh_count)
        REJECT(decoder, MEMBER(members, KEY_MESH), "is %" PRId64 ", but the last of meshes is %d",
               index, decoder->setting->mesh_count - 1);
    const struct mesh *mesh = &decoder->setting->meshes[index];

    const struct field *list = MEMBER(members, KEY_PLACEMENTS);
    int count = !list->object && decoder->replicates ? mesh->ndim : read_list(decoder, list);
    if (count != mesh->ndim)
        REJECT(decoder, list, "has %d entries, but needs one for each of %d mesh dimensions", count,
               mesh->ndim);
    struct placement *placements = NEW(decoder->scope, struct placement, count);
    for (int m = 0; m < count && list->object; m++)
        decode_placement(decoder, ELEMENT(list, m), ndim, &placements[m]);

    bool as_order = read_bool_or(decoder, MEMBER(members, KEY_STRIDED_AS_ORDER), true);
    return (struct spec){placements, (int)index, as_order};
}

static uint8_t read_layout(const struct decoder *decoder, const struct field *field)
{
    struct text name = read_text(decoder, field);
    text_skip(&name, "torch.");
    int layout = layout_parse(name);
    if (layout < 0)
        REJECT(decoder, field, "'%.*s' is not a layout, such as strided", TEXT_ARGS(name));
    return (uint8_t)layout;
}

static struct tensor *decode_tensor(struct decoder *decoder, const struct members *members)
{
    if (++decoder->tensor_count > MAX_TENSORS)
        field_fail(decoder, members->map, ERROR_LIMIT, "is over the limit of %d tensors",
                   MAX_TENSORS);
    int ndim = read_list(decoder, MEMBER(members, KEY_SIZE));
    if (ndim > MAX_DIMS)
        field_fail(decoder, MEMBER(members, KEY_SIZE), ERROR_LIMIT,
                   "has %d dimensions, over the limit of %d", ndim, MAX_DIMS);

    struct tensor *tensor =
        scope_alloc(decoder->scope, 1, sizeof *tensor + 2 * sizeof(int64_t) * (size_t)ndim);
    tensor->ndim = ndim;
    tensor->size = (int64_t *)(tensor + 1);
    tensor->stride = tensor->size + ndim;
    tensor->dtype = read_dtype(decoder, MEMBER(members, KEY_DTYPE));
    decoder->in_torch_desc = members->found[KEY_DESCRIBER_ID];
    decode_extents(decoder, members, tensor);
    if (tensor->symbolic && decoder->keeps_expressions)
        keep_expressions(decoder, members, tensor);
    tensor->id = read_count_or(decoder, MEMBER(members, KEY_ID), NO_ID);
    tensor->storage = read_count_or(decoder, MEMBER(members, KEY_STORAGE), NO_ID);
    tensor->is_conj = read_bool_or(decoder, MEMBER(members, KEY_IS_CONJ), false);
    tensor->is_neg = read_bool_or(decoder, MEMBER(members, KEY_IS_NEG), false);
    if (decoder->setting->mesh_count) {
        tensor->spec = decode_spec(decoder, members, 0, ndim);
        tensor->device = decoder->setting->meshes[tensor->spec.mesh].device;
    } else if (members->found[KEY_PLACEMENTS]) {
        REJECT(decoder, members->map, "has placements, but the request has no meshes");
    }
    if (members->found[KEY_DEVICE])
        tensor->device = read_device(decoder, MEMBER(members, KEY_DEVICE));
    if (members->found[KEY_LAYOUT])
        tensor->layout = read_layout(decoder, MEMBER(members, KEY_LAYOUT));
    if (members->has_others || dtype_in(tensor->dtype, QUANTIZED))
        refuse_wrapped_kinds(decoder, members->map, tensor);
    return tensor;
}

static void decode_map(struct decoder *decoder, const struct field *map, struct value *value)
{
    const msgpack_object *found[TENSOR_KEY_COUNT];
    struct members members = read_members(decoder, map, tensor_keys, TENSOR_KEY_COUNT, found);
    if (!found[KEY_SIZE] && decode_number_map(decoder, map, value))
        return;
    if (members.has_others)
        require_tensor_keys(decoder, map);
    *value = tensor_value(decode_tensor(decoder, &members));
}

struct values decode_values(struct decoder *decoder, const struct field *list)
{
    int count = read_list(decoder, list);
    struct value *values = NEW(decoder->scope, struct value, count);
    for (int i = 0; i < count; i++)
        decode_value(decoder, ELEMENT(list, i), &values[i]);
    return (struct values){count, values};
}

void decode_value(struct decoder *decoder, const struct field *field, struct value *value)
{
    const msgpack_object_union *via = &field->object->via;
    switch (field->object->type) {
    case MSGPACK_OBJECT_NIL:
        return;
    case MSGPACK_OBJECT_BOOLEAN:
        value->kind = VALUE_BOOL;
        value->integer = via->boolean;
        return;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        value->kind = via->u64 > INT64_MAX ? VALUE_OPAQUE : VALUE_INT;
        value->integer = via->i64;
        return;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        value->kind = VALUE_INT;
        value->integer = via->i64;
        return;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        value->kind = VALUE_FLOAT;
        value->real = via->f64;
        return;
    case MSGPACK_OBJECT_STR:
        value->kind = VALUE_TEXT;
        value->text = read_text(decoder, field);
        return;
    case MSGPACK_OBJECT_ARRAY:
        value->kind = VALUE_LIST;
        value->list = decode_values(decoder, field);
        return;
    case MSGPACK_OBJECT_MAP:
        if (!decoder->read_operand || !decoder->read_operand(decoder, field, value))
            decode_map(decoder, field, value);
        return;
    default:
        field_mismatch(decoder, field, "nil, a boolean, a number, a string, a list or a tensor");
    }
}
