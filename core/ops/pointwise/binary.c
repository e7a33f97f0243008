/* Functions of two operands, of which one may be a number. */
#include "core/ops/pointwise/pointwise.h"

#include <math.h>

static struct operands both_operands(struct rule *r)
{
    const struct tensor **at = NEW(r->scope, const struct tensor *, 2);
    at[0] = operand_arg(r, 0);
    at[1] = operand_arg(r, 1);
    return (struct operands){2, at};
}

enum addition { ADD, SUBTRACT, SUBTRACT_FROM };

static void check_alpha(struct rule *r, enum addition addition, enum dtype dtype)
{
    enum value_kind alpha = arg(r, 2)->kind;
    kernel_require(r, alpha != VALUE_BOOL || dtype == DTYPE_BOOL,
                   "alpha is a boolean, but the result is %s", dtype_name(dtype));
    kernel_require(r, alpha < VALUE_FLOAT || is_inexact(dtype),
                   "alpha is no integer, but the result is %s", dtype_name(dtype));
    kernel_require(r, alpha != VALUE_COMPLEX || is_complex(dtype),
                   "alpha is complex, but the result is %s", dtype_name(dtype));
    if (addition == ADD)
        require_fit(r, 2, dtype);
    else
        decline_if(
            r,
            !number_fits(arg(r, 2), dtype) ||
                !number_fits(&(struct value){VALUE_FLOAT, .real = fabs(number_arg(r, 2))}, dtype),
            "alpha may overflow %s", dtype_name(dtype));
}

static void add_or_subtract(struct rule *r, enum addition addition)
{
    const struct tensor *a = operand_arg(r, 0), *b = operand_arg(r, 1);
    if (addition != ADD)
        kernel_require(r, a->dtype != DTYPE_BOOL && b->dtype != DTYPE_BOOL,
                       "%s is bool, which cannot be subtracted",
                       a->dtype == DTYPE_BOOL ? "self" : "other");
    decline_if(r, fake_checks(r) && schema_has(r, SCHEMA_GENERATED) && r->call->given > 2,
               "FakeTensor cannot take alpha with out");
    check_alpha(r, addition,
                pointwise(r, addition == SUBTRACT_FROM ? OPERANDS(b, a) : OPERANDS(a, b)));
}

static void add(struct rule *r)
{
    add_or_subtract(r, ADD);
}

static void subtract(struct rule *r)
{
    add_or_subtract(r, SUBTRACT);
}

static void subtract_from(struct rule *r)
{
    add_or_subtract(r, SUBTRACT_FROM);
}

/* The CPU raises an error on an integer division by zero, which a number shows in advance. */
static void check_divisor(struct rule *r, enum dtype dtype)
{
    if (!is_number(arg(r, 1)) || is_inexact(dtype) || numel(r->outputs[0]) == 0)
        return;
    decline_if(r, is_symbolic(r, int_arg(r, 1)) && dtype != DTYPE_INT64, "other may wrap to zero");
    uint64_t kept_bits = (uint64_t)int_arg(r, 1) << (64 - 8 * dtype_bytes(dtype));
    kernel_require(r, kept_bits != 0, "other is zero as %s", dtype_name(dtype));
}

static void modulo(struct rule *r)
{
    check_divisor(r, pointwise(r, both_operands(r)));
}

static void floor_divide(struct rule *r)
{
    if (target_of(r, 0))
        decline_two_devices(r);
    modulo(r);
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        fake_may_differ_if(r, !has_plain_strides(r->call->tensors[i]));
    r->sharding.is_approximate = schema_has(r, SCHEMA_INPLACE);
}

static void divide(struct rule *r)
{
    struct operands operands = both_operands(r);
    enum dtype dtype = result_type(r, operands);
    if (!has_arg(r, 2)) {
        dtype = inexact_dtype(r, dtype);
        kernel_require(r, dtype_in(dtype, INEXACT), "there is no CPU kernel for the dtype %s",
                       dtype_name(dtype));
        output_pointwise(r, elementwise(r, operands, dtype, dtype));
        return;
    }
    require(r, text_is(text_arg(r, 2), "floor") || text_is(text_arg(r, 2), "trunc"),
            "rounding_mode must be nil, \"floor\" or \"trunc\"");
    if (text_is(text_arg(r, 2), "floor"))
        floor_divide(r);
    else
        modulo(r);
}

/* fmax and fmin pass over a NaN, so a rank may not apply them to its part of a maximum. */
static void extreme_of_numbers(struct rule *r, enum partial_rule rule)
{
    binary(r);
    offer_partial_candidates(r, rule, true);
}

static void fmax_rule(struct rule *r)
{
    extreme_of_numbers(r, LARGER_OF_BOTH);
}

static void fmin_rule(struct rule *r)
{
    extreme_of_numbers(r, SMALLER_OF_BOTH);
}

static void power_of_tensors(struct rule *r)
{
    decline_if(r, fake_checks(r) && result_type(r, both_operands(r)) == DTYPE_BOOL,
               "FakeTensor makes a power of booleans an integer");
    binary(r);
}

/* The kernels fill or copy for some numbers, and then take any dtype. */
static void power_to_number(struct rule *r)
{
    const struct tensor *base = tensor_arg(r, 0);
    enum dtype dtype = result_type(r, both_operands(r));
    kernel_require(r, is_inexact(base->dtype) || arg(r, 1)->kind != VALUE_INT || int_arg(r, 1) >= 0,
                   "self is %s, but exponent is a negative integer", dtype_name(base->dtype));
    decline_if(r, dtype == DTYPE_BOOL && fake_checks(r),
               "FakeTensor makes a power of booleans an integer");
    if (!number_is(arg(r, 1), 0) && !number_is(arg(r, 1), 1))
        require_kernel(r, dtype);
    output_pointwise(r, elementwise(r, OPERANDS(base), dtype, dtype));
    if (dtype_in(dtype, INTEGERS | HALF_FLOATS))
        require_fit(r, 1, dtype);
    else
        decline_if(r, !number_fits(arg(r, 1), dtype), "exponent does not fit %s",
                   dtype_name(dtype));
}

static void power_of_number(struct rule *r)
{
    enum dtype dtype = result_type(r, both_operands(r));
    decline_if(r, dtype == DTYPE_BOOL && fake_checks(r),
               "FakeTensor makes a power of booleans an integer");
    if (arg(r, 0)->kind != VALUE_BOOL && number_is(arg(r, 0), 1))
        decline_if(r, target_of(r, 0), "no rule covers filling out with ones");
    else
        require_kernel(r, dtype);
    output_pointwise(r, scratch(r, sizes_of(tensor_arg(r, 1)), dtype));
}

static void shift_operator(struct rule *r)
{
    struct operands operands = both_operands(r);
    bool boolean = operands.at[0]->dtype == DTYPE_BOOL || operands.at[1]->dtype == DTYPE_BOOL;
    decline_if(r, boolean && fake_checks(r), "no rule covers shifting booleans");
    binary(r);
}

static void nextafter_rule(struct rule *r)
{
    decline_two_devices(r);
    binary(r);
}

static void heaviside(struct rule *r)
{
    require_same_dtype(r, tensor_arg(r, 0), tensor_arg(r, 1));
    binary(r);
}

static void ldexp_rule(struct rule *r)
{
    if (target_of(r, 0))
        decline_two_devices(r);
    const struct tensor *self = tensor_arg(r, 0), *other = tensor_arg(r, 1);
    if (is_floating(self->dtype) && !is_inexact(other->dtype)) {
        decline_if(r,
                   target_of(r, 0) || other->dtype == DTYPE_BOOL ||
                       !expands_to(sizes_of(other), sizes_of(self)),
                   "no rule covers this integer exponent");
        output_pointwise(r, scratch_like(r, self, self->dtype));
        return;
    }
    decline_if(r,
               !other->ndim &&
                   (is_inexact(self->dtype) ? is_complex(other->dtype)
                                            : fake_checks(r) && is_inexact(other->dtype)),
               "the dtype of the power of a 0-d exponent is not certain");
    /* The op multiplies by a power of two, whose base is a number or a 0-d tensor. */
    enum dtype base = is_inexact(self->dtype) ? self->dtype : DTYPE_FLOAT32;
    const struct tensor *scale = base == DTYPE_FLOAT32
                                     ? scratch(r, sizes_of(other), inexact_dtype(r, other->dtype))
                                     : promoted(r, OPERANDS(scratch(r, NO_INTS, base), other));
    decline_if(r, dtype_in(scale->dtype, HALF_COMPLEXES), "no rule covers the dtype %s",
               dtype_name(scale->dtype));
    pointwise(r, OPERANDS(self, scale));
}

/* complex and polar */
static void make_complex(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    require_same_dtype(r, a, b);
    require_kernel(r, a->dtype);
    output_pointwise(r, elementwise(r, OPERANDS(a, b), DTYPE_NONE, complex_dtype(a->dtype)));
    r->sharding.is_approximate = true;
}

static void equal(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    output_none(r);
    offer_splits(r, all_dims(a->ndim < b->ndim ? a->ndim : b->ndim));
}

#define WITH_NUMBER(name, rule, flags, dtypes, ...)        \
    {{name ".Tensor", rule, flags, dtypes}, __VA_ARGS__},  \
    {                                                      \
        {name ".Scalar", rule, flags, dtypes}, __VA_ARGS__ \
    }
#define BITS (BOOLS | INTEGERS)
#define SUMMABLE (ORDINARY_DTYPES | ONLY(COMPLEX32))

static const struct pointwise_row rows[] = {
    WITH_NUMBER("add", add, SIMPLE, SUMMABLE, .partials = ADDITIVE),
    WITH_NUMBER("sub", subtract, SIMPLE, SUMMABLE, .partials = ADDITIVE),
    {.op = {"rsub.Scalar", subtract_from, CASTING, SUMMABLE}},
    {{"rsub.Tensor", subtract_from, CASTING | DECOMPOSED, SUMMABLE},
     .partials = SUBTRACTED_FROM_SECOND},
    WITH_NUMBER("mul", binary, SIMPLE, SUMMABLE, .partials = MULTIPLICATIVE),
    WITH_NUMBER("div", binary, SIMPLE, INEXACT, .promotion = TO_FLOAT, .partials = LINEAR_IN_FIRST),
    {{"true_divide.Tensor", binary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"true_divide.Scalar", binary, CASTING | DECOMPOSED, INEXACT},
     .promotion = TO_FLOAT,
     .partials = LINEAR_IN_FIRST},
    {.op = {"div.Tensor_mode", divide, CASTING, REALS}},
    {.op = {"div.Scalar_mode", divide, CASTING, REALS}},
    {.op = {"floor_divide", floor_divide, CASTING | DECOMPOSED, REALS}},
    {.op = {"floor_divide.Scalar", floor_divide, CASTING | DECOMPOSED, REALS}},
    WITH_NUMBER("fmod", modulo, CASTING, REALS, .promotion = PROMOTE),
    WITH_NUMBER("remainder", modulo, CASTING, REALS, .promotion = PROMOTE),
    {.op = {"remainder.Scalar_Tensor", binary, CASTING, REALS}},
    {.op = {"pow.Tensor_Tensor", power_of_tensors, CASTING, NUMBERS}},
    {.op = {"pow.Tensor_Scalar", power_to_number, CASTING, NUMBERS}},
    {.op = {"pow.Scalar", power_of_number, CASTING, NUMBERS}},

    WITH_NUMBER("eq", binary, SIMPLE, ORDINARY_DTYPES | HALF_COMPLEXES, .promotion = TO_BOOL),
    WITH_NUMBER("ne", binary, SIMPLE, ORDINARY_DTYPES | HALF_COMPLEXES, .promotion = TO_BOOL),
    WITH_NUMBER("lt", binary, SIMPLE, ORDERED, .promotion = TO_BOOL),
    WITH_NUMBER("le", binary, SIMPLE, ORDERED, .promotion = TO_BOOL),
    WITH_NUMBER("gt", binary, SIMPLE, ORDERED, .promotion = TO_BOOL),
    WITH_NUMBER("ge", binary, SIMPLE, ORDERED, .promotion = TO_BOOL),
    {.op = {"equal", equal, .flags = SHARDS}},
    {{"logical_and", binary, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {{"logical_or", binary, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {{"logical_xor", binary, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},

    WITH_NUMBER("bitwise_and", binary, CASTING, BITS, .promotion = PROMOTE),
    WITH_NUMBER("bitwise_or", binary, CASTING, BITS, .promotion = PROMOTE),
    WITH_NUMBER("bitwise_xor", binary, CASTING, BITS, .promotion = PROMOTE),
    WITH_NUMBER("__and__", binary, CASTING | DECOMPOSED, BITS, .promotion = PROMOTE),
    WITH_NUMBER("__or__", binary, CASTING | DECOMPOSED, BITS, .promotion = PROMOTE),
    WITH_NUMBER("__xor__", binary, CASTING, BITS, .promotion = PROMOTE),
    {.op = {"bitwise_and.Scalar_Tensor", binary, CASTING, BITS}},
    {.op = {"bitwise_or.Scalar_Tensor", binary, CASTING, BITS}},
    {.op = {"bitwise_xor.Scalar_Tensor", binary, CASTING, BITS}},
    {.op = {"bitwise_left_shift.Tensor", binary, CASTING, INTEGERS}},
    {.op = {"bitwise_left_shift.Tensor_Scalar", binary, CASTING, INTEGERS}},
    {.op = {"bitwise_left_shift.Scalar_Tensor", binary, CASTING, INTEGERS}},
    {.op = {"bitwise_right_shift.Tensor", binary, CASTING, INTEGERS}},
    {.op = {"bitwise_right_shift.Tensor_Scalar", binary, CASTING, INTEGERS}},
    {.op = {"bitwise_right_shift.Scalar_Tensor", binary, CASTING, INTEGERS}},
    WITH_NUMBER("__lshift__", shift_operator, CASTING, INTEGERS, .promotion = PROMOTE),
    WITH_NUMBER("__rshift__", shift_operator, CASTING, INTEGERS, .promotion = PROMOTE),
    {.op = {"gcd", binary, CASTING, INTEGERS}},
    {.op = {"lcm", binary, CASTING, INTEGERS}},

    {{"maximum", binary, CASTING, ORDERED}, .partials = LARGER_OF_BOTH},
    {{"minimum", binary, CASTING, ORDERED}, .partials = SMALLER_OF_BOTH},
    {.op = {"max.other", binary, CASTING, ORDERED}},
    {.op = {"min.other", binary, CASTING, ORDERED}},
    {.op = {"fmax", fmax_rule, CASTING, ORDERED}},
    {.op = {"fmin", fmin_rule, CASTING, ORDERED}},
    {{"logaddexp", binary, CASTING, INEXACT}, .partials = RISING_IN_BOTH},
    {{"logaddexp2", binary, CASTING, FLOATS}, .partials = RISING_IN_BOTH},
    {.op = {"heaviside", heaviside, EXACT, ORDERED}},
    WITH_NUMBER("copysign", binary, CASTING, FLOATS, .promotion = TO_FLOAT),
    {{"atan2", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {.op = {"hypot", binary, CASTING, FLOATS}},
    {.op = {"nextafter", nextafter_rule, CASTING, FLOATS}},
    {.op = {"igamma", binary, CASTING, FLOATS}},
    {.op = {"igammac", binary, CASTING, FLOATS}},
    {.op = {"ldexp.Tensor", ldexp_rule, CASTING, INEXACT}},
    {{"complex", make_complex, SHARDS | DECOMPOSED | OUT, FULL_FLOATS | ONLY(FLOAT16)},
     .partials = LINEAR_IN_BOTH},
    {{"polar", make_complex, SHARDS | DECOMPOSED | OUT, FULL_FLOATS | ONLY(FLOAT16)},
     .partials = LINEAR_IN_FIRST},

    {{"xlogy.Tensor", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"xlogy.Scalar_Self", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"xlogy.Scalar_Other", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_xlog1py", binary, CASTING, FLOATS},
     .promotion = TO_FLOAT,
     .partials = LINEAR_IN_FIRST},
    {{"special_xlog1py.out", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_xlog1py.self_scalar", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_xlog1py.other_scalar", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
};

FAMILY(binary, rows);
