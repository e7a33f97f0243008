#include "core/symbolic/instance.h"

#include "core/meta/strides.h"

enum { MOST_VALUES = 1024 }; /* the request is copied for each set of guards that is tried */

struct copying {
    struct scope *scope;
    const struct bindings *bindings;
    struct size_codes *codes;
    struct instance *instance;
    int value_count;
};

static int64_t extent_code(struct copying *c, struct text expression, int64_t plain)
{
    return expression.at ? code_of(c->codes, read_expression(c->bindings, expression)) : plain;
}

static int64_t size_code(struct copying *c, struct text expression, int64_t plain)
{
    struct instance *instance = c->instance;
    if (++c->value_count > MOST_VALUES)
        scope_fail(c->scope, ERROR_UNSUPPORTED, "no rule covers over %d sizes with symbols",
                   MOST_VALUES);
    instance->sizes =
        scope_grow(c->scope, instance->sizes, instance->size_count, sizeof *instance->sizes);
    int64_t code = extent_code(c, expression, plain);
    instance->sizes[instance->size_count++] = (struct given_size){expression, code};
    return code;
}

/* Each dimension must step over all of the next inner one, and by just as much always or never. */
static void guard_stride_order(struct size_codes *codes, const struct tensor *tensor)
{
    for (int outer = 0; outer < tensor->ndim; outer++) {
        for (int inner = 0; inner < tensor->ndim; inner++) {
            int64_t step = tensor->stride[inner], size = tensor->size[inner];
            bool is_inside = step < tensor->stride[outer] ||
                             (step == tensor->stride[outer] && size <= tensor->size[outer]);
            if (inner == outer || !step || !is_inside)
                continue;
            struct polynomial reach =
                decoded(codes, exact_product(codes->env->scope, step, size ? size : 1));
            struct polynomial gap =
                polynomial_sum(codes->env->scope, decoded(codes, tensor->stride[outer]), -1, reach);
            if (gap.count)
                guard_at_least(codes->env, gap, 1);
        }
    }
}

static struct tensor *copy_tensor(struct copying *c, const struct tensor *given)
{
    static const struct text none[MAX_DIMS];
    const struct expressions plain = {(struct text *)none, (struct text *)none, {0}};
    const struct expressions *e = given->expressions ? given->expressions : &plain;
    struct tensor *tensor = NEW(c->scope, struct tensor, 1);
    *tensor = *given;
    tensor->symbolic = false;
    tensor->expressions = NULL;
    tensor->size = NEW(c->scope, int64_t, given->ndim);
    tensor->stride = NEW(c->scope, int64_t, given->ndim);
    for (int d = 0; d < given->ndim; d++)
        tensor->size[d] = size_code(c, e->size[d], given->size[d]);
    for (int d = 0; d < given->ndim && e->stride; d++)
        tensor->stride[d] = extent_code(c, e->stride[d], given->stride[d]);
    tensor->storage_offset = extent_code(c, e->storage_offset, given->storage_offset);
    if (!e->stride && sizes_fit(sizes_of(tensor), tensor->dtype))
        set_format(tensor, FORMAT_CONTIGUOUS);
    if (!tensor_fits(tensor))
        scope_fail(c->scope, ERROR_BAD_REQUEST,
                   "at the hints, a size, stride or offset is negative or overflows");

    bool has_symbols = false;
    for (int d = 0; d < tensor->ndim; d++) {
        has_symbols |= code_is_symbolic(c->codes, tensor->stride[d]);
        if (code_is_symbolic(c->codes, tensor->size[d])) {
            has_symbols = true;
            guard_at_least(c->codes->env, decoded(c->codes, tensor->size[d]), 2);
        }
    }
    if (has_symbols)
        guard_stride_order(c->codes, tensor);
    return tensor;
}

static struct values copy_values(struct copying *c, struct values given);

static struct value copy_value(struct copying *c, struct value value)
{
    if (value.kind == VALUE_TENSOR)
        value.tensor = copy_tensor(c, value.tensor);
    else if (value.kind == VALUE_LIST)
        value.list = copy_values(c, value.list);
    else if (value.kind == VALUE_SYMBOL)
        value = (struct value){.kind = VALUE_INT, .integer = size_code(c, value.text, 0)};
    return value;
}

static struct values copy_values(struct copying *c, struct values given)
{
    c->value_count += given.count;
    if (c->value_count > MOST_VALUES)
        scope_fail(c->scope, ERROR_UNSUPPORTED, "no rule covers over %d values with symbols",
                   MOST_VALUES);
    struct values copy = {given.count, NEW(c->scope, struct value, given.count)};
    for (int i = 0; i < given.count; i++)
        copy.at[i] = copy_value(c, given.at[i]);
    return copy;
}

void instantiate(const struct bindings *bindings, struct size_codes *codes,
                 struct instance *instance)
{
    const struct request *given = bindings->request;
    struct copying c = {bindings->env->scope, bindings, codes, instance, 0};
    *instance = (struct instance){.request = *given};
    struct request *request = &instance->request;
    request->args = copy_values(&c, given->args);
    request->keywords = NEW(c.scope, struct keyword, given->keyword_count);
    for (int k = 0; k < given->keyword_count; k++)
        request->keywords[k] =
            (struct keyword){given->keywords[k].name, copy_value(&c, given->keywords[k].value)};
}
