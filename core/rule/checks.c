/* A rule's access to its arguments, and the checks that most rules share. */
#include "core/rule/rule.h"

void require_kernel(struct rule *r, enum dtype dtype)
{
    kernel_require(r, dtype_in(dtype, r->row->dtypes), "there is no CPU kernel for the dtype %s",
                   dtype_name(dtype));
}

void decline_rocm(struct rule *r)
{
    decline_if(r, r->setting->torch.is_rocm, "the outputs differ in a ROCm build of PyTorch");
}

bool has_plain_strides(const struct tensor *tensor)
{
    int64_t usual = 1;
    for (int d = tensor->ndim - 1; d >= 0 && numel(tensor); usual *= tensor->size[d--])
        if (tensor->stride[d] != usual)
            return false;
    return true;
}

void fake_may_differ_if(struct rule *r, bool condition)
{
    if (condition && !target_of(r, 0))
        depart(r, OTHER_LAYOUT, "the layout is the real kernel's, and FakeTensor's may differ");
}

void layout_varies_if(struct rule *r, bool condition)
{
    decline_if(r, condition && off_cpu(r) && !is_sharded(r) && !schema_has(r, SCHEMA_INPLACE),
               "the result's layout on this device is not certain");
    fake_may_differ_if(r, condition);
}

void layout_varies_unless_plain(struct rule *r)
{
    for (int i = 0; i < r->call->positional_tensor_count && (is_sharded(r) || off_cpu(r)); i++) {
        const struct tensor *input = r->call->tensors[i];
        bool has_marks = input->ndim == 4 || input->ndim == 5;
        layout_varies_if(r, has_marks ? !has_plain_strides(input) : !is_contiguous(input));
    }
}

void require_same_device(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    char a_text[DEVICE_TEXT_BYTES], b_text[DEVICE_TEXT_BYTES];
    require(r, same_device(a->device, b->device), "%s is on %s, but %s is on %s", name_of(r, a),
            device_format(a->device, a_text), name_of(r, b), device_format(b->device, b_text));
}

void require_same_dtype(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    kernel_require(r, !b || a->dtype == b->dtype, "%s is %s, but %s is %s", name_of(r, a),
                   dtype_name(a->dtype), name_of(r, b), dtype_name(b->dtype));
}

const char *ints_text(struct rule *r, struct ints ints)
{
    enum { SHOWN = 12 };
    const char *text = "";
    for (int i = 0; i < ints.count && i < SHOWN; i++)
        text = scope_format(r->scope, "%s%s%" PRId64, text, i ? ", " : "", ints.at[i]);
    return scope_format(r->scope, "[%s%s]", text, ints.count > SHOWN ? ", ..." : "");
}

const char *name_of(struct rule *r, const struct tensor *input)
{
    return call_tensor_name(r->scope, r->call, input);
}

int wrap_dim(struct rule *r, int64_t dim, int ndim)
{
    int range = ndim ? ndim : 1;
    require(r, dim >= -range && dim < range, "dim %" PRId64 " is not in the range %d to %d", dim,
            -range, range - 1);
    return (int)(dim < 0 ? dim + range : dim);
}

dim_set wrap_dims(struct rule *r, struct ints dims, int ndim)
{
    dim_set set = 0;
    for (int i = 0; i < dims.count; i++) {
        int dim = wrap_dim(r, dims.at[i], ndim);
        require(r, !has_dim(set, dim), "dim %d comes twice in %s", dim, ints_text(r, dims));
        set |= DIM(dim);
    }
    return set;
}

int64_t checked_add(struct rule *r, int64_t a, int64_t b)
{
    if (r->setting->codes)
        return code_sum(r->setting->codes, a, b);
    int64_t sum;
    require(r, !__builtin_add_overflow(a, b, &sum), "%" PRId64 " + %" PRId64 " overflows", a, b);
    return sum;
}

int64_t checked_mul(struct rule *r, int64_t a, int64_t b)
{
    int64_t product;
    require(r, !__builtin_mul_overflow(a, b, &product), "%" PRId64 " * %" PRId64 " overflows", a,
            b);
    return product;
}

int64_t checked_product(struct rule *r, struct ints factors)
{
    int64_t product = 1;
    for (int i = 0; i < factors.count; i++)
        product = checked_mul(r, product, factors.at[i]);
    return product;
}

const struct tensor *tensor_arg(struct rule *r, int position)
{
    const char *name = parameter_at(r, position)->name;
    if (!has_arg(r, position) && !(parameter_at(r, position)->flags & PARAMETER_OPTIONAL))
        scope_fail(r->scope, ERROR_BAD_REQUEST, "argument '%s' must be a tensor, but is nil", name);
    decline_if(r, arg(r, position)->kind != VALUE_TENSOR, "argument '%s' is not a tensor", name);
    return arg(r, position)->tensor;
}

const struct value *named_arg(const struct rule *r, const char *name)
{
    static const struct value nil;
    const struct schema *schema = r->call->op->schema;
    for (int i = 0; i < schema->parameter_count; i++)
        if (strcmp(schema->parameters[i].name, name) == 0)
            return arg(r, i);
    return &nil;
}

const struct tensor *target_of(const struct rule *r, int output)
{
    const struct schema *schema = r->call->op->schema;
    if (schema->flags & SCHEMA_INPLACE)
        return output == 0 ? optional_tensor_arg(r, 0) : NULL;
    if (schema->flags & SCHEMA_OUT)
        for (int i = 0; i < schema->parameter_count; i++)
            if ((schema->parameters[i].flags & PARAMETER_OUT) && output-- == 0)
                return optional_tensor_arg(r, i);
    return NULL;
}

void require_ndim_limit(struct rule *r, int ndim)
{
    if (ndim > MAX_DIMS)
        scope_fail(r->scope, ERROR_LIMIT, "the result has over %d dimensions", MAX_DIMS);
}

void shape_add(struct rule *r, struct shape *shape, int64_t size)
{
    require_ndim_limit(r, shape->ndim + 1);
    shape->size[shape->ndim++] = size;
}

void shape_add_all(struct rule *r, struct shape *shape, struct ints sizes)
{
    for (int d = 0; d < sizes.count; d++)
        shape_add(r, shape, sizes.at[d]);
}

void shape_broadcast(struct rule *r, struct shape *shape, struct ints sizes)
{
    require_ndim_limit(r, sizes.count);
    int missing = sizes.count - shape->ndim;
    if (missing > 0) {
        memmove(shape->size + missing, shape->size, shape->ndim * sizeof(int64_t));
        memcpy(shape->size, sizes.at, missing * sizeof(int64_t));
        shape->ndim = sizes.count;
    }
    int64_t *aligned = shape->size + shape->ndim - sizes.count;
    for (int d = 0; d < sizes.count; d++) {
        require(r, aligned[d] == sizes.at[d] || aligned[d] == 1 || sizes.at[d] == 1,
                "an argument of size %s does not broadcast with the others, of size %s",
                ints_text(r, sizes), ints_text(r, shape_sizes(shape)));
        if (aligned[d] == 1)
            aligned[d] = sizes.at[d];
    }
}

struct ints joined_sizes(struct rule *r, struct ints first, struct ints second)
{
    require_ndim_limit(r, first.count + second.count);
    int64_t *size = NEW(r->scope, int64_t, first.count + second.count);
    for (int d = 0; d < first.count + second.count; d++)
        size[d] = d < first.count ? first.at[d] : second.at[d - first.count];
    return (struct ints){first.count + second.count, size};
}

struct ints sizes_with(struct rule *r, const struct tensor *tensor, int dim, int64_t size)
{
    struct ints sizes = joined_sizes(r, sizes_of(tensor), NO_INTS);
    if (sizes.count)
        ((int64_t *)sizes.at)[dim] = size;
    return sizes;
}

struct ints broadcast_sizes(struct rule *r, struct ints a, struct ints b)
{
    struct shape shape;
    shape.ndim = 0;
    shape_broadcast(r, &shape, a);
    shape_broadcast(r, &shape, b);
    return joined_sizes(r, shape_sizes(&shape), NO_INTS);
}

bool expands_to(struct ints from, struct ints to)
{
    if (from.count > to.count)
        return false;
    for (int d = 0; d < from.count; d++)
        if (from.at[d] != 1 && from.at[d] != to.at[to.count - from.count + d])
            return false;
    return true;
}

bool has_usual_format(const struct tensor *input)
{
    if (input->ndim != 4 && input->ndim != 5)
        return is_contiguous(input);
    return has_plain_strides(input) ||
           (!dims_of_size(sizes_of(input), 1) && is_contiguous_in(input, suggested_format(input)));
}
