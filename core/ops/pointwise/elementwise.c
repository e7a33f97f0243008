#include "core/ops/pointwise/elementwise.h"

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

static struct tensor *broadcast_result(struct rule *r, struct operands operands, enum dtype dtype)
{
    struct shape shape;
    shape.ndim = 0;
    for (int i = 0; i < operands.count; i++)
        if (operands.at[i])
            shape_broadcast(r, &shape, sizes_of(operands.at[i]));
    return scratch(r, shape_sizes(&shape), dtype);
}

struct tensor *elementwise(struct rule *r, struct operands operands, enum dtype common,
                           enum dtype result)
{
    struct tensor *out = broadcast_result(r, operands, result);
    const struct tensor **given = NEW(r->scope, const struct tensor *, 2 * (size_t)operands.count);
    const struct tensor **on_cpu = given + operands.count;
    int count = 0;
    bool copies = false;
    for (int i = 0; i < operands.count; i++) {
        const struct tensor *operand = operands.at[i];
        if (!operand)
            continue;
        /* Only the CPU's TensorIterator converts by copying. A dense copy has the same strides. */
        bool copied = operand->dtype != common && !is_dense(operand);
        copies |= copied;
        given[count] = operand;
        on_cpu[count++] = copied ? converted(r, operand, common) : operand;
    }
    set_iterated(out, off_cpu(r) ? given : on_cpu, count);
    if (copies && off_cpu(r) && !is_sharded(r)) {
        struct tensor *cpus = scratch(r, sizes_of(out), result);
        set_iterated(cpus, on_cpu, count);
        layout_varies_if(r, !ints_equal(strides_of(cpus), strides_of(out)));
    }
    return out;
}

struct tensor *promoted(struct rule *r, struct operands operands)
{
    enum dtype common = result_type(r, operands);
    return elementwise(r, operands, common, common);
}

/* Whether the strides that it has of its own are in the order of the result's. */
static bool follows_order(const struct tensor *operand, const struct tensor *out)
{
    int added = out->ndim - operand->ndim;
    for (int d = 0; d < operand->ndim && added >= 0; d++)
        for (int e = 0; e < d && operand->size[d] > 1 && operand->stride[d]; e++)
            if (operand->size[e] > 1 && operand->stride[e] &&
                (out->stride[added + e] > out->stride[added + d]
                     ? operand->stride[e] <= operand->stride[d]
                     : operand->stride[e] >= operand->stride[d]))
                return false;
    return true;
}

void note_operand_orders(struct rule *r, const struct tensor *out)
{
    bool agree = true, expanded = false;
    bool full = false, broadcast = false;
    for (int i = 0; i < r->call->positional_tensor_count && is_sharded(r); i++) {
        const struct tensor *operand = r->call->tensors[i];
        agree = agree && follows_order(operand, out);
        expanded |= overlaps_itself(operand);
        full |= same_size(operand, out);
        /* A step on such an operand alone may invent an order for the dimensions that it lacks. */
        broadcast |= !same_size(operand, out);
    }
    bool one_order = agree && (is_contiguous(out) || (full && !expanded && !broadcast));
    fake_may_differ_if(r, !one_order && (expanded || !(r->flags & ONE_STEP)));
}

int offer_broadcast_splits(struct rule *r)
{
    int first = r->sharding.candidate_count;
    if (!is_sharded(r))
        return first;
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
        for (int i = 0; i < input_count; i++)
            place_broadcast(r, candidate, inputs[i], shape_sizes(&shape), d);
    }
    r->sharding.takes_empty_shards = true;
    return first;
}

void offer_reduced_splits(struct rule *r, struct placement pending)
{
    for (int c = offer_broadcast_splits(r); c < r->sharding.candidate_count; c++)
        place(r, c, r->outputs[0], pending);
}
