#include "core/ops/pointwise/elementwise.h"

#include "core/rule/steps.h"

const struct tensor *number_operand(struct rule *r, enum value_kind kind)
{
    static const enum dtype wrapped[] = {
        [VALUE_BOOL] = DTYPE_BOOL,
        [VALUE_INT] = DTYPE_INT64,
        [VALUE_FLOAT] = DTYPE_FLOAT64,
        [VALUE_COMPLEX] = DTYPE_COMPLEX128,
    };
    struct tensor *number = scratch(r, NO_INTS, wrapped[kind]);
    number->device = (struct device){0};
    number->slot = NUMBER_SLOT;
    return number;
}

const struct tensor *operand_arg(struct rule *r, int position)
{
    if (is_number(arg(r, position)))
        return number_operand(r, arg(r, position)->kind);
    bool optional = parameter_at(r, position)->flags & PARAMETER_OPTIONAL;
    return optional ? optional_tensor_arg(r, position) : tensor_arg(r, position);
}

static enum dtype promote(struct rule *r, enum dtype a, enum dtype b)
{
    enum dtype both = promote_types(a, b);
    kernel_require(r, both != DTYPE_NONE || a == b, "the dtypes %s and %s do not promote",
                   dtype_name(a), dtype_name(b));
    return both;
}

/* Operands of a weaker rank count only where they are of a higher kind. */
static enum dtype combine_ranks(struct rule *r, enum dtype strong, enum dtype weak)
{
    if (strong == DTYPE_NONE || weak == DTYPE_NONE)
        return strong == DTYPE_NONE ? weak : strong;
    if (is_complex(weak) && is_floating(strong)) {
        kernel_require(r, complex_dtype(strong) != DTYPE_NONE, "%s has no complex counterpart",
                       dtype_name(strong));
        return complex_dtype(strong);
    }
    if (is_inexact(strong))
        return strong;
    if (is_complex(weak))
        return weak;
    return strong == DTYPE_BOOL || is_floating(weak) ? promote(r, strong, weak) : strong;
}

enum dtype result_type(struct rule *r, struct operands operands)
{
    enum dtype dimensioned = DTYPE_NONE, zero_dim = DTYPE_NONE, numbers = DTYPE_NONE;
    for (int i = 0; i < operands.count; i++) {
        const struct tensor *operand = operands.at[i];
        if (!operand)
            continue;
        enum dtype dtype = operand->dtype, usual = r->setting->default_dtype;
        if (stands_for_number(operand)) {
            if (is_inexact(dtype))
                dtype = is_complex(dtype) ? complex_dtype(usual) : usual;
            numbers = promote(r, numbers, dtype);
        } else if (operand->ndim == 0) {
            zero_dim = promote(r, zero_dim, dtype);
        } else {
            dimensioned = promote(r, dimensioned, dtype);
        }
    }
    return combine_ranks(r, dimensioned, combine_ranks(r, zero_dim, numbers));
}

enum dtype inexact_dtype(const struct rule *r, enum dtype dtype)
{
    return is_inexact(dtype) ? dtype : r->setting->default_dtype;
}

enum dtype opmath_dtype(enum dtype dtype)
{
    if (dtype_in(dtype, HALF_COMPLEXES))
        return DTYPE_COMPLEX64;
    return dtype_in(dtype, HALF_FLOATS) ? DTYPE_FLOAT32 : dtype;
}

const struct tensor *converted(struct rule *r, const struct tensor *operand, enum dtype dtype)
{
    if (!operand || dtype == DTYPE_NONE || operand->dtype == dtype || stands_for_number(operand))
        return operand;
    struct tensor *copy = scratch_like(r, operand, dtype);
    copy->device = operand->device;
    return copy;
}

/* Lists the operands that bear on the strides, as the op sees them. Returns how many. */
static int gather(struct rule *r, struct operands operands, enum dtype common, bool with_numbers,
                  const struct tensor **seen)
{
    int count = 0;
    for (int i = 0; i < operands.count; i++) {
        const struct tensor *operand = operands.at[i];
        if (!operand || (!with_numbers && stands_for_number(operand)))
            continue;
        /* A dense operand's copy has the same strides. */
        bool copied = common != DTYPE_NONE && operand->dtype != common && !is_dense(operand);
        seen[count++] = copied ? converted(r, operand, common) : operand;
    }
    return count;
}

static struct tensor *broadcast_result(struct rule *r, struct operands operands, enum dtype dtype)
{
    struct shape shape;
    shape.ndim = 0;
    for (int i = 0; i < operands.count; i++)
        if (operands.at[i])
            shape_broadcast(r, &shape, sizes_of(operands.at[i]));
    return scratch(r, shape_sizes(&shape), dtype);
}

struct tensor *iterated(struct rule *r, struct operands operands, enum dtype common,
                        enum dtype result)
{
    struct tensor *out = broadcast_result(r, operands, result);
    const struct tensor **seen = NEW(r->scope, const struct tensor *, operands.count);
    /* Only the CPU's TensorIterator converts by copying. */
    set_iterated(out, seen, gather(r, operands, follows_fake(r) ? DTYPE_NONE : common, true, seen));
    return out;
}

struct tensor *elementwise(struct rule *r, struct operands operands, enum dtype common,
                           enum dtype result)
{
    if (!follows_fake(r))
        return iterated(r, operands, common, result);
    struct tensor *out = broadcast_result(r, operands, result);
    const struct tensor **seen = NEW(r->scope, const struct tensor *, operands.count);
    int count = gather(r, operands, opmath_dtype(common), false, seen);

    /* A meta kernel sees every tensor on the meta device, so it expands a 0-d CPU one too. */
    static const struct tensor on_meta = {.device.type = DEVICE_META};
    for (int i = 0; i < count; i++) {
        if (seen[i]->ndim == 0)
            seen[i] = &on_meta;
        else if (seen[i]->ndim < out->ndim) /* which gives a new dimension of size 1 a stride */
            seen[i] = expanded(r, seen[i], sizes_of(out));
    }
    set_iterated_by_refs(out, seen, count);
    return out;
}

struct tensor *promoted(struct rule *r, struct operands operands)
{
    enum dtype common = result_type(r, operands);
    return elementwise(r, operands, common, common);
}

void offer_broadcast_splits(struct rule *r)
{
    if (!is_sharded(r))
        return;
    struct tensor *const *inputs = r->call->tensors;
    int input_count = r->call->positional_tensor_count;
    struct shape shape;
    shape.ndim = 0;
    for (int i = 0; i < input_count; i++)
        shape_broadcast(r, &shape, sizes_of(inputs[i]));

    for (int d = 0; d < shape.ndim; d++) {
        int candidate = offer(r, NULL, 0);
        for (int i = 0; i < r->output_count; i++)
            place(r, candidate, r->outputs[i], split(d));
        for (int i = 0; i < input_count; i++) {
            int own = d - (shape.ndim - inputs[i]->ndim);
            if (own >= 0 && inputs[i]->size[own] == shape.size[d])
                place(r, candidate, inputs[i], split(own));
        }
    }
}
