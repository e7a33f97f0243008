#include "tests/fuzz/draw.h"

#include "core/propagate.h"

#include <stdio.h>

enum { MOST_DIMS = 5 };

/* What the arguments of one call have in common. */
struct theme {
    struct dice *dice;
    int ndim, length; /* of tensors, and of lists of them */
    int64_t size[MOST_DIMS];
    const char *dtype, *device;
    int mesh_ndim;
};

/* `names` has a space on both sides of each. */
static bool is_named(const struct parameter *parameter, const char *names)
{
    char spaced[80];
    snprintf(spaced, sizeof spaced, " %s ", parameter->name);
    return strstr(names, spaced);
}

int64_t draw_huge(struct dice *dice)
{
    static const int powers[] = {15, 16, 20, 29, 30, 30, 31, 32, 40, 53, 59, 60, 61, 62, 63, 63};
    uint64_t value = ((uint64_t)1 << PICK(dice, powers)) - roll(dice, 2);
    return (int64_t)(one_in(dice, 6) ? -value : value);
}

json_t *draw_dtype(struct dice *dice)
{
    int count = one_in(dice, 4) ? DTYPE_COUNT - 1 : DTYPE_COMPLEX128;
    return json_string(dtype_name(DTYPE_NONE + 1 + roll(dice, count)));
}

json_t *draw_device(struct dice *dice)
{
    static const char *const devices[] = {"cpu", "cuda", "cuda:1", "meta", "xla"};
    return json_string(PICK(dice, devices));
}

json_t *draw_word(struct dice *dice)
{
    static const char *const words[] = {
        "none", "tanh",  "floor", "trunc", "L",     "U",    "reduced", "complete", "r",
        "sum",  "prod",  "mean",  "amax",  "amin",  "max",  "min",     "add",      "multiply",
        "left", "right", "gelsd", "gels",  "ortho", "same", "valid",   "linear",   "",
    };
    return json_string(PICK(dice, words));
}

json_t *draw_number(struct dice *dice)
{
    static const double reals[] = {0, 0.5, 1, 2, -1, 1e-5, 1e-300, 1e18, 0x1p63, 1e300, -1e300};
    static const char *const names[] = {"inf", "-inf", "nan"};
    switch (roll(dice, 8)) {
    case 0:
        return json_boolean(one_in(dice, 2));
    case 1:
        return json_pack("{ss}", "float", PICK(dice, names));
    case 2:
        return json_pack("{s[fi]}", "complex", PICK(dice, reals), 1);
    case 3:
        return json_integer(draw_huge(dice));
    case 4:
        return json_integer(roll(dice, 5) - 1);
    default:
        return json_real(PICK(dice, reals));
    }
}

json_t *draw_placement(struct dice *dice, int ndim)
{
    static const char *const partials[] = {"P(sum)",    "P(sum)",      "P(avg)",
                                           "P(max)",    "P(min)",      "P(product)",
                                           "_NormP(2)", "_NormP(inf)", "MaskP(sum,[4,4],0)"};
    int kind = roll(dice, 10);
    if (kind < 2)
        return json_string(PICK(dice, partials));
    if (kind < 5 || !ndim)
        return json_string("R");
    int dim = roll(dice, ndim);
    if (kind < 9)
        return json_sprintf("S(%d)", dim);
    int64_t factor = one_in(dice, 10) ? draw_huge(dice) : 2 + roll(dice, 3);
    return json_sprintf("_S(%d,%" JSON_INTEGER_FORMAT ")", dim, (json_int_t)factor);
}

static json_t *repeated(int count, int64_t value)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(value));
    return list;
}

static json_t *last_sizes(const struct theme *theme, int count)
{
    json_t *list = json_array();
    for (int d = count < theme->ndim ? theme->ndim - count : 0; d < theme->ndim; d++)
        json_array_append_new(list, json_integer(theme->size[d]));
    return list;
}

static json_t *draw_size(const struct theme *theme, const struct parameter *parameter)
{
    static const char vectors[] =
        " weight bias running_mean running_var running_variance save_mean save_invstd "
        "save_var_transform vec vec1 vec2 index indices offsets target tau pivots boundaries ";
    struct dice *dice = theme->dice;
    if (parameter->flags & PARAMETER_OUT && !one_in(dice, 3))
        return repeated(1, 0);
    if (is_named(parameter, " total_weight scalars grad_scale found_inf lr state_steps "))
        return json_array();
    if (is_named(parameter, vectors) && one_in(dice, 2))
        return last_sizes(theme, 1);
    return last_sizes(theme, one_in(dice, 5) ? roll(dice, theme->ndim + 1) : theme->ndim);
}

static json_t *draw_tensor(const struct theme *theme, const struct parameter *parameter)
{
    static const char integers[] = " index indices offsets lengths repeats offset2bag bag_size "
                                   "max_indices maximum_indices sorter ";
    static const char narrow[] = " pivots LU_pivots info offs ";
    struct dice *dice = theme->dice;
    const char *dtype = theme->dtype;
    if (is_named(parameter, integers) || (is_named(parameter, " target ") && one_in(dice, 2)))
        dtype = "int64";
    else if (is_named(parameter, narrow))
        dtype = "int32";
    else if (is_named(parameter, " mask condition "))
        dtype = "bool";

    json_t *size = draw_size(theme, parameter);
    json_t *tensor = json_pack("{soss}", "size", size, "dtype", dtype);
    if (one_in(dice, 20))
        json_object_set_new(tensor, "dtype", draw_dtype(dice));
    if (theme->mesh_ndim) {
        json_t *placements = json_array();
        for (int m = 0; m < theme->mesh_ndim; m++)
            json_array_append_new(placements, draw_placement(dice, (int)json_array_size(size)));
        json_object_set_new(tensor, "placements", placements);
    } else if (theme->device) {
        json_object_set_new(tensor, "device", json_string(theme->device));
    }
    return tensor;
}

static json_t *draw_ints(const struct theme *theme, const struct parameter *parameter)
{
    struct dice *dice = theme->dice;
    int spatial = theme->ndim > 2 ? theme->ndim - 2 : 1;
    int count = parameter->length > 1 ? parameter->length : spatial;
    if (is_named(parameter, " dim dims ")) {
        json_t *dims = json_array();
        for (int d = theme->ndim - 1, last = roll(dice, theme->ndim + 1) / 2; d >= last; d--)
            json_array_append_new(dims, json_integer(d));
        return dims;
    }
    if (one_in(dice, 6))
        return repeated(roll(dice, MOST_DIMS), roll(dice, 3));
    if (is_named(parameter, " padding output_padding "))
        return repeated(count, 0);
    if (is_named(parameter, " kernel_size stride dilation "))
        return repeated(one_in(dice, 4) ? theme->ndim : count, 1);
    if (is_named(parameter, " output_size "))
        return last_sizes(theme, count);
    return last_sizes(theme, one_in(dice, 3) ? 1 : theme->ndim);
}

static json_t *draw_list(const struct theme *theme, const struct parameter *parameter);

static json_t *draw_value(const struct theme *theme, const struct parameter *parameter, int type)
{
    struct dice *dice = theme->dice;
    switch (type) {
    case TYPE_TENSOR:
        return draw_tensor(theme, parameter);
    case TYPE_SCALAR:
        return one_in(dice, 5) ? draw_number(dice) : json_integer(1 + roll(dice, 2));
    case TYPE_INT:
        if (theme->ndim && one_in(dice, 4))
            return json_integer(theme->size[0]);
        return json_integer(one_in(dice, 2) ? 1 : roll(dice, 4) - 1);
    case TYPE_INTS:
        return draw_ints(theme, parameter);
    case TYPE_FLOAT:
        return json_real(0.5 * roll(dice, 4));
    case TYPE_BOOL:
        return json_boolean(one_in(dice, 2));
    case TYPE_STRING:
        return draw_word(dice);
    case TYPE_DTYPE:
        return one_in(dice, 2) ? json_string(theme->dtype) : draw_dtype(dice);
    case TYPE_DEVICE:
        return draw_device(dice);
    case TYPE_LAYOUT:
        return json_string(layout_name(one_in(dice, 10)));
    case TYPE_FORMAT:
        return json_string(memory_format_name(roll(dice, FORMAT_CHANNELS_LAST_3D + 1)));
    case TYPE_OBJECT:
        return json_null();
    default:
        return draw_list(theme, parameter);
    }
}

static json_t *draw_list(const struct theme *theme, const struct parameter *parameter)
{
    static const int element_types[] = {
        [TYPE_TENSORS] = TYPE_TENSOR, [TYPE_OPTIONAL_TENSORS] = TYPE_TENSOR,
        [TYPE_SCALARS] = TYPE_SCALAR, [TYPE_FLOATS] = TYPE_FLOAT,
        [TYPE_BOOLS] = TYPE_BOOL,
    };
    json_t *list = json_array();
    for (int i = parameter->length ? parameter->length : theme->length; i > 0; i--) {
        bool nil = parameter->type == TYPE_OPTIONAL_TENSORS && one_in(theme->dice, 3);
        json_array_append_new(
            list, nil ? json_null() : draw_value(theme, parameter, element_types[parameter->type]));
    }
    return list;
}

static struct theme draw_theme(struct dice *dice, bool sharded)
{
    static const int ndims[] = {0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5};
    static const int64_t sizes[] = {0, 1, 1, 2, 2, 3, 4, 4, 7, 8, 16};
    static const char *const dtypes[] = {"float32", "float32", "float32",   "bfloat16",
                                         "int64",   "bool",    "complex64", "float64"};
    struct theme theme = {dice, .ndim = PICK(dice, ndims)};
    theme.length = 1 + roll(dice, 3);
    theme.dtype = PICK(dice, dtypes);
    theme.device = one_in(dice, 5) ? "cuda" : NULL;
    theme.mesh_ndim = sharded ? 1 + roll(dice, 2) : 0;
    /* Most ops accept tensors that have one size in every dimension. */
    bool cube = !one_in(dice, 3);
    for (int d = 0; d < theme.ndim; d++)
        theme.size[d] = d && cube ? theme.size[0] : PICK(dice, sizes);
    return theme;
}

static json_t *draw_meshes(const struct theme *theme)
{
    json_t *shape = json_array(), *coordinate = json_array();
    for (int m = 0; m < theme->mesh_ndim; m++) {
        int size = 1 + roll(theme->dice, 4);
        json_array_append_new(shape, json_integer(size));
        json_array_append_new(coordinate, json_integer(roll(theme->dice, size)));
    }
    return json_pack("[{sososs*}]", "shape", shape, "coordinate", coordinate, "device",
                     theme->device);
}

static json_t *draw_call(const struct theme *theme, const struct schema *schema)
{
    json_t *args = json_array(), *kwargs = json_object();
    for (size_t i = 0; i < schema->parameter_count; i++) {
        const struct parameter *parameter = &schema->parameters[i];
        if (parameter->default_value && !one_in(theme->dice, 3))
            continue;
        bool nil = parameter->flags & PARAMETER_OPTIONAL && one_in(theme->dice, 2);
        json_t *value = nil ? json_null() : draw_value(theme, parameter, parameter->type);
        if (parameter->flags & PARAMETER_KEYWORD || json_array_size(args) < i)
            json_object_set_new(kwargs, parameter->name, value);
        else
            json_array_append_new(args, value);
    }
    return json_pack("{sssoso}", "op", schema->name, "args", args, "kwargs", kwargs);
}

json_t *draw_request(struct dice *dice, const struct schema *schema, bool sharded)
{
    struct theme theme = draw_theme(dice, sharded);
    json_t *request = draw_call(&theme, schema);
    if (sharded)
        json_object_set_new(request, "meshes", draw_meshes(&theme));
    int releases = schema->last_release - schema->first_release + 1;
    json_object_set_new(
        request, "torch",
        json_string(release_versions[schema->first_release + roll(dice, releases)]));
    return request;
}

const struct schema *draw_schema(struct dice *dice, const struct catalog *catalog, bool sharded)
{
    for (;;) {
        const struct op *op = catalog_at(catalog, NEWEST_RELEASE, roll(dice, schema_count));
        if (op && op_covered(op, sharded))
            return op->schema;
    }
}

/* Replaces each tensor in the list with the name of a new input, or of something earlier. */
static void refer_to_names(struct dice *dice, json_t *list, json_t *inputs, json_t *names)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *value = json_array_get(list, i);
        refer_to_names(dice, value, inputs, names);
        if (!json_object_get(value, "size"))
            continue;
        json_t *name;
        if (json_array_size(names) && one_in(dice, 2)) {
            name = json_array_get(names, roll(dice, json_array_size(names)));
        } else {
            name = json_sprintf("input%zu", json_array_size(names));
            json_array_append_new(names, name);
            json_object_set(inputs, json_string_value(name), value);
        }
        json_t *placements = one_in(dice, 8) ? json_object_get(value, "placements") : NULL;
        json_array_set_new(list, i,
                           json_pack("{sssisO*}", "ref", json_string_value(name), "output",
                                     one_in(dice, 16), "placements", placements));
    }
}

/* Half are ops that take nearly anything or alias their inputs, so that graphs get to their end. */
static const struct schema *draw_node_schema(struct dice *dice, const struct catalog *catalog,
                                             bool sharded)
{
    static const char *const names[] = {
        "aten.mul.Tensor",      "aten.add_.Tensor",          "aten.add.out",
        "aten.sum.default",     "aten.t_.default",           "aten.split.Tensor",
        "aten.detach.default",  "aten.cat.default",          "aten.ones.default",
        "aten.nonzero.default", "aten._foreach_mul_.Scalar",
    };
    const char *name = PICK(dice, names);
    return one_in(dice, 2) ? catalog_find(catalog, NEWEST_RELEASE, TEXT(name))->schema
                           : draw_schema(dice, catalog, sharded);
}

static json_t *draw_range(struct dice *dice, int least, int most)
{
    int begin = least + roll(dice, most - least + 1);
    return json_pack("[ii]", begin, begin + roll(dice, most - begin + 1));
}

/* Every input is a parameter, and the one output is the gradient of some. */
static json_t *draw_step(struct dice *dice, json_t *inputs, int node_count)
{
    static const char *const levels[] = {"none", "selective", "full"};
    json_t *units = json_array(), *parameters = json_array(), *batch = json_object();
    int turn = roll(dice, node_count);
    for (int left = roll(dice, 3); left >= 0; left--)
        json_array_append_new(units, json_pack("{soso}", "forward", draw_range(dice, 0, turn),
                                               "backward", draw_range(dice, turn, node_count)));
    for (void *at = json_object_iter(inputs); at; at = json_object_iter_next(inputs, at)) {
        const char *name = json_object_iter_key(at);
        json_array_append_new(parameters, json_pack("{sssiso*}", "input", name, "unit",
                                                    roll(dice, json_array_size(units)), "gradient",
                                                    one_in(dice, 2) ? json_integer(0) : NULL));
        if (one_in(dice, 8))
            json_object_set_new(batch, name, json_integer(0));
    }
    json_t *module = json_pack("{s[ii]s[ii]sisi}", "forward", 0, turn, "backward", turn, node_count,
                               "recomputed_at", turn, "recomputed_end", roll(dice, turn + 1));
    return json_pack("{s[i]sososos[o]ssss}", "data_dims", 0, "batch", batch, "units", units,
                     "parameters", parameters, "checkpointed", module, "checkpointing",
                     PICK(dice, levels), "optimizer", "adamw");
}

json_t *draw_graph(struct dice *dice, const struct catalog *catalog)
{
    bool sharded = !one_in(dice, 4);
    struct theme theme = draw_theme(dice, sharded);
    json_t *inputs = json_object(), *nodes = json_array(), *names = json_array();
    char name[16];
    for (int left = roll(dice, 4); left >= 0; left--) {
        json_t *node = draw_call(&theme, draw_node_schema(dice, catalog, sharded));
        refer_to_names(dice, json_object_get(node, "args"), inputs, names);
        snprintf(name, sizeof name, "node%d", left);
        json_object_set_new(node, "name", json_string(name));
        json_array_append_new(names, json_string(name));
        json_array_append_new(nodes, node);
    }
    json_decref(names);
    json_t *output = json_pack("{sssi}", "ref", name, "output", 0);
    json_t *graph = json_pack("{sosos[o]}", "inputs", inputs, "nodes", nodes, "outputs", output);
    if (sharded) {
        json_t *placements = json_array();
        for (int m = 0; m < theme.mesh_ndim; m++)
            json_array_append_new(placements, draw_placement(dice, theme.ndim));
        json_object_set_new(output, "placements", placements);
        json_object_set_new(graph, "meshes", draw_meshes(&theme));
        if (one_in(dice, 2))
            json_object_set_new(graph, "step",
                                draw_step(dice, inputs, (int)json_array_size(nodes)));
    } else if (one_in(dice, 2)) {
        json_object_set_new(graph, "gpu", json_string("a100"));
    }
    return graph;
}
