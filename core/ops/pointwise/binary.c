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
    decline_if(r, follows_fake(r) && schema_has(r, SCHEMA_GENERATED) && r->call->given > 2,
               "FakeTensor cannot take alpha with out");
    bool scaled = number_arg(r, 2) != 1 || (addition == ADD && arg(r, 2)->kind != VALUE_INT);
    if (addition != SUBTRACT_FROM && parameter_at(r, 1)->type == TYPE_SCALAR)
        check_alpha(r, addition, pointwise(r, OPERANDS(a, b), "=01"));
    else if (addition == SUBTRACT_FROM)
        check_alpha(r, addition, pointwise(r, OPERANDS(b, a), scaled ? "*0(1)" : NULL));
    else
        check_alpha(r, addition,
                    pointwise(r, OPERANDS(a, b), scaled && !stands_for_number(b) ? "*0(1)" : NULL));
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
    uint64_t kept_bits = (uint64_t)int_arg(r, 1) << (64 - 8 * dtype_bytes(dtype));
    kernel_require(r, kept_bits != 0, "other is zero as %s", dtype_name(dtype));
}

static void modulo(struct rule *r)
{
    check_divisor(r, pointwise(r, both_operands(r), NULL));
}

static void floor_divide(struct rule *r)
{
    if (target_of(r, 0))
        decline_two_devices(r);
    struct operands operands = both_operands(r);
    bool floats = is_floating(result_type(r, operands));
    check_divisor(r, pointwise(r, operands, floats ? "~*(1)((((01))))(01)" : "~*(01)"));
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
        check_divisor(r, pointwise(r, operands, "~*(01)"));
}

/* fmax and fmin pass over a NaN, so a rank may not apply them to its part of a maximum. */
static void extreme_of_numbers(struct rule *r)
{
    binary(r);
    if (up_to(r, TORCH_2_15))
        offer_partial_candidates(r, ROW(pointwise_row, r)->former_partials);
}

static void power_of_tensors(struct rule *r)
{
    decline_if(r, follows_fake(r) && result_type(r, both_operands(r)) == DTYPE_BOOL,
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
    if (dtype == DTYPE_BOOL && follows_fake(r)) {
        require(r, !schema_has(r, SCHEMA_INPLACE), "self is bool, but the result is not");
        dtype = DTYPE_INT64;
    }
    if (!number_is(arg(r, 1), 0) && !number_is(arg(r, 1), 1))
        require_kernel(r, dtype);
    if (number_is(arg(r, 1), 1) && !is_dense(base))
        decline_uncertain_marks(r);
    bool cloned = follows_fake(r) && number_is(arg(r, 1), 1) && is_dense(base);
    output_pointwise(r, cloned ? scratch_like(r, base, dtype)
                               : elementwise(r, OPERANDS(base), dtype, dtype));
    if (dtype_in(dtype, INTEGERS | HALF_FLOATS))
        require_fit(r, 1, dtype);
    else
        decline_if(r, !number_fits(arg(r, 1), dtype), "exponent does not fit %s",
                   dtype_name(dtype));
}

static void power_of_number(struct rule *r)
{
    if (follows_fake(r)) {
        power_of_tensors(r);
        return;
    }
    enum dtype dtype = result_type(r, both_operands(r));
    if (arg(r, 0)->kind != VALUE_BOOL && number_is(arg(r, 0), 1))
        decline_if(r, target_of(r, 0), "no rule covers filling out with ones");
    else
        require_kernel(r, dtype);
    output(r, sizes_of(tensor_arg(r, 1)), dtype);
}

/* The references compare an operand with zero unless it is bool. */
static void logical(struct rule *r)
{
    struct operands operands = both_operands(r);
    pointwise(r, operands, result_type(r, operands) == DTYPE_BOOL ? NULL : "*(0)(1)");
}

static void shift_operator(struct rule *r)
{
    struct operands operands = both_operands(r);
    bool boolean = operands.at[0]->dtype == DTYPE_BOOL || operands.at[1]->dtype == DTYPE_BOOL;
    decline_if(r, boolean && follows_fake(r), "no rule covers shifting booleans");
    pointwise(r, operands, NULL);
}

static void copysign_rule(struct rule *r)
{
    pointwise(r, both_operands(r), is_number(arg(r, 1)) ? "~z(0)" : "~*(1)(0)");
}

static void xlogy(struct rule *r)
{
    pointwise(r, both_operands(r), "~(1)z((0)z(0(1)))");
}

static void logaddexp(struct rule *r)
{
    enum dtype dtype = pointwise(r, both_operands(r), "~*((0)(01))0(((01)01)((((01)01)((01)01))))");
    decline_if(r, follows_fake(r) && is_complex(dtype) && r->outputs[0]->ndim >= 4,
               "no rule covers the memory format of a complex result");
}

static void lcm(struct rule *r)
{
    struct operands operands = both_operands(r);
    enum dtype dtype = computing_dtype(r, operands);
    /* The reference widens the small signed integers. */
    bool widens = follows_fake(r) && (dtype == DTYPE_INT8 || dtype == DTYPE_INT16);
    decline_if(r, widens && !same_size(operands.at[0], operands.at[1]),
               "no rule covers broadcasting %s", dtype_name(dtype));
    output_pointwise(
        r, stepwise(r, operands, widens ? DTYPE_INT32 : dtype, dtype, "*((0(((01))z(01)))1)"));
}

static void nextafter_rule(struct rule *r)
{
    decline_two_devices(r);
    pointwise(r, both_operands(r), "=01");
}

static void heaviside(struct rule *r)
{
    require_same_dtype(r, tensor_arg(r, 0), tensor_arg(r, 1));
    pointwise(r, both_operands(r), "*(0)1((0)z)");
}

static void ldexp_rule(struct rule *r)
{
    if (target_of(r, 0))
        decline_two_devices(r);
    const struct tensor *self = tensor_arg(r, 0), *other = tensor_arg(r, 1);
    if (!follows_fake(r) && is_floating(self->dtype) && !is_inexact(other->dtype)) {
        decline_if(r,
                   target_of(r, 0) || other->dtype == DTYPE_BOOL ||
                       !expands_to(sizes_of(other), sizes_of(self)),
                   "no rule covers this integer exponent");
        output_like(r, self, self->dtype);
        return;
    }
    /* The op multiplies by a power of two, whose base is a number or a 0-d tensor. */
    enum dtype base = is_inexact(self->dtype) ? self->dtype : DTYPE_FLOAT32;
    const struct tensor *scale = base == DTYPE_FLOAT32 && !follows_fake(r)
                                     ? scratch(r, sizes_of(other), inexact_dtype(r, other->dtype))
                                     : promoted(r, OPERANDS(scratch(r, NO_INTS, base), other));
    decline_if(r, dtype_in(scale->dtype, HALF_COMPLEXES), "no rule covers the dtype %s",
               dtype_name(scale->dtype));
    pointwise(r, OPERANDS(self, scale), NULL);
}

/* complex and polar */
static void make_complex(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    require_same_dtype(r, a, b);
    require_kernel(r, a->dtype);
    enum dtype dtype = complex_dtype(a->dtype);
    if (named_arg(r, "angle")->tensor && follows_fake(r) && !up_to(r, TORCH_2_14))
        a = b = stepwise(r, OPERANDS(a, b), a->dtype, a->dtype, "0(1)");
    output_pointwise(r,
                     elementwise(r, OPERANDS(a, b), follows_fake(r) ? dtype : DTYPE_NONE, dtype));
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
    WITH_NUMBER("add", add, CASTING, SUMMABLE, .partials = ADDITIVE),
    WITH_NUMBER("sub", subtract, CASTING, SUMMABLE, .partials = ADDITIVE),
    {.op = {"rsub.Scalar", subtract_from, CASTING, SUMMABLE}},
    {.op = {"rsub.Tensor", subtract_from, CASTING | DECOMPOSED, SUMMABLE}},
    WITH_NUMBER("mul", binary, CASTING, SUMMABLE, .partials = MULTIPLICATIVE),
    WITH_NUMBER("div", binary, CASTING, INEXACT, .promotion = TO_FLOAT,
                .partials = LINEAR_IN_FIRST),
    WITH_NUMBER("true_divide", binary, CASTING | DECOMPOSED, INEXACT, .promotion = TO_FLOAT),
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

    WITH_NUMBER("eq", binary, CASTING, ORDINARY_DTYPES | HALF_COMPLEXES, .promotion = TO_BOOL),
    WITH_NUMBER("ne", binary, CASTING, ORDINARY_DTYPES | HALF_COMPLEXES, .promotion = TO_BOOL),
    WITH_NUMBER("lt", binary, CASTING, ORDERED, .promotion = TO_BOOL),
    WITH_NUMBER("le", binary, CASTING, ORDERED, .promotion = TO_BOOL),
    WITH_NUMBER("gt", binary, CASTING, ORDERED, .promotion = TO_BOOL),
    WITH_NUMBER("ge", binary, CASTING, ORDERED, .promotion = TO_BOOL),
    {.op = {"equal", equal, .flags = SHARDS}},
    {{"logical_and", logical, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {{"logical_or", logical, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {{"logical_xor", logical, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},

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
    {.op = {"lcm", lcm, CASTING, INTEGERS}},

    {{"maximum", binary, CASTING, ORDERED}, .partials = LARGER_OF_BOTH},
    {{"minimum", binary, CASTING, ORDERED}, .partials = SMALLER_OF_BOTH},
    {.op = {"max.other", binary, CASTING, ORDERED}},
    {.op = {"min.other", binary, CASTING, ORDERED}},
    {{"fmax", extreme_of_numbers, CASTING, ORDERED}, .former_partials = LARGER_OF_BOTH},
    {{"fmin", extreme_of_numbers, CASTING, ORDERED}, .former_partials = SMALLER_OF_BOTH},
    {{"logaddexp", logaddexp, CASTING, INEXACT}, .partials = RISING_IN_BOTH},
    {{"logaddexp2", logaddexp, CASTING, FLOATS}, .partials = RISING_IN_BOTH},
    {.op = {"heaviside", heaviside, EXACT, ORDERED}},
    WITH_NUMBER("copysign", copysign_rule, CASTING, FLOATS, .promotion = TO_FLOAT),
    {{"atan2", binary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {.op = {"hypot", binary, CASTING, FLOATS}},
    {.op = {"nextafter", nextafter_rule, CASTING, FLOATS}},
    {.op = {"igamma", binary, CASTING, FLOATS}},
    {.op = {"igammac", binary, CASTING, FLOATS}},
    {.op = {"ldexp.Tensor", ldexp_rule, CASTING, INEXACT}},
    {.op = {"complex", make_complex, OUT, FULL_FLOATS | ONLY(FLOAT16)}},
    {.op = {"polar", make_complex, OUT, FULL_FLOATS | ONLY(FLOAT16)}},

    {{"xlogy.Tensor", xlogy, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"xlogy.Scalar_Self", xlogy, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"xlogy.Scalar_Other", xlogy, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_xlog1py", xlogy, CASTING, FLOATS},
     .promotion = TO_FLOAT,
     .partials = LINEAR_IN_FIRST},
    {{"special_xlog1py.out", xlogy, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_xlog1py.self_scalar", xlogy, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_xlog1py.other_scalar", xlogy, CASTING, FLOATS}, .promotion = TO_FLOAT},
};

FAMILY(binary, rows);
