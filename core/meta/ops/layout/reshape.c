/* The same elements in the same order, under other sizes. */
#include "core/meta/ops/layout/dim_map.h"
#include "core/meta/ops/layout/views.h"

enum { VIEW_ONLY, MAY_COPY };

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

/* What is left of the base's dimensions that a view has begun to use. */
struct remainder {
    int next_dim;
    int64_t size, stride;
};

/* Merges in the base's next dimension. FakeTensor checks only neighbours, so a dimension of size 1
 * hides a gap. */
static bool merge_next(struct rule *r, const struct tensor *base, struct remainder *rest,
                       int64_t *outer_size, int64_t *outer_stride)
{
    int64_t size = base->size[rest->next_dim], stride = base->stride[rest->next_dim++];
    bool adjacent = *outer_size == 1 || size == 1 || *outer_stride == advanced(r, 0, size, stride);
    if (rest->size == 1 || (size != 1 && stride < rest->stride))
        rest->stride = stride;
    rest->size *= size;
    *outer_size = size;
    *outer_stride = stride;
    return adjacent;
}

/* FakeTensor merges and splits from the left, so its dimensions of size 1 get other strides. */
static struct tensor *viewed_by_refs(struct rule *r, const struct tensor *base, struct ints size)
{
    struct tensor *view = scratch_view(r, base, size, size);
    bool simple = size.count == 1 ? base->ndim > 1 : size.count == 2 && base->ndim == 1;
    if (base->ndim == 0 || numel(base) == 0 || (simple && is_contiguous(base))) {
        set_format(view, FORMAT_CONTIGUOUS);
        return view;
    }

    struct remainder rest = {.size = 1};
    for (int d = 0; d < size.count; d++) {
        if (rest.size == 1 && rest.next_dim < base->ndim) {
            rest.size = base->size[rest.next_dim];
            rest.stride = base->stride[rest.next_dim++];
        }
        int64_t outer_size = rest.size, outer_stride = rest.stride;
        while (rest.size % size.at[d])
            if (!merge_next(r, base, &rest, &outer_size, &outer_stride))
                return NULL;
        rest.size /= size.at[d];
        view->stride[d] = advanced(r, 0, rest.size, rest.stride);
    }
    return view;
}

static struct tensor *regrouped(struct rule *r, const struct tensor *self, struct ints size)
{
    bool may_copy = r->row->kind == MAY_COPY, fake = follows_fake(r);
    if (may_copy && (r->row->result == RETURNS_COPY || !viewed_as(r, self, size))) {
        /* FakeTensor gives a copy new sizes through a view too. */
        self = scratch(r, sizes_of(self), self->dtype);
    }
    struct tensor *view = fake ? viewed_by_refs(r, self, size) : viewed_as(r, self, size);
    require(r, view, "self, of size %s and strides %s, cannot be viewed with the size %s",
            ints_text(r, sizes_of(self)), ints_text(r, strides_of(self)), ints_text(r, size));
    return view;
}

static void view(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct shape shape;
    shape.ndim = 0;
    add_inferred(r, &shape, ints_arg(r, 1), numel(self));
    output_viewed(r, regrouped(r, self, shape_sizes(&shape)));
    if (!is_sharded(r))
        return;

    bool may_copy = r->row->kind == MAY_COPY;
    if (may_copy && r->row->result == RETURNS_VIEW && shape.ndim == 0)
        refuse_sharding(r, "DTensor cannot reshape to no dimensions");
    struct dim_map map;
    map.count = 0;
    link_reshaped(r, &map, sizes_of(self), shape_sizes(&shape));
    follow_dims(r, &map, may_copy ? MAY_GATHER : MUST_STAY);
    localize_size_arg(r, 1);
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

static const struct op_row rows[] = {
    {"view", view, .flags = SHARDS | ANY},
    {"_unsafe_view", view, .flags = SHARDS | ANY},
    {"reshape", view, SHARDS | ANY, .kind = MAY_COPY},
    {"view_copy", view, SHARDS | OUT | ANY, .result = RETURNS_COPY, .kind = MAY_COPY},
    {"flatten.using_ints", flatten, ANY, .kind = MAY_COPY},
    {"unflatten.int", unflatten, .flags = ANY},
};

FAMILY(reshape, rows);
