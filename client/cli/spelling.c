#include "client/cli/spelling.h"

#include "core/meta/tensor.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

enum { NAME_BYTES = 256 };

struct alias {
    const char *written, *name;
};

static const char *look_up(const struct alias *aliases, struct text written)
{
    for (; aliases->written; aliases++)
        if (strlen(aliases->written) == written.length &&
            !strncasecmp(aliases->written, written.at, written.length))
            return aliases->name;
    return NULL;
}

/* Copies a string without its spaces and quotes. Empty if it is no string or too long for a name.
 */
static struct text squeeze(const json_t *name, char copy[NAME_BYTES])
{
    size_t length = 0;
    if (json_is_string(name) && json_string_length(name) < NAME_BYTES)
        for (const char *at = json_string_value(name); *at; at++)
            if (!isspace((unsigned char)*at) && *at != '\'' && *at != '"')
                copy[length++] = *at;
    copy[length] = '\0';
    return (struct text){copy, length};
}

static void lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* These take their op's arguments. Those of torch.nn.functional may take others. */
static bool respell_torch_function(json_t *name, struct text function)
{
    static const struct alias modules[] = {
        {"torch.", "aten."},
        {"torch.Tensor.", "aten."},
        {"torch.fft.", "aten.fft_"},
        {"torch.linalg.", "aten.linalg_"},
        {"torch.special.", "aten.special_"},
        {0},
    };
    const char *dot = strrchr(function.at, '.');
    const char *prefix =
        dot ? look_up(modules, (struct text){function.at, dot + 1 - function.at}) : NULL;
    char spelled[2 * NAME_BYTES];
    return prefix && snprintf(spelled, sizeof spelled, "%s%s", prefix, dot + 1) &&
           !json_string_set(name, spelled);
}

void respell_op(json_t *name)
{
    char copy[NAME_BYTES], spelled[2 * NAME_BYTES];
    struct text op = squeeze(name, copy);
    if (!text_skip(&op, "torch.ops.") && respell_torch_function(name, op))
        return;
    if (!op.length)
        return;
    const char *colons = strstr(op.at, "::");
    if (colons)
        snprintf(spelled, sizeof spelled, "%.*s.%s", (int)(colons - op.at), op.at, colons + 2);
    else
        snprintf(spelled, sizeof spelled, "%s%s", strchr(op.at, '.') ? "" : "aten.", op.at);
    json_string_set(name, spelled);
}

void respell_dtype(json_t *name)
{
    static const struct alias aliases[] = {
        {"bf16", "bfloat16"},
        {"fp16", "float16"},
        {"f16", "float16"},
        {"half", "float16"},
        {"fp32", "float32"},
        {"f32", "float32"},
        {"float", "float32"},
        {"fp64", "float64"},
        {"f64", "float64"},
        {"double", "float64"},
        {"i64", "int64"},
        {"long", "int64"},
        {"i32", "int32"},
        {"int", "int32"},
        {"i16", "int16"},
        {"short", "int16"},
        {"i8", "int8"},
        {"u8", "uint8"},
        {"b8", "bool"},
        {"c32", "complex32"},
        {"chalf", "complex32"},
        {"c64", "complex64"},
        {"cfloat", "complex64"},
        {"c128", "complex128"},
        {"cdouble", "complex128"},
        {"f8e4m3fn", "float8_e4m3fn"},
        {"f8e5m2", "float8_e5m2"},
        {0},
    };
    char copy[NAME_BYTES];
    struct text dtype = squeeze(name, copy);
    lower(copy);
    text_skip(&dtype, "torch.");
    const char *spelled = dtype_parse(dtype) != DTYPE_NONE ? dtype.at : look_up(aliases, dtype);
    if (spelled)
        json_string_set(name, spelled);
}

void respell_device(json_t *name)
{
    char copy[NAME_BYTES];
    struct text written = squeeze(name, copy);
    lower(copy);
    if (device_parse(written, &(struct device){0}))
        json_string_set(name, copy);
}

void respell_constant(json_t *name)
{
    char copy[NAME_BYTES];
    struct text constant = squeeze(name, copy);
    if (text_skip(&constant, "torch."))
        json_string_set(name, constant.at);
}

/* A new integer that equals the value, or NULL. */
static json_t *as_integer(const json_t *value)
{
    const double exact = 0x1p53;
    double real = json_real_value(value);
    if (json_is_real(value) && fabs(real) < exact && real == floor(real))
        return json_integer((json_int_t)real);
    json_t *parsed = json_loads(json_string_value(value), JSON_DECODE_ANY, NULL);
    if (json_is_integer(parsed))
        return parsed;
    json_decref(parsed);
    return NULL;
}

static void respell_integers(json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *integer = as_integer(json_array_get(list, i));
        if (integer)
            json_array_set_new(list, i, integer);
    }
}

void respell_integer_member(json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key), *integer = as_integer(value);
    if (integer)
        json_object_set_new(object, key, integer);
    else
        respell_integers(value);
}

/* Drops each "name=" from the arguments of a call. False if one is not in its usual position. */
static bool drop_keywords(char *arguments)
{
    static const char *const keywords[][3] = {{"dim=", "reduce_op=", "norm_type="},
                                              {"sf=", "split_factor=", "split_factor="}};
    char *at = arguments;
    for (size_t position = 0; at && position < 2; position++) {
        struct text rest = TEXT(at);
        for (int k = 0; k < 3; k++)
            text_skip(&rest, keywords[position][k]);
        memmove(at, rest.at, rest.length + 1);
        at = strchr(at, ',');
        at = at ? at + 1 : NULL;
    }
    return !strchr(arguments, '=');
}

void respell_placement(json_t *name)
{
    static const struct alias kinds[] = {
        {"R", "R"},   {"Replicate", "R"},      {"S", "S"},           {"Shard", "S"},
        {"P", "P"},   {"Partial", "P"},        {"_NormP", "_NormP"}, {"_NormPartial", "_NormP"},
        {"_S", "_S"}, {"_StridedShard", "_S"}, {"MaskP", "MaskP"},   {0},
    };
    char copy[NAME_BYTES], spelled[2 * NAME_BYTES];
    size_t length = squeeze(name, copy).length, kind_length = strcspn(copy, "(");
    const char *kind = look_up(kinds, (struct text){copy, kind_length});
    if (!kind)
        return;
    char *arguments = copy + length;
    if (kind_length < length) {
        if (copy[length - 1] != ')')
            return;
        copy[length - 1] = '\0';
        arguments = copy + kind_length + 1;
    }
    lower(arguments);
    if (!drop_keywords(arguments))
        return;
    if (*arguments)
        snprintf(spelled, sizeof spelled, "%s(%s)", kind, arguments);
    else if (*kind == 'R' || *kind == 'P')
        snprintf(spelled, sizeof spelled, "%s", *kind == 'R' ? "R" : "P(sum)");
    else
        return;
    json_string_set(name, spelled);
}
