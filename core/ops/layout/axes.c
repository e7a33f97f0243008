/* Views that reorder, add, drop or broadcast dimensions, and repeat(). Mirrors
 * register_op_strategy_map. */
#include "core/ops/layout/dim_map.h"
#include "core/ops/layout/views.h"
#include "core/rule/steps.h"

static void permute(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct ints dims = ints_arg(r, 1);
    require(r, dims.count == self->ndim, "dims %s does not list the %d dimensions of self",
            ints_text(r, dims), self->ndim);
    wrap_dims(r, dims, self->ndim);
    struct tensor *view = whole_view(r, self);
    struct dim_map map = {0};
    for (int d = 0; d < dims.count; d++) {
        int from = wrap_dim(r, dims.at[d], self->ndim);
        view->size[d] = self->size[from];
        view->stride[d] = self->stride[from];
        link_dim(&map, from, d);
    }
    output_viewed(r, view);
    follow_dims(r, &map, MAY_GATHER);
}

static void place_transposed(struct rule *r, const struct tensor *self, int a, int b)
{
    if (self->ndim == 0)
        refuse_sharding(r, "DTensor cannot transpose a tensor with no dimensions");
    struct dim_map map = {0};
    for (int d = 0; d < self->ndim; d++)
        link_dim(&map, d, d == a ? b : d == b ? a : d);
    follow_dims(r, &map, MAY_GATHER);
}

static void transpose(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int a = wrap_dim(r, int_arg(r, 1), self->ndim), b = wrap_dim(r, int_arg(r, 2), self->ndim);
    output_viewed(r, transposed(r, self, a, b));
    if (is_sharded(r))
        place_transposed(r, self, a, b);
}

static void transpose_matrix(struct rule *r)
{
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
    bool in_place = r->flags & CHANGES_INPUT;
    *local = (struct local_call){in_place ? "aten.squeeze_.dims" : "aten.squeeze.dims", {2, args}};
    return true;
}

static void place_squeezed(struct rule *r, const struct tensor *self, dim_set named)
{
    struct dim_map map = {0};
    /* DTensor takes an empty dimension for a dropped one. */
    for (int d = 0; d < self->ndim; d++)
        if (!has_dim(named, d) || self->size[d] > 1)
            link_dim(&map, d, map.count);
    follow_dims(r, &map, MUST_STAY);
    r->sharding.rewrite = name_global_ones;
}

static void squeeze(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    dim_set named = wrap_dims(r, squeeze_dims(r, self), self->ndim);
    output_viewed(r, without_dims(r, self, named & dims_of_size(sizes_of(self), 1)));
    place_squeezed(r, self, named);
}

static void unsqueeze(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = wrap_dim(r, int_arg(r, 1), self->ndim + 1);
    output_viewed(r, unsqueezed(r, self, dim));
    struct dim_map map = {0};
    for (int d = 0; d < self->ndim; d++)
        link_dim(&map, d, d + (d >= dim));
    follow_dims(r, &map, MAY_GATHER);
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
        refuse_sharding(r, "DTensor does not take the argument 'implicit'");
    struct dim_map map = {.count = self->ndim};
    for (int own = 0, d = out->ndim - self->ndim; own < self->ndim; own++, d++)
        map.links[own] =
            (struct dim_link){DIM(own), out->size[d] == self->size[own] ? DIM(d) : 0, false};
    follow_dims(r, &map, MAY_GATHER);
    localize_size_arg(r, 1);
}

static void expand(struct rule *r)
{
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
    const struct tensor *self = tensor_arg(r, 0);
    struct ints repeats = ints_arg(r, 1);
    int added = added_dims(r, self, repeats);
    struct shape shape = {0};
    struct dim_map map = {0};
    for (int d = 0; d < repeats.count; d++) {
        require(r, repeats.at[d] >= 0, "repeats %s has a negative entry", ints_text(r, repeats));
        shape_add(r, &shape, checked_mul(r, repeats.at[d], d < added ? 1 : self->size[d - added]));
        if (d >= added && repeats.at[d] == 1)
            link_dim(&map, d - added, d);
    }
    const struct tensor *out = output(r, shape_sizes(&shape), self->dtype);
    decline_if(r, follows_fake(r) && target_of(r, 0) && !numel(out) && added,
               "FakeTensor may fail to give the result self's memory format");
    follow_dims(r, &map, MAY_GATHER);
}

#define VIEW (SHARDS | RARE_DTYPES)
#define COPY (OUT | RARE_DTYPES | RETURNS_COPY)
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
    {"expand_copy", expand, .flags = SHARDS | COPY},
    {"repeat", repeat, .flags = SHARDS | OUT | RARE_DTYPES},
};

FAMILY(axes, rows);
