/* Functions of three operands: choosing, bounding and blending. */
#include "core/ops/pointwise/pointwise.h"

#include <math.h>

static void where(struct rule *r)
{
    const struct tensor *condition = tensor_arg(r, 0), *a = tensor_arg(r, 1), *b = tensor_arg(r, 2);
    require(r,
            condition->dtype == DTYPE_BOOL || (condition->dtype == DTYPE_UINT8 && !fake_checks(r)),
            "condition is %s, not bool", dtype_name(condition->dtype));
    enum dtype dtype = result_type(r, OPERANDS(a, b));
    struct operands operands = OPERANDS(converted(r, condition, DTYPE_BOOL), converted(r, a, dtype),
                                        converted(r, b, dtype));
    output_pointwise(r, elementwise(r, operands, DTYPE_NONE, dtype));
}

static void masked_fill(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *mask = tensor_arg(r, 1),
                        *value = operand_arg(r, 2);
    kernel_require(r, mask->dtype == DTYPE_BOOL, "mask is %s, not bool", dtype_name(mask->dtype));
    kernel_require(r, value->ndim == 0, "value must have no dimensions, but has %d", value->ndim);
    decline_if(r, is_complex(value->dtype) && !is_complex(self->dtype),
               "value is complex, but self is not");
    decline_if(r, !same_device(self->device, r->device), "self is on another device than mask");
    r->flags |= schema_has(r, SCHEMA_INPLACE) ? MAY_OVERLAP : 0;

    output_pointwise(r,
                     scratch(r, broadcast_sizes(r, sizes_of(mask), sizes_of(self)), self->dtype));
    if (stands_for_number(value))
        require_fit(r, 2, self->dtype);
}

#define bound_count(r) ((r)->call->op->schema->parameter_count - schema_has(r, SCHEMA_OUT) - 1)

static struct operands self_and_bounds(struct rule *r)
{
    const struct tensor **at = NEW(r->scope, const struct tensor *, 3);
    int count = 0;
    at[count++] = tensor_arg(r, 0);
    for (int i = 1; i <= bound_count(r); i++)
        if (has_arg(r, i))
            at[count++] = operand_arg(r, i);
    require(r, count > 1, "min and max are both nil");
    return (struct operands){count, at};
}

/* An integer bound that the dtype cannot hold is ignored or refused. The kernels look at the dtype
 * of the result, and FakeTensor at that of self. */
static void decline_unreachable_bounds(struct rule *r)
{
    enum dtype dtype = tensor_arg(r, 0)->dtype;
    for (int i = 1; i <= bound_count(r) && is_integer(dtype); i++)
        decline_if(r,
                   arg(r, i)->kind == VALUE_INT &&
                       (!number_fits(arg(r, i), dtype) ||
                        (int_arg(r, i) < 0 && !dtype_in(dtype, SIGNED_INTS))),
                   "a bound is outside the range of %s", dtype_name(dtype));
}

static void clamp(struct rule *r)
{
    struct operands operands = self_and_bounds(r);
    enum dtype dtype = computing_dtype(r, operands);
    if (stands_for_number(operands.at[1])) {
        if (!up_to(r, TORCH_2_14))
            decline_unreachable_bounds(r);
        output_pointwise(r, elementwise(r, OPERANDS(operands.at[0]), dtype, dtype));
        for (int i = 1; i <= bound_count(r);
             i++) /* a NaN makes the kernel fill, and look no further */
            if (isnan(number_arg(r, i)))
                decline_unfit_scalars(r, dtype);
        for (int i = 1; i <= bound_count(r); i++)
            require_fit(r, i, dtype);
        return;
    }
    kernel_require(r, operands.count == 2 || dtype != DTYPE_BOOL, "self, min and max are bool");
    pointwise(r, operands);
}

static void lerp(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *end = tensor_arg(r, 1),
                        *weight = optional_tensor_arg(r, 2);
    require_same_dtype(r, self, end);
    if (weight && weight->ndim > 0) {
        require_same_dtype(r, self, weight);
        r->flags &= ~CASTS;
    }
    if (!is_number(arg(r, 2)))
        tensor_arg(r, 2);
    enum dtype dtype = pointwise(r, OPERANDS(self, end, weight));
    if (!weight)
        require_fit(r, 2, opmath_dtype(dtype));
}

static void add_product(struct rule *r)
{
    struct operands operands = OPERANDS(tensor_arg(r, 0), tensor_arg(r, 1), tensor_arg(r, 2));
    require_fit(r, 3, opmath_dtype(pointwise(r, operands)));
}

static void add_quotient(struct rule *r)
{
    kernel_require(r, is_inexact(tensor_arg(r, 1)->dtype) || is_inexact(tensor_arg(r, 2)->dtype),
                   "tensor1 and tensor2 are both integers");
    add_product(r);
}

static const struct pointwise_row rows[] = {
    {.op = {"where.self", where, .flags = EXACT | ONE_STEP}},
    {.op = {"masked_fill.Scalar", masked_fill, .flags = (EXACT & ~MAY_ALIAS) | ONE_STEP}},
    {.op = {"masked_fill.Tensor", masked_fill, .flags = (EXACT & ~MAY_ALIAS) | DECOMPOSED}},

    {.op = {"clamp", clamp, EXACT, REALS}},
    {.op = {"clamp_min", clamp, EXACT, REALS}},
    {.op = {"clamp_max", clamp, EXACT, REALS}},
    {.op = {"clamp.Tensor", clamp, CASTING, ORDERED}},
    {.op = {"clip", clamp, EXACT, REALS}},
    {.op = {"clip.Tensor", clamp, CASTING, ORDERED}},
    /* DTensor passes partials through the functional forms only. */
    {{"clamp_min.Tensor", clamp, CASTING, ORDERED}, .partials = LARGER_OF_BOTH},
    {.op = {"clamp_min_.Tensor", clamp, CASTING, ORDERED}},
    {.op = {"clamp_min.Tensor_out", clamp, CASTING, ORDERED}},
    {{"clamp_max.Tensor", clamp, CASTING, ORDERED}, .partials = SMALLER_OF_BOTH},
    {.op = {"clamp_max_.Tensor", clamp, CASTING, ORDERED}},
    {.op = {"clamp_max.Tensor_out", clamp, CASTING, ORDERED}},

    {.op = {"lerp.Scalar", lerp, CASTING, INEXACT}},
    {.op = {"lerp.Tensor", lerp, CASTING, INEXACT}},
    {.op = {"addcmul", add_product, CASTING, NUMBERS | ONLY(COMPLEX32)}},
    {.op = {"addcdiv", add_quotient, CASTING, INEXACT}},
};

FAMILY(ternary, rows);
