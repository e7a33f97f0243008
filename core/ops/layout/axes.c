/* Views that reorder, add, drop or broadcast dimensions, and repeat(). Mirrors
 * register_op_strategy_map. */
#include "core/ops/layout/regrouping.h"
#include "core/ops/layout/views.h"
#include "core/rule/steps.h"

static void permute(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    struct ints dims = ints_arg(r, 1);
    require(r, dims.count == self->ndim, "dims %s does not list the %d dimensions of self",
            ints_text(r, dims), self->ndim);
    wrap_dims(r, dims, self->ndim);
    struct tensor *view = whole_view(r, self);
    int destination[MAX_DIMS];
    for (int d = 0; d < dims.count; d++) {
        int from = wrap_dim(r, dims.at[d], self->ndim);
        view->size[d] = self->size[from];
        view->stride[d] = self->stride[from];
        destination[from] = d;
    }
    output_viewed(r, view);
    follow_dims(r, destination);
}

static void place_transposed(struct rule *r, const struct tensor *self, int a, int b)
{
    if (self->ndim == 0)
        depart(r, DTENSOR_REFUSES, "DTensor cannot transpose a tensor with no dimensions");
    int destination[MAX_DIMS];
    for (int d = 0; d < self->ndim; d++)
        destination[d] = d == a ? b : d == b ? a : d;
    follow_dims(r, destination);
}

static void transpose(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    int a = wrap_dim(r, int_arg(r, 1), self->ndim), b = wrap_dim(r, int_arg(r, 2), self->ndim);
    output_viewed(r, transposed(r, self, a, b));
    if (is_sharded(r))
        place_transposed(r, self, a, b);
}

static void transpose_matrix(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    require(r, self->ndim <= 2, "self has %d dimensions, and may have 2", self->ndim);
    const struct tensor *out = output_viewed(r, transposed(r, self, 0, self->ndim == 2));
    for (int d = 0; d < self->ndim; d++)
        OFFER(r, {out, split(self->ndim - 1 - d)}, {self, split(d)});
    offer_partials(r, SUM_AVG_MAX_MIN, NULL, 0);
}

/* The dimensions that any overload of squeeze names. */
static struct ints squeeze_dims(struct rule *r, const struct tensor *self)
{
    const struct value *dim = named_arg(r, "dim");
    if (dim->kind != VALUE_NIL)
        return dim->kind == VALUE_INTS ? dim->ints : (struct ints){1, &dim->integer};
    int64_t *all = NEW(r->scope, int64_t, self->ndim);
    for (int d = 0; d < self->ndim; d++)
        all[d] = d;
    return (struct ints){self->ndim, all};
}

/* A rank's shard may have size 1 where the tensor has not, so it is told which ones to drop. */
static bool name_global_ones(struct rule *r, const int64_t *const *local_sizes,
                             struct local_call *local)
{
    (void)local_sizes;
    const struct tensor *self = tensor_arg(r, 0);
    struct ints named = squeeze_dims(r, self);
    int64_t *ones = NEW(r->scope, int64_t, named.count);
    int count = 0;
    for (int i = 0; i < named.count && self->ndim; i++) {
        int dim = wrap_dim(r, named.at[i], self->ndim);
        if (self->size[dim] == 1)
            ones[count++] = dim;
    }
    struct value *args = NEW(r->scope, struct value, 2);
    args[0] = *arg(r, 0);
    args[1] = (struct value){.kind = VALUE_INTS, .ints = {count, ones}};
    const char *op = r->flags & CHANGES_INPUT  ? "aten.squeeze_.dims"
                     : r->flags & RETURNS_COPY ? "aten.squeeze_copy.dims"
                                               : "aten.squeeze.dims";
    *local = (struct local_call){op, {2, args}};
    return true;
}

static void place_squeezed(struct rule *r, const struct tensor *self, dim_set named)
{
    dim_set dropped = named & dims_of_size(sizes_of(self), 1),
            empty = named & dims_of_size(sizes_of(self), 0), sharded = sharded_dims(r, self);
    if (sharded & (dropped | empty) && !is_decomposed(r))
        depart(r, DTENSOR_REFUSES, "DTensor cannot squeeze a sharded dimension");
    else if (empty && sharded >> __builtin_ctzll(empty))
        depart(r, DTENSOR_ERRS, "a dimension of size 0 would be taken for a dropped one");
    int destination[MAX_DIMS];
    for (int d = 0, next = 0; d < self->ndim; d++)
        destination[d] = has_dim(dropped, d) ? NO_DIM : next++;
    follow_dims(r, destination);
    r->sharding.rewrite = name_global_ones;
}

static void squeeze(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    dim_set named = wrap_dims(r, squeeze_dims(r, self), self->ndim);
    output_viewed(r, without_dims(r, self, named & dims_of_size(sizes_of(self), 1)));
    if (is_sharded(r))
        place_squeezed(r, self, named);
}

static void unsqueeze(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    int dim = wrap_dim(r, int_arg(r, 1), self->ndim + 1);
    output_viewed(r, unsqueezed(r, self, dim));
    int destination[MAX_DIMS];
    for (int d = 0; d < self->ndim; d++)
        destination[d] = d + (d >= dim);
    follow_dims(r, destination);
}

/* How many dimensions a list of sizes or repeats puts before the tensor's own. */
static int added_dims(struct rule *r, const struct tensor *self, struct ints list)
{
    require(r, list.count >= self->ndim, "%s has fewer entries than self has dimensions, %d",
            ints_text(r, list), self->ndim);
    require_ndim_limit(r, list.count);
    return list.count - self->ndim;
}

static void place_expanded(struct rule *r, const struct tensor *self, const struct tensor *out)
{
    if (bool_arg(r, 2))
        depart(r, DTENSOR_REFUSES, "DTensor does not take the argument 'implicit'");
    int destination[MAX_DIMS];
    dim_set broadcast = 0;
    for (int own = 0, d = out->ndim - self->ndim; own < self->ndim; own++, d++) {
        destination[own] = out->size[d] == self->size[own] ? d : NO_DIM;
        broadcast |= destination[own] == NO_DIM ? DIM(own) : 0;
    }
    if (sharded_dims(r, self) & broadcast)
        depart(r, DTENSOR_REFUSES, "DTensor cannot expand a sharded dimension");
    follow_dims(r, destination);
    localize_size_arg(r, 1);
}

static void expand(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    struct ints size = ints_arg(r, 1);
    int added = added_dims(r, self, size);
    struct shape shape = {0};
    for (int d = 0; d < size.count; d++) {
        int own = d - added;
        int64_t had = own >= 0 ? self->size[own] : 1;
        int64_t length = own >= 0 && size.at[d] == -1 ? had : size.at[d];
        require(r, length == had || had == 1, "self, of size %s, cannot be expanded to %s",
                ints_text(r, sizes_of(self)), ints_text(r, size));
        kernel_require(r, length >= 0, "the size %s has a negative entry", ints_text(r, size));
        shape_add(r, &shape, length);
    }
    const struct tensor *out = output_viewed(r, expanded(r, self, shape_sizes(&shape)));
    if (is_sharded(r))
        place_expanded(r, self, out);
}

static void repeat(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    struct ints repeats = ints_arg(r, 1);
    int added = added_dims(r, self, repeats);
    struct shape shape = {0};
    int destination[MAX_DIMS];
    for (int d = 0; d < repeats.count; d++) {
        require(r, repeats.at[d] >= 0, "repeats %s has a negative entry", ints_text(r, repeats));
        shape_add(r, &shape, checked_mul(r, repeats.at[d], d < added ? 1 : self->size[d - added]));
        if (d >= added)
            destination[d - added] = repeats.at[d] == 1 ? d : NO_DIM;
    }
    const struct tensor *out = output(r, shape_sizes(&shape), self->dtype);
    decline_if(r, fake_checks(r) && target_of(r, 0) && !numel(out) && added,
               "FakeTensor may fail to give the result self's memory format");
    follow_dims(r, destination);
}

#define VIEW (SHARDS | RARE_DTYPES)
#define COPY (VIEW | DECOMPOSED | OUT | RETURNS_COPY)
#define CHANGE (SHARDS | RARE_DTYPES | CHANGES_INPUT)

static const struct op_row rows[] = {
    {"permute", permute, .flags = VIEW},
    {"permute_copy", permute, .flags = COPY},
    {"transpose.int", transpose, .flags = VIEW},
    {"transpose_", transpose, .flags = CHANGE},
    {"transpose_copy.int", transpose, .flags = COPY},
    {"t", transpose_matrix, .flags = VIEW},
    {"t_", transpose_matrix, .flags = CHANGE},
    {"t_copy", transpose_matrix, .flags = COPY},
    {"squeeze", squeeze, .flags = VIEW},
    {"squeeze.dim", squeeze, .flags = VIEW},
    {"squeeze.dims", squeeze, .flags = VIEW},
    {"squeeze_", squeeze, .flags = CHANGE},
    {"squeeze_.dim", squeeze, .flags = CHANGE},
    {"squeeze_.dims", squeeze, .flags = CHANGE},
    {"squeeze_copy", squeeze, .flags = COPY},
    {"squeeze_copy.dim", squeeze, .flags = COPY},
    {"squeeze_copy.dims", squeeze, .flags = COPY},
    {"unsqueeze", unsqueeze, .flags = VIEW},
    {"unsqueeze_", unsqueeze, .flags = CHANGE},
    {"unsqueeze_copy", unsqueeze, .flags = COPY},
    {"expand", expand, .flags = VIEW},
    {"expand_copy", expand, .flags = COPY},
    {"repeat", repeat, .flags = SHARDS | OUT | RARE_DTYPES},
};

FAMILY(axes, rows);
