/* Functions of one tensor. */
#include "core/meta/ops/pointwise/pointwise.h"

/* Both kernels start from empty_like(self). */
static void unary_like(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    r->flags |= OUT_CONTIGUOUS;
    output_pointwise(r, empty_like(r, self, computing_dtype(r, OPERANDS(self))));
}

static void nan_to_num_in_place(struct rule *r)
{
    decline_if(r, follows_fake(r) && up_to(r, TORCH_2_14) && is_complex(tensor_arg(r, 0)->dtype),
               "FakeTensor does not take a complex self");
    unary_like(r);
}

static void nan_to_num_out(struct rule *r)
{
    (is_inexact(tensor_arg(r, 0)->dtype) ? unary : unary_like)(r);
}

static void polygamma(struct rule *r)
{
    require(r, named_arg(r, "n")->integer >= 0, "n is negative");
    unary_like_if_fake(r);
}

/* abs and angle, which are real also for a complex tensor. */
static void polar_part(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (!is_complex(self->dtype)) {
        (r->row->result == TO_FLOAT ? unary_like_if_fake : unary)(r);
        return;
    }
    require(r, !(r->call->op->schema->flags & SCHEMA_INPLACE) || follows_fake(r),
            "self is complex, but the result is real");
    const struct tensor *out = target_of(r, 0);
    decline_if(r, out && (follows_fake(r) || out->dtype != real_dtype(self->dtype)),
               "no rule covers this out for a complex tensor");
    r->flags = (r->flags & ~MAY_ALIAS) | OUT_CONTIGUOUS;
    bool contiguous = r->row->result == TO_FLOAT && !follows_fake(r);
    enum dtype dtype = real_dtype(self->dtype);
    output_pointwise(r,
                     contiguous ? scratch(r, sizes_of(self), dtype) : empty_like(r, self, dtype));
}

static void change_angle_unit(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (follows_fake(r) || target_of(r, 0))
        pointwise(r, OPERANDS(self, number_operand(r, VALUE_FLOAT)), NULL);
    else
        output_like(r, self, computing_dtype(r, OPERANDS(self)));
}

static void conj_physical(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (is_complex(self->dtype) && follows_fake(r))
        unary(r);
    else if (is_complex(self->dtype))
        output_like(r, self, self->dtype);
    else {
        output_input(r, self);
        offer_pointwise(r);
    }
}

static void conj_physical_in_place(struct rule *r)
{
    (is_complex(tensor_arg(r, 0)->dtype) ? unary : conj_physical)(r);
}

static void isinf_rule(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (!is_inexact(self->dtype)) {
        output_pointwise(r, empty_like(r, self, DTYPE_BOOL));
        return;
    }
    /* A view of a complex tensor's real parts has gaps, like the tensor with doubled strides. */
    struct tensor *part = scratch_view(r, self, sizes_of(self), strides_of(self));
    for (int d = 0; d < part->ndim && is_complex(self->dtype); d++)
        part->stride[d] = checked_mul(r, part->stride[d], 2);
    const struct tensor *magnitude = promoted(r, OPERANDS(part));
    pointwise(r, OPERANDS(magnitude, number_operand(r, VALUE_FLOAT)), NULL);
}

static void isfinite_rule(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    decline_if(r, is_complex(self->dtype), "no rule covers a complex self");
    if (!is_floating(self->dtype)) {
        output_pointwise(r, empty_like(r, self, DTYPE_BOOL));
        return;
    }
    const struct tensor *number = promoted(r, OPERANDS(self, self));
    const struct tensor *bounded = promoted(r, OPERANDS(number, number_operand(r, VALUE_FLOAT)));
    output_pointwise(r, elementwise(r, OPERANDS(number, bounded), DTYPE_NONE, DTYPE_BOOL));
}

static void sinc(struct rule *r)
{
    pointwise(r, OPERANDS(tensor_arg(r, 0)), "((0))z(((0))(0))");
}

static void logit(struct rule *r)
{
    pointwise(r, OPERANDS(tensor_arg(r, 0)), "~((0)((0)))");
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
    output_scratch(r, empty_like(r, self, self->dtype));
    output_pointwise(r, empty_like(r, self, DTYPE_INT32));
}

static void round_rule(struct rule *r)
{
    pointwise(r, OPERANDS(tensor_arg(r, 0)), "=0");
}

static void round_decimals(struct rule *r)
{
    kernel_require(r, is_floating(tensor_arg(r, 0)->dtype),
                   "self must be floating to be rounded to decimals");
    round_rule(r);
}

static void mvlgamma(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    kernel_require(r, self->dtype != DTYPE_BOOL, "self is bool");
    kernel_require(r, !(r->call->op->schema->flags & SCHEMA_INPLACE) || is_floating(self->dtype),
                   "self is %s, not floating", dtype_name(self->dtype));
    kernel_require(r, int_arg(r, 1) >= 1, "p is less than 1");
    output_pointwise(r, scratch(r, sizes_of(self), computing_dtype(r, OPERANDS(self))));
}

static const struct op_row rows[] = {
    {"abs", polar_part, EXACT, .dtypes = NUMBERS},
    {"angle", polar_part, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"neg", unary, EXACT, .dtypes = NUMBERS, .partial = NEGATION},
    {"square", square, CASTING, .dtypes = NUMBERS},
    {"sign", unary, EXACT, .dtypes = ORDERED, .partial = RISING_BUT_FOR_NAN},
    {"sgn", unary, EXACT, .dtypes = ORDINARY_DTYPES, .partial = RISING_BUT_FOR_NAN},
    {"conj_physical", conj_physical, SHARDS, .dtypes = ORDINARY_DTYPES},
    {"conj_physical_", conj_physical_in_place, EXACT, .dtypes = ORDINARY_DTYPES},
    {"conj_physical.out", unary, EXACT, .dtypes = ORDINARY_DTYPES},
    {"_conj_physical", unary_like, OUT, .dtypes = ORDINARY_DTYPES},
    {"bitwise_not", unary, EXACT, .dtypes = BOOLS | INTEGERS},
    {"nan_to_num", unary_like, SHARDS, .dtypes = ORDINARY_DTYPES, .partial = RISING_BUT_FOR_NAN},
    {"nan_to_num_", nan_to_num_in_place, SHARDS, .dtypes = ORDINARY_DTYPES,
     .partial = RISING_BUT_FOR_NAN},
    {"nan_to_num.out", nan_to_num_out, EXACT, .dtypes = ORDINARY_DTYPES,
     .partial = RISING_BUT_FOR_NAN},
    {"frexp.Tensor", frexp_rule, SHARDS | OUT, .dtypes = FLOATS},

    {"ceil", unary, EXACT, .dtypes = REALS, .partial = RISING},
    {"floor", unary, EXACT, .dtypes = REALS, .partial = RISING},
    {"trunc", unary, EXACT, .dtypes = REALS, .partial = RISING},
    {"round", round_rule, EXACT, .dtypes = REALS, .partial = RISING},
    {"round.decimals", round_decimals, EXACT, .dtypes = REALS, .partial = RISING},
    {"frac", unary, EXACT, .dtypes = FLOATS},

    {"logical_not", unary, CASTING, .dtypes = ORDINARY_DTYPES, .result = TO_BOOL},
    {"isnan", unary, EXACT, .dtypes = ORDINARY_DTYPES, .result = TO_BOOL},
    {"isinf", isinf_rule, EXACT, .dtypes = ORDINARY_DTYPES, .result = TO_BOOL},
    {"isfinite", isfinite_rule, .flags = SHARDS},
    {"isposinf", unary, EXACT, .dtypes = ORDERED, .result = TO_BOOL},
    {"isneginf", unary, EXACT, .dtypes = ORDERED, .result = TO_BOOL},
    {"signbit", unary, EXACT, .dtypes = ORDERED, .result = TO_BOOL},

    {"reciprocal", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"sqrt", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"rsqrt", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"exp", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"exp2", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"expm1", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"log", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"log2", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"log10", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"log1p", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"sigmoid", unary_like_if_fake, CASTING, .dtypes = INEXACT, .result = TO_FLOAT,
     .partial = RISING},
    {"logit", logit, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},

    {"sin", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"cos", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"tan", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"asin", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"acos", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"atan", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"sinh", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"cosh", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"tanh", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"asinh", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT, .partial = RISING},
    {"acosh", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"atanh", unary, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"sinc", sinc, CASTING, .dtypes = INEXACT, .result = TO_FLOAT},
    {"deg2rad", change_angle_unit, CASTING, .dtypes = FLOATS, .result = TO_FLOAT,
     .partial = RISING},
    {"rad2deg", change_angle_unit, CASTING, .dtypes = FLOATS, .result = TO_FLOAT,
     .partial = RISING},

    {"erf", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT, .partial = RISING},
    {"erfc", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT, .partial = FALLING},
    {"erfinv", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"i0", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"lgamma", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"digamma", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"polygamma", polygamma, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"polygamma_", polygamma, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"mvlgamma", mvlgamma, SHARDS | INPLACE | OUT | CASTS | SMALL_INTS, .dtypes = FLOATS,
     .result = TO_FLOAT},
};

FAMILY(unary, rows);
