/* Copies with the elements moved or masked: flips, rolls, rotations, triangles and diagonals.
 * Mirrors flip_single_dim_strategy and roll_single_dim_strategy. */
#include "core/ops/layout/joins.h"
#include "core/ops/layout/tensor_options.h"
#include "core/ops/layout/views.h"
#include "core/ops/pointwise/pointwise.h"

static void flip(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    dim_set dims = wrap_dims(r, ints_arg(r, 1), self->ndim);
    output_scratch(r, scratch_like(r, self, self->dtype));
    offer_outside(r, self->ndim, dims, SUM_AVG_MAX_MIN);
}

/* The CPU kernel joins the two ends the other way round, and they choose the memory format. */
static struct tensor *rolled(struct rule *r, const struct tensor *self, int dim, int64_t shift)
{
    int64_t size = self->size[dim], start = (size - shift % size) % size;
    const struct tensor *tail = narrowed(r, self, dim, start, size - start);
    return concatenated(r, OPERANDS(tail, narrowed(r, self, dim, 0, start)), dim);
}

static void roll(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct ints shifts = ints_arg(r, 1), dims = ints_arg(r, 2);
    bool flat = dims.count == 0, empty = numel(self) == 0;
    bool paired = shifts.count == (flat ? 1 : dims.count);
    decline_if(r, empty && !paired, "shifts and dims differ in length");
    require(r, paired, "shifts %s needs an entry for each of dims %s", ints_text(r, shifts),
            ints_text(r, dims));
    decline_if(r, dims.count > MAX_DIMS, "dims is very long");

    struct tensor *result =
        flat || off_cpu(r) ? scratch(r, sizes_of(self), self->dtype) : whole_view(r, self);
    dim_set moved = flat ? all_dims(self->ndim) : 0;
    for (int i = 0; i < dims.count && (!empty || fake_checks(r)); i++) {
        int dim = existing_dim(r, dims.at[i], self);
        moved |= DIM(dim);
        if (!off_cpu(r) && !empty)
            result = rolled(r, result, dim, shifts.at[i]);
    }
    fake_may_differ_if(r, !has_plain_strides(result) && !empty);
    output_scratch(r, empty ? scratch_like(r, self, self->dtype) : result);
    offer_outside(r, self->ndim, moved, SUM_AVG_MAX_MIN);
}

/* An odd turn flips one of the two dimensions, and exchanges them. */
static void offer_rotated(struct rule *r, int a, int b, int64_t turns)
{
    const struct tensor *self = tensor_arg(r, 0);
    offer_outside(r, self->ndim, turns ? DIM(a) | DIM(b) : 0, SUM_AVG_MAX_MIN);
    if (turns % 2)
        OFFER(r, {self, split(turns == 1 ? a : b)}, {r->outputs[0], split(turns == 1 ? b : a)});
}

static void rot90(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct ints dims = ints_arg(r, 2);
    require(r, dims.count == 2, "dims %s must have two entries", ints_text(r, dims));
    require(r, self->ndim >= 2, "self must have at least two dimensions");
    wrap_dims(r, dims, self->ndim);
    int64_t turns = int_arg(r, 1) % 4;
    struct tensor *result =
        turns ? scratch_like(r, self, self->dtype) : scratch(r, sizes_of(self), self->dtype);
    if (turns % 2)
        result = transposed(r, result, wrap_dim(r, dims.at[0], self->ndim),
                            wrap_dim(r, dims.at[1], self->ndim));
    output_scratch(r, result);
    offer_rotated(r, wrap_dim(r, dims.at[0], self->ndim), wrap_dim(r, dims.at[1], self->ndim),
                  (turns + 4) % 4);
}

static void triangle(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    require(r, self->ndim >= 2, "self must have at least two dimensions");
    output(r, sizes_of(self), self->dtype);
}

static void diag_embed(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int ndim = self->ndim + 1, last = existing_dim(r, -1, self);
    int a = wrap_dim(r, int_arg(r, 2), ndim), b = wrap_dim(r, int_arg(r, 3), ndim);
    require(r, a != b, "dim1 and dim2 are the same dimension");
    int64_t offset = int_arg(r, 1),
            side = advanced(r, self->size[last], offset, offset < 0 ? -1 : 1);
    struct shape shape = {0};
    for (int d = 0, own = 0; d < ndim; d++)
        shape_add(r, &shape, d == a || d == b ? side : self->size[own++]);
    output(r, shape_sizes(&shape), self->dtype);
}

static const struct op_row rows[] = {
    {"flip", flip, .flags = SHARDS | OUT},
    {"roll", roll, .flags = SHARDS | OUT},
    {"rot90", rot90, .flags = SHARDS | DECOMPOSED | OUT},
    {"diag_embed", diag_embed, .flags = SHARDS | OUT},
    {"tril", triangle, .flags = SHARDS | INPLACE | OUT | MAY_OVERLAP},
    {"triu", triangle, .flags = SHARDS | INPLACE | OUT | MAY_OVERLAP},
};

FAMILY(rearrange, rows);
