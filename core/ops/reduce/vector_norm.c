/* Vector norms, and the ops that scale by one. Mirrors vector_norm_single_dim_strategy. */
#include "core/ops/pointwise/elementwise.h"
#include "core/ops/reduce/reduction.h"

#include <math.h>

static double order_arg(struct rule *r, int position)
{
    enum value_kind kind = arg(r, position)->kind;
    decline_if(r, kind == VALUE_COMPLEX || kind == VALUE_BOOL, "the order is not a real number");
    double order = kind == VALUE_NIL ? 2 : number_arg(r, position);
    decline_if(r, isnan(order), "the order is not a number");
    return order;
}

static void require_inexact(struct rule *r, enum dtype dtype)
{
    require(r, is_inexact(dtype), "self must be floating-point or complex, but is %s",
            dtype_name(dtype));
}

static bool widens(enum dtype wanted, enum dtype input)
{
    return wanted == DTYPE_NONE ||
           (is_complex(wanted) == is_complex(input) && promote_types(input, wanted) == wanted);
}

/* Real, and as wide as the "dtype" argument, which must not narrow the input. */
static enum dtype norm_dtype(struct rule *r, enum dtype input)
{
    require_inexact(r, input);
    enum dtype wanted = (enum dtype)named_arg(r, "dtype")->integer;
    require(r, widens(wanted, input), "dtype is %s, which does not widen self's %s",
            dtype_name(wanted), dtype_name(input));
    return real_dtype(wanted == DTYPE_NONE ? input : wanted);
}

static void require_identity(struct rule *r, struct reduction reduction, double order)
{
    if (order >= 0 && order != INFINITY)
        return;
    require_elements(r, reduction);
    decline_if(r, fake_checks(r) && !numel(reduction.input), "self is empty");
}

static const char OVERFLOWS[] =
    "the powers of the ranks' norms would be summed in float16, which overflows";

static struct placement pending_norm(double order)
{
    if (isinf(order))
        return partial(order > 0 ? REDUCE_MAX : REDUCE_MIN);
    return order == 0 ? partial(REDUCE_SUM) : norm_partial(order);
}

static void offer_norm(struct rule *r, struct reduction reduction, double order)
{
    struct placement pending = pending_norm(order);
    offer_reduction(r, reduction, pending);
    if (isinf(order) && up_to(r, TORCH_2_15))
        untrue_if(r, offer_for_all(r, pending), true,
                  "the absolute value would be taken of each part of a partial tensor");
    if (up_to(r, TORCH_2_15) && pending.kind == PLACE_NORM_PARTIAL && order != 1 &&
        r->outputs[0]->dtype == DTYPE_FLOAT16)
        for (int d = 0; d < r->sharding.candidate_count; d++)
            if (has_dim(reduction.dims, d))
                r->sharding.candidates[d].fault = OVERFLOWS;
}

/* FakeTensor does not notice that one of size 1 comes twice. */
static void decline_repeated_dims(struct rule *r)
{
    struct ints dims = named_arg(r, "dim")->ints;
    dim_set seen = 0;
    for (int i = 0; i < dims.count && fake_checks(r); i++) {
        int dim = wrap_dim(r, dims.at[i], tensor_arg(r, 0)->ndim);
        decline_if(r, has_dim(seen, dim), "dim %d comes twice", dim);
        seen |= DIM(dim);
    }
}

static void vector_norm(struct rule *r)
{
    decline_repeated_dims(r);
    struct reduction reduction = reduction_args(r);
    double order = order_arg(r, 1);
    enum dtype dtype = norm_dtype(r, reduction.input->dtype);
    require_identity(r, reduction, order);
    if (numel(output_reduced(r, reduction, dtype)) == numel(reduction.input) && reduction.keepdim)
        layout_varies_unless_plain(r); /* FakeTensor takes the absolute value */
    offer_norm(r, reduction, order);
}

/* The older op gives its result the very dtype asked for, which then cannot be complex. */
static void norm(struct rule *r)
{
    bool complex_result = is_complex((enum dtype)named_arg(r, "dtype")->integer);
    decline_if(r, complex_result && target_of(r, 0), "dtype is complex");
    kernel_require(r, !complex_result, "dtype must not be complex");
    vector_norm(r);
}

static void powsum(struct rule *r)
{
    struct reduction reduction = reduction_args(r);
    enum dtype input = reduction.input->dtype, dtype = requested_dtype(r, input);
    decline_if(r,
               !is_inexact(input) || !is_inexact(dtype) || is_complex(input) != is_complex(dtype),
               "self and dtype are not both floating-point or both complex");
    order_arg(r, 1);
    output_reduced(r, reduction, real_dtype(dtype));
    offer_reduction(r, reduction, partial(REDUCE_SUM));
    untrue_if(r, offer_for_all(r, partial(REDUCE_SUM)), true,
              "each part of a partial tensor would be raised to the power on its own");
}

static void dist(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *other = tensor_arg(r, 1);
    kernel_require(r, self->dtype != DTYPE_BOOL && other->dtype != DTYPE_BOOL,
                   "self and other must not be bool");
    const struct tensor *difference = promoted(r, OPERANDS(self, other));
    decline_if(r, !dtype_in(difference->dtype, ORDINARY_DTYPES), "no rule covers the dtype %s",
               dtype_name(difference->dtype));
    for (int i = 0; i < 2 && (order_arg(r, 2) < 0 || order_arg(r, 2) == INFINITY); i++)
        require(r, numel(tensor_arg(r, i)) > 0, "%s is empty, and this norm has no identity",
                name_of(r, tensor_arg(r, i)));
    const struct tensor *out = output(r, NO_INTS, norm_dtype(r, difference->dtype));
    double order = order_arg(r, 2);
    offer_reduced_splits(r, pending_norm(order));
    untrue_if(r, 0, out->dtype == DTYPE_FLOAT16 && up_to(r, TORCH_2_15), OVERFLOWS);
    for (int i = 0; i < 2 && (order < 0 || isinf(order)); i++)
        kernel_needs_elements(r, tensor_arg(r, i), ~(dim_set)0);
    r->sharding.is_approximate = true;
}

static void renorm(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    double order = order_arg(r, 1);
    require(r, order > 0, "p must be positive");
    require(r, arg(r, 3)->kind != VALUE_COMPLEX && number_arg(r, 3) >= 0,
            "maxnorm must be real, and not negative");
    require(r, self->ndim > 1, "self must have at least 2 dimensions");
    dim_set others = all_dims(self->ndim) & ~DIM(wrap_dim(r, int_arg(r, 2), self->ndim));
    require_inexact(r, self->dtype);
    require_identity(r, (struct reduction){self, .dims = others}, order);
    layout_varies_unless_plain(r);
    output(r, sizes_of(self), self->dtype);
    decline_cast_targets(r);
    offer_splits(r, all_dims(self->ndim) & ~others);
}

static const struct op_row rows[] = {
    {"linalg_vector_norm", vector_norm, .flags = SHARDS | DECOMPOSED | OUT},
    {"norm.Scalar", norm, .flags = SHARDS | DECOMPOSED | OUT},
    {"norm.ScalarOpt_dtype", norm, .flags = SHARDS | DECOMPOSED | OUT},
    {"norm.ScalarOpt_dim", norm, .flags = SHARDS | DECOMPOSED | OUT},
    {"norm.ScalarOpt_dim_dtype", norm, .flags = SHARDS | DECOMPOSED | OUT},
    {"linalg__powsum", powsum, .flags = SHARDS},
    {"dist", dist, .flags = SHARDS | DECOMPOSED | OUT},
    {"renorm", renorm, .flags = SHARDS | INPLACE | OUT},
};

FAMILY(vector_norm, rows);
