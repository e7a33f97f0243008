/* The same elements in the same order, under other sizes. Mirrors register_op_strategy_map. */
#include "core/ops/layout/regrouping.h"
#include "core/ops/layout/views.h"
#include "core/rule/steps.h"

struct reshape_row {
    struct op_row op;
    bool may_copy;
};

/* Appends the sizes, with a -1 replaced so that they hold this many elements. */
static void add_inferred(struct rule *r, struct shape *shape, struct ints size, int64_t elements)
{
    int open = -1;
    int64_t known = 1;
    for (int d = 0; d < size.count; d++) {
        require(r, size.at[d] >= 0 || (size.at[d] == -1 && open < 0),
                "the size %s may have one -1, and no other negative entry", ints_text(r, size));
        if (size.at[d] == -1)
            open = shape->ndim;
        else
            known = checked_mul(r, known, size.at[d]);
        shape_add(r, shape, size.at[d]);
    }
    require(r, open < 0 ? known == elements : known > 0 && elements % known == 0,
            "the size %s does not fit %" PRId64 " elements", ints_text(r, size), elements);
    if (open >= 0)
        shape->size[open] = elements / known;
}

static struct tensor *regrouped(struct rule *r, const struct tensor *self, struct ints size)
{
    int64_t stride[MAX_DIMS];

    require(r, sizes_fit(size, self->dtype), "the size %s is too large", ints_text(r, size));
    if (ROW(reshape_row, r)->may_copy && !view_strides(self, size, stride)) {
        decline_if(r, fake_checks(r) && target_of(r, 0), "FakeTensor may not copy self");
        self = scratch(r, sizes_of(self), self->dtype);
    }
    struct tensor *view = viewed_as(r, self, size);
    kernel_require(r, view, "self, of size %s and strides %s, cannot be viewed with the size %s",
                   ints_text(r, sizes_of(self)), ints_text(r, strides_of(self)),
                   ints_text(r, size));
    return view;
}

static void place_reshaped(struct rule *r, const struct tensor *self, struct ints size)
{
    bool may_copy = ROW(reshape_row, r)->may_copy;
    if (may_copy && !(r->flags & RETURNS_COPY) && size.count == 0)
        depart(r, DTENSOR_REFUSES, "DTensor cannot reshape to no dimensions");
    /* FakeTensor gives the dimensions of size 1 other strides, which may mark channels-last. */
    const struct tensor *out = r->outputs[0];
    fake_may_differ_if(r, (size.count == 4 || size.count == 5) && dims_of_size(size, 1) &&
                              (out->stride[1] == 1 || size.at[1] == 1) && !has_plain_strides(self));
    follow_elements(r, sizes_of(self), may_copy ? MAY_GATHER : MUST_STAY);
    localize_size_arg(r, 1);
}

static void view(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    struct shape shape;
    shape.ndim = 0;
    add_inferred(r, &shape, ints_arg(r, 1), numel(self));
    output_viewed(r, regrouped(r, self, shape_sizes(&shape)));
    if (is_sharded(r))
        place_reshaped(r, self, shape_sizes(&shape));
}

static void flatten(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int first = wrap_dim(r, int_arg(r, 1), self->ndim);
    int last = wrap_dim(r, int_arg(r, 2), self->ndim);
    require(r, first <= last, "start_dim comes after end_dim");
    if (self->ndim && first == last) {
        output_input(r, self);
        return;
    }
    struct shape shape = {.ndim = self->ndim ? self->ndim - (last - first) : 1};
    shape.size[first] = 1;
    for (int d = 0; d < self->ndim; d++) {
        if (d >= first && d <= last)
            shape.size[first] *= self->size[d];
        else
            shape.size[d < first ? d : d - (last - first)] = self->size[d];
    }
    output_viewed(r, regrouped(r, self, shape_sizes(&shape)));
}

static void unflatten(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = existing_dim(r, int_arg(r, 1), self);
    require(r, ints_arg(r, 2).count, "sizes is empty");
    struct shape shape = {0};
    shape_add_all(r, &shape, (struct ints){dim, self->size});
    add_inferred(r, &shape, ints_arg(r, 2), self->size[dim]);
    shape_add_all(r, &shape, (struct ints){self->ndim - dim - 1, self->size + dim + 1});
    output_viewed(r, regrouped(r, self, shape_sizes(&shape)));
}

#define ANY RARE_DTYPES

static const struct reshape_row rows[] = {
    {.op = {"view", view, .flags = SHARDS | ANY}},
    {.op = {"_unsafe_view", view, .flags = SHARDS | ANY}},
    {{"reshape", view, .flags = SHARDS | ANY}, .may_copy = true},
    {{"view_copy", view, .flags = SHARDS | OUT | ANY | RETURNS_COPY}, .may_copy = true},
    {{"flatten.using_ints", flatten, .flags = ANY}, .may_copy = true},
    {.op = {"unflatten.int", unflatten, .flags = ANY}},
};

FAMILY(reshape, rows);
