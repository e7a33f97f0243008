/* The products that BLAS does not compute: outer, cross and trilinear. Mirrors
 * linalg_cross_strategy. */
#include "core/ops/matrix/matrix_checks.h"
#include "core/ops/pointwise/elementwise.h"
#include "core/rule/steps.h"

static void require_coefficient_kind(struct rule *r, const char *name, enum dtype dtype)
{
    enum value_kind kind = named_arg(r, name)->kind;
    require(r, kind != VALUE_BOOL || dtype == DTYPE_BOOL,
            "%s can be a boolean only if the result is", name);
    require(r, kind == VALUE_BOOL || kind == VALUE_INT || is_inexact(dtype),
            "%s must be an integer if the result is", name);
    decline_if(r, kind == VALUE_COMPLEX && !is_complex(dtype), "%s is complex", name);
}

static void add_outer(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *a = tensor_arg(r, 1), *b = tensor_arg(r, 2);
    require(r, a->ndim == 1 && b->ndim == 1, "vec1 and vec2 must have 1 dimension");
    struct ints size = INTS(a->size[0], b->size[0]);
    require(r, expands_to(sizes_of(self), size), "self has size %s, which does not broadcast to %s",
            ints_text(r, sizes_of(self)), ints_text(r, size));
    const struct tensor *addend = expanded(r, self, size);
    const struct tensor *column = scratch_view(r, a, INTS(a->size[0], 1), INTS(a->stride[0], 1));
    enum dtype dtype = result_type(r, OPERANDS(addend, a, b));
    decline_if(r,
               fake_checks(r) &&
                   (self->dtype != a->dtype || a->dtype != b->dtype || dtype == DTYPE_BOOL),
               "FakeTensor promotes these dtypes in its own way");
    require_coefficient_kind(r, "alpha", dtype);
    require_coefficient_kind(r, "beta", dtype);
    admit_coefficients(r, dtype);

    const struct tensor *out =
        output_scratch(r, elementwise(r, OPERANDS(addend, column, b), dtype, dtype));
    fake_may_differ_if(r, !is_contiguous(self));
    place_broadcast(r, OFFER(r, {out, split(0)}, {a, split(0)}), self, size, 0);
    place_broadcast(r, OFFER(r, {out, split(1)}, {b, split(0)}), self, size, 1);
    OFFER_PARTIALS(r, SUM_AVG, out, self, a);
    OFFER_PARTIALS(r, SUM_AVG, out, self, b);
    r->sharding.is_approximate = true;
}

static void cross(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    require(r, a->ndim == b->ndim && a->ndim > 0,
            "self and other must have the same number of dimensions, and at least 1");
    int dim = wrap_dim(r, int_arg(r, 2), a->ndim);
    require(r, a->size[dim] == 3 && b->size[dim] == 3,
            "self and other must have size 3 in dimension %d", dim);
    struct ints size = broadcast_sizes(r, sizes_of(a), sizes_of(b));
    output(r, size, operand_dtype(r, a, b));
    for (int d = 0; d < a->ndim; d++)
        if (d != dim)
            untrue_if(r, offer_for_all(r, split(d)), a->size[d] != b->size[d],
                      "a dimension that is broadcast would be sharded");
}

/* Gives the sizes of an operand to the dimensions that it is not expanded along. */
static void merge_sizes(struct rule *r, struct shape *all, int position)
{
    const struct tensor *operand = tensor_arg(r, position);
    struct ints inserted = ints_arg(r, position + 3);
    dim_set absent = wrap_dims(r, inserted, all->ndim);
    decline_if(r, operand->ndim + inserted.count != all->ndim,
               "%s has another number of dimensions than i1 once expanded", name_of(r, operand));
    for (int d = 0, own = 0; d < all->ndim; d++) {
        if (has_dim(absent, d))
            continue;
        decline_if(r, all->size[d] >= 0 && all->size[d] != operand->size[own],
                   "the size of %s does not fit the other operands", name_of(r, operand));
        all->size[d] = operand->size[own++];
    }
}

/* Where dimension `dim` of all lies in a tensor that lacks some. */
static int position_without(dim_set absent, int dim)
{
    return dim - __builtin_popcountll(absent & all_dims(dim));
}

static void offer_trilinear(struct rule *r, int ndim, dim_set summed)
{
    const struct tensor *out = r->outputs[0];
    for (int d = 0; d < ndim; d++) {
        int candidate = OFFER(r, {out, has_dim(summed, d) ? partial(REDUCE_SUM)
                                                          : split(position_without(summed, d))});
        for (int i = 0; i < 3; i++) {
            dim_set absent = wrap_dims(r, ints_arg(r, i + 3), ndim);
            place(r, candidate, has_dim(absent, d) ? NULL : tensor_arg(r, i),
                  split(position_without(absent, d)));
        }
    }
    for (int i = 0; i < 3; i++)
        OFFER_PARTIALS(r, SUM_AVG, out, tensor_arg(r, i));
}

/* The product of three tensors, summed over some dimensions: torch.bilinear and its gradients. */
static void trilinear(struct rule *r)
{
    const struct tensor *first = tensor_arg(r, 0);
    decline_if(r,
               first->dtype != tensor_arg(r, 1)->dtype || first->dtype != tensor_arg(r, 2)->dtype ||
                   !dtype_in(first->dtype, r->row->dtypes),
               "no rule covers these dtypes of i1, i2 and i3");
    struct shape all = {0}, kept = {0};
    while (all.ndim < first->ndim + ints_arg(r, 3).count)
        shape_add(r, &all, -1);
    require(r, int_arg(r, 7) >= 0 && int_arg(r, 7) < all.ndim, "unroll_dim is out of range");
    for (int i = 0; i < 3; i++)
        merge_sizes(r, &all, i);

    dim_set summed = wrap_dims(r, ints_arg(r, 6), all.ndim);
    for (int d = 0; d < all.ndim; d++) {
        decline_if(r, all.size[d] < 0, "no operand has dimension %d", d);
        if (!has_dim(summed, d))
            shape_add(r, &kept, all.size[d]);
    }
    output(r, shape_sizes(&kept), first->dtype);
    if (is_sharded(r))
        offer_trilinear(r, all.ndim, summed);
}

static const struct op_row rows[] = {
    {"addr", add_outer, .flags = SHARDS | DECOMPOSED | INPLACE | OUT | CASTS},
    {"linalg_cross", cross, SHARDS | OUT, NUMBERS},
    {"_trilinear", trilinear, SHARDS | OUT, FLOATS | COMPLEXES | ONLY(INT64)},
};

FAMILY(multilinear, rows);
