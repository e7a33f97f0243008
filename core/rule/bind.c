/* Checks a request's arguments against the schema. */
#include "core/rule/call.h"

static const char *const type_names[] = {
    [TYPE_TENSOR] = "a tensor",
    [TYPE_TENSORS] = "a list of tensors",
    [TYPE_OPTIONAL_TENSORS] = "a list of tensors and nils",
    [TYPE_SCALAR] = "a number",
    [TYPE_SCALARS] = "a list of numbers",
    [TYPE_INT] = "an integer",
    [TYPE_INTS] = "a list of integers",
    [TYPE_FLOAT] = "a real number",
    [TYPE_FLOATS] = "a list of real numbers",
    [TYPE_BOOL] = "a boolean",
    [TYPE_BOOLS] = "a list of booleans",
    [TYPE_STRING] = "a string",
    [TYPE_DTYPE] = "a dtype's name",
    [TYPE_DEVICE] = "a device's name",
    [TYPE_LAYOUT] = "a layout's name",
    [TYPE_FORMAT] = "a memory format's name",
    [TYPE_OBJECT] = "nil",
};

static const char *const kind_names[] = {
    [VALUE_NIL] = "nil",       [VALUE_BOOL] = "a boolean",           [VALUE_INT] = "an integer",
    [VALUE_FLOAT] = "a float", [VALUE_COMPLEX] = "a complex number", [VALUE_TEXT] = "a string",
    [VALUE_LIST] = "a list",   [VALUE_TENSOR] = "a tensor",
};

#define KIND(kind) (1U << VALUE_##kind)
#define WHOLE (KIND(BOOL) | KIND(INT))
#define REAL (WHOLE | KIND(FLOAT))
#define NUMBER (REAL | KIND(COMPLEX))

/* The kinds of value that each type takes; for a list type, that its elements take. */
static const unsigned accepted_kinds[] = {
    [TYPE_TENSOR] = KIND(TENSOR),
    [TYPE_TENSORS] = KIND(TENSOR),
    [TYPE_OPTIONAL_TENSORS] = KIND(TENSOR) | KIND(NIL),
    [TYPE_SCALAR] = NUMBER,
    [TYPE_SCALARS] = NUMBER,
    [TYPE_INT] = WHOLE,
    [TYPE_INTS] = WHOLE,
    [TYPE_FLOAT] = REAL,
    [TYPE_FLOATS] = REAL,
    [TYPE_BOOL] = WHOLE,
    [TYPE_BOOLS] = WHOLE,
    [TYPE_STRING] = KIND(TEXT),
    [TYPE_DTYPE] = KIND(TEXT),
    [TYPE_DEVICE] = KIND(TEXT),
    [TYPE_LAYOUT] = KIND(TEXT),
    [TYPE_FORMAT] = KIND(TEXT),
    [TYPE_OBJECT] = 0,
};

static bool is_list_type(int type)
{
    return type == TYPE_TENSORS || type == TYPE_OPTIONAL_TENSORS || type == TYPE_SCALARS ||
           type == TYPE_INTS || type == TYPE_FLOATS || type == TYPE_BOOLS;
}

static _Noreturn void wrong_kind(struct scope *scope, const struct parameter *parameter,
                                 const struct value *value, const char *relation)
{
    if (value->kind == VALUE_SYMBOL || value->kind == VALUE_OPAQUE)
        scope_fail(scope, ERROR_UNSUPPORTED, "argument '%s' is symbolic or beyond 64 bits",
                   parameter->name);
    scope_fail(scope, ERROR_BAD_REQUEST, "argument '%s' must be %s, but %s %s", parameter->name,
               type_names[parameter->type], relation, kind_names[value->kind]);
}

static struct value bind_name(struct scope *scope, const struct parameter *parameter,
                              struct text name)
{
    struct value bound = {.kind = VALUE_DTYPE};
    if (parameter->type == TYPE_DTYPE) {
        bound.integer = dtype_parse(name);
        if (bound.integer != DTYPE_NONE)
            return bound;
    } else if (parameter->type == TYPE_DEVICE) {
        bound.kind = VALUE_DEVICE;
        if (device_parse(name, &bound.device))
            return bound;
    } else {
        bool layout = parameter->type == TYPE_LAYOUT;
        bound.kind = layout ? VALUE_LAYOUT : VALUE_FORMAT;
        bound.integer = layout ? layout_parse(name) : memory_format_parse(name);
        if (bound.integer >= 0)
            return bound;
    }
    scope_fail(scope, ERROR_BAD_REQUEST, "argument '%s' must be %s, but is \"%.*s\"",
               parameter->name, type_names[parameter->type], TEXT_ARGS(name));
}

static struct value bind_list(struct scope *scope, const struct parameter *parameter,
                              const struct value *value)
{
    bool whole = parameter->type == TYPE_INTS || parameter->type == TYPE_BOOLS;
    bool repeated = parameter->type == TYPE_INTS && parameter->length && value->kind == VALUE_INT;
    if (value->kind != VALUE_LIST && !repeated)
        wrong_kind(scope, parameter, value, "is");
    int count = repeated ? parameter->length : value->list.count;
    if (parameter->type == TYPE_BOOLS && parameter->length && count != parameter->length)
        scope_fail(scope, ERROR_BAD_REQUEST, "argument '%s' must have %d booleans, but has %d",
                   parameter->name, parameter->length, count);

    int64_t *ints = whole ? NEW(scope, int64_t, count) : NULL;
    for (int i = 0; i < count; i++) {
        const struct value *element = repeated ? value : &value->list.at[i];
        if (!(accepted_kinds[parameter->type] & (1U << element->kind)))
            wrong_kind(scope, parameter, element, "holds");
        if (whole)
            ints[i] = element->integer;
    }
    return whole ? (struct value){.kind = VALUE_INTS, .ints = {count, ints}} : *value;
}

static struct value bind_value(struct scope *scope, const struct parameter *parameter,
                               const struct value *value)
{
    /* Autograd passes an undefined tensor, which reads as nil, even where none is optional. */
    bool undefined = parameter->type == TYPE_TENSOR && !(parameter->flags & PARAMETER_WRITTEN);
    if (value->kind == VALUE_NIL && (undefined || (parameter->flags & PARAMETER_OPTIONAL)))
        return (struct value){0};
    if (is_list_type(parameter->type))
        return bind_list(scope, parameter, value);

    unsigned accepted = accepted_kinds[parameter->type];
    if (parameter->flags & PARAMETER_NUMBER)
        accepted |= NUMBER;
    if (!(accepted & (1U << value->kind)))
        wrong_kind(scope, parameter, value, "is");
    if (value->kind == VALUE_TEXT && parameter->type != TYPE_STRING)
        return bind_name(scope, parameter, value->text);
    if (parameter->type == TYPE_FLOAT)
        return (struct value){.kind = VALUE_FLOAT, .real = number_of(value)};
    return *value;
}

static int position_of(struct scope *scope, const struct schema *schema, struct text name)
{
    for (int i = 0; i < schema->parameter_count; i++)
        if (text_is(name, schema->parameters[i].name))
            return i;
    const char *known = "";
    for (int i = 0; i < schema->parameter_count; i++)
        known = scope_format(scope, "%s%s%s", known, i ? ", " : "", schema->parameters[i].name);
    scope_fail(scope, ERROR_BAD_REQUEST, "there is no argument '%.*s'; the op has: %s",
               TEXT_ARGS(name), known);
}

void call_bind(struct scope *scope, const struct op *op, const struct request *request,
               struct call *call)
{
    const struct schema *schema = op->schema;
    const struct parameter *parameters = schema->parameters;
    *call = (struct call){op, NEW(scope, struct value, schema->parameter_count),
                          .given = request->args.count};

    int positional = 0;
    while (positional < schema->parameter_count &&
           !(parameters[positional].flags & PARAMETER_KEYWORD))
        positional++;
    if (request->args.count > positional)
        scope_fail(scope, ERROR_BAD_REQUEST, "args has %d values, but the op takes at most %d%s",
                   request->args.count, positional,
                   positional < schema->parameter_count ? "; the rest go in kwargs" : "");
    for (int i = 0; i < request->args.count; i++)
        call->args[i] = bind_value(scope, &parameters[i], &request->args.at[i]);

    uint64_t bound = ((uint64_t)1 << request->args.count) - 1;
    for (int k = 0; k < request->keyword_count; k++) {
        int i = position_of(scope, schema, request->keywords[k].name);
        if (bound >> i & 1)
            scope_fail(scope, ERROR_BAD_REQUEST, "argument '%s' is given twice",
                       parameters[i].name);
        bound |= (uint64_t)1 << i;
        call->args[i] = bind_value(scope, &parameters[i], &request->keywords[k].value);
        if (i < positional && i >= call->given)
            call->given = i + 1;
    }

    for (int i = request->args.count; i < schema->parameter_count; i++) {
        if (bound >> i & 1)
            continue;
        if (!parameters[i].default_value)
            scope_fail(scope, ERROR_BAD_REQUEST, "argument '%s' is missing", parameters[i].name);
        call->args[i] = *parameters[i].default_value;
    }
    call_index_tensors(scope, call);
}
