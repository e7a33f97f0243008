/* Functions of one tensor. */
#include "core/ops/pointwise/pointwise.h"
#include "core/rule/targets.h"

/* Both kernels start from empty_like(self). */
static void unary_like(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    r->flags |= OUT_CONTIGUOUS;
    output_pointwise(r, scratch_like(r, self, computing_dtype(r, OPERANDS(self))));
}

static void nan_to_num_in_place(struct rule *r)
{
    decline_if(r, fake_checks(r) && up_to(r, TORCH_2_14) && is_complex(tensor_arg(r, 0)->dtype),
               "FakeTensor does not take a complex self");
    if (!is_inexact(tensor_arg(r, 0)->dtype))
        decline_overlapping_targets(r);
    unary_like(r);
}

static void nan_to_num_out(struct rule *r)
{
    (is_inexact(tensor_arg(r, 0)->dtype) ? unary : unary_like)(r);
}

static void polygamma(struct rule *r)
{
    require(r, named_arg(r, "n")->integer >= 0, "n is negative");
    pointwise(r, OPERANDS(tensor_arg(r, parameter_at(r, 0)->type != TYPE_TENSOR)));
}

/* abs and angle, which are real also for a complex tensor. */
static void polar_part(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (!is_complex(self->dtype)) {
        unary(r);
        return;
    }
    require(r, !schema_has(r, SCHEMA_INPLACE) || fake_checks(r),
            "self is complex, but the result is real");
    const struct tensor *out = target_of(r, 0);
    decline_if(r, out && (fake_checks(r) || out->dtype != real_dtype(self->dtype)),
               "no rule covers this out for a complex tensor");
    r->flags = (r->flags & ~MAY_ALIAS) | OUT_CONTIGUOUS;
    bool contiguous = ROW(pointwise_row, r)->promotion == TO_FLOAT;
    enum dtype dtype = real_dtype(self->dtype);
    output_pointwise(r,
                     contiguous ? scratch(r, sizes_of(self), dtype) : scratch_like(r, self, dtype));
}

static void change_angle_unit(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (target_of(r, 0))
        pointwise(r, OPERANDS(self, number_operand(r, VALUE_FLOAT)));
    else
        output_pointwise(r, scratch_like(r, self, computing_dtype(r, OPERANDS(self))));
}

static void conj_physical(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    output_pointwise(r, is_complex(self->dtype) ? scratch_like(r, self, self->dtype)
                                                : scratch_input(r, self));
}

static void conj_physical_in_place(struct rule *r)
{
    (is_complex(tensor_arg(r, 0)->dtype) ? unary : conj_physical)(r);
}

static void isinf_rule(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (!is_inexact(self->dtype)) {
        output_pointwise(r, scratch_like(r, self, DTYPE_BOOL));
        return;
    }
    /* A view of a complex tensor's real parts has gaps, like the tensor with doubled strides. */
    struct tensor *part = scratch_view(r, self, sizes_of(self), strides_of(self));
    for (int d = 0; d < part->ndim && is_complex(self->dtype); d++)
        part->stride[d] = checked_mul(r, part->stride[d], 2);
    const struct tensor *magnitude = promoted(r, OPERANDS(part));
    pointwise(r, OPERANDS(magnitude, number_operand(r, VALUE_FLOAT)));
}

static void isfinite_rule(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    decline_if(r, is_complex(self->dtype), "no rule covers a complex self");
    if (!is_floating(self->dtype)) {
        output_pointwise(r, scratch_like(r, self, DTYPE_BOOL));
        return;
    }
    const struct tensor *number = promoted(r, OPERANDS(self, self));
    const struct tensor *bounded = promoted(r, OPERANDS(number, number_operand(r, VALUE_FLOAT)));
    output_pointwise(r, elementwise(r, OPERANDS(number, bounded), DTYPE_NONE, DTYPE_BOOL));
}

static void square(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    enum dtype dtype = computing_dtype(r, OPERANDS(self, number_operand(r, VALUE_INT)));
    output_pointwise(r, elementwise(r, OPERANDS(self), dtype, dtype));
}

static void frexp_rule(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require_kernel(r, self->dtype);
    decline_if(r,
               target_of(r, 0) &&
                   !(same_size(target_of(r, 0), self) && same_size(target_of(r, 1), self)),
               "no rule covers resizing mantissa or exponent");
    output_scratch(r, scratch_like(r, self, self->dtype));
    output_pointwise(r, scratch_like(r, self, DTYPE_INT32));
}

static void round_decimals(struct rule *r)
{
    kernel_require(r, is_floating(tensor_arg(r, 0)->dtype),
                   "self must be floating to be rounded to decimals");
    unary(r);
}

static void mvlgamma(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    kernel_require(r, self->dtype != DTYPE_BOOL, "self is bool");
    kernel_require(r, !schema_has(r, SCHEMA_INPLACE) || is_floating(self->dtype),
                   "self is %s, not floating", dtype_name(self->dtype));
    kernel_require(r, int_arg(r, 1) >= 1, "p is less than 1");
    output_pointwise(r, scratch(r, sizes_of(self), computing_dtype(r, OPERANDS(self))));
}

static const struct pointwise_row rows[] = {
    {.op = {"abs", polar_part, EXACT, NUMBERS}},
    {{"angle", polar_part, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"neg", unary, EXACT, NUMBERS}, .partials = NEGATION},
    {.op = {"square", square, CASTING, NUMBERS}},
    {{"sign", unary, EXACT, ORDERED}, .partials = RISING_BUT_FOR_NAN},
    {{"sgn", unary, EXACT, ORDINARY_DTYPES}, .partials = RISING_BUT_FOR_NAN},
    {.op = {"conj_physical", conj_physical, SHARDS, ORDINARY_DTYPES}},
    {.op = {"conj_physical_", conj_physical_in_place, EXACT, ORDINARY_DTYPES}},
    {.op = {"conj_physical.out", unary, EXACT, ORDINARY_DTYPES}},
    {.op = {"_conj_physical", unary_like, SHARDS | OUT, ORDINARY_DTYPES}},
    {.op = {"bitwise_not", unary, EXACT, BOOLS | INTEGERS}},
    {{"nan_to_num", unary_like, SHARDS, ORDINARY_DTYPES}, .partials = RISING_BUT_FOR_NAN},
    {{"nan_to_num_", nan_to_num_in_place, SHARDS, ORDINARY_DTYPES}, .partials = RISING_BUT_FOR_NAN},
    {{"nan_to_num.out", nan_to_num_out, EXACT, ORDINARY_DTYPES}, .partials = RISING_BUT_FOR_NAN},
    {.op = {"frexp.Tensor", frexp_rule, SHARDS | OUT, FLOATS}},

    {{"ceil", unary, EXACT, REALS}, .partials = RISING},
    {{"floor", unary, EXACT, REALS}, .partials = RISING},
    {{"trunc", unary, EXACT, REALS}, .partials = RISING},
    {{"round", unary, EXACT, REALS}, .partials = RISING},
    {{"round.decimals", round_decimals, EXACT, REALS}, .partials = RISING},
    {.op = {"frac", unary, EXACT, FLOATS}},

    {{"logical_not", unary, CASTING, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {{"isnan", unary, EXACT, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {{"isinf", isinf_rule, EXACT, ORDINARY_DTYPES}, .promotion = TO_BOOL},
    {.op = {"isfinite", isfinite_rule, .flags = SHARDS}},
    {{"isposinf", unary, EXACT, ORDERED}, .promotion = TO_BOOL},
    {{"isneginf", unary, EXACT, ORDERED}, .promotion = TO_BOOL},
    {{"signbit", unary, EXACT, ORDERED}, .promotion = TO_BOOL},

    {{"reciprocal", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"sqrt", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"rsqrt", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"exp", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"exp2", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"expm1", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"log", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"log2", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"log10", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"log1p", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"sigmoid", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"logit", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},

    {{"sin", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"cos", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"tan", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"asin", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"acos", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"atan", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"sinh", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"cosh", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"tanh", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"asinh", unary, CASTING, INEXACT}, .promotion = TO_FLOAT, .partials = RISING},
    {{"acosh", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"atanh", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"sinc", unary, CASTING, INEXACT}, .promotion = TO_FLOAT},
    {{"deg2rad", change_angle_unit, CASTING, FLOATS}, .promotion = TO_FLOAT, .partials = RISING},
    {{"rad2deg", change_angle_unit, CASTING, FLOATS}, .promotion = TO_FLOAT, .partials = RISING},

    {{"erf", unary, CASTING, FLOATS}, .promotion = TO_FLOAT, .partials = RISING},
    {{"erfc", unary, CASTING, FLOATS}, .promotion = TO_FLOAT, .partials = FALLING},
    {{"erfinv", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"i0", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"lgamma", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"digamma", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"polygamma", polygamma, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"polygamma_", polygamma, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"mvlgamma", mvlgamma, SHARDS | INPLACE | OUT | CASTS | SMALL_INTS, FLOATS},
     .promotion = TO_FLOAT},
};

FAMILY(unary, rows);
