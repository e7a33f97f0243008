/* Regions of a tensor: slices, selections, diagonals and the like. Each kind has up to four ops,
 * which view it, copy it, write into it, or put a gradient into it among zeros. Mirrors
 * slice_single_dim_strategy and its neighbours. */
#include "core/ops/layout/views.h"

struct region_row {
    struct op_row op;
    enum { SLICE, SELECT, DIAGONAL, NARROW, UNFOLD, STRIDED } shape;
};

struct region {
    struct tensor *view;
    dim_set cut;     /* the base's dimensions that a shard would cross */
    dim_set dropped; /* those among them that the view lacks */
};

static int64_t slice_bound(struct rule *r, const struct value *bound, int64_t absent, int64_t size)
{
    if (bound->kind == VALUE_NIL)
        return absent;
    if (bound->integer >= 0)
        return size_less(r, size, bound->integer) ? size : bound->integer;
    return size_less(r, -size, bound->integer) ? checked_add(r, size, bound->integer) : 0;
}

static struct region slice_of(struct rule *r, const struct tensor *base, int at)
{
    holds_for_symbols(r);
    int dim = existing_dim(r, int_arg(r, at), base);
    int64_t size = base->size[dim], step = int_arg(r, at + 3);
    require(r, step > 0, "step must be positive");
    int64_t start = slice_bound(r, arg(r, at + 1), 0, size);
    int64_t end = slice_bound(r, arg(r, at + 2), size, size);
    int64_t span = size_less(r, start, end) ? checked_add(r, end, -start) : 0;
    struct tensor *view = narrowed(r, base, dim, start, divided_up(r, span, step));
    view->stride[dim] = advanced(r, 0, step, base->stride[dim]);
    return (struct region){view, .cut = DIM(dim)};
}

static struct region selection_of(struct rule *r, const struct tensor *base, int at)
{
    holds_for_symbols(r);
    /* FakeTensor wraps a negative dimension twice. */
    decline_if(r, fake_checks(r) && int_arg(r, at) < -base->ndim, "dim is out of range");
    int dim = existing_dim(r, int_arg(r, at), base);
    int64_t size = base->size[dim], index = int_arg(r, at + 1);
    require(r, !size_less(r, index, -size) && size_less(r, index, size),
            "index %" PRId64 " is out of range for a dimension of size %" PRId64, index, size);
    const struct tensor *one =
        narrowed(r, base, dim, index < 0 ? checked_add(r, index, size) : index, 1);
    return (struct region){without_dims(r, one, DIM(dim)), DIM(dim), DIM(dim)};
}

static struct region diagonal_of(struct rule *r, const struct tensor *base, int at)
{
    int rows = wrap_dim(r, int_arg(r, at + 1), base->ndim);
    int columns = wrap_dim(r, int_arg(r, at + 2), base->ndim);
    require(r, rows != columns, "dim1 and dim2 are the same dimension");
    int64_t offset = int_arg(r, at), distance = advanced(r, 0, offset, offset < 0 ? -1 : 1);
    int shifted = offset < 0 ? rows : columns, other = offset < 0 ? columns : rows;
    int64_t length = base->size[shifted] - distance;
    length = length < 0 ? 0 : length < base->size[other] ? length : base->size[other];

    dim_set both = DIM(rows) | DIM(columns);
    const struct tensor *from = narrowed(r, base, shifted, length ? distance : 0, length);
    struct tensor *view = unsqueezed(r, without_dims(r, from, both), base->ndim - 2);
    view->size[base->ndim - 2] = length;
    view->stride[base->ndim - 2] = advanced(r, base->stride[rows], 1, base->stride[columns]);
    return (struct region){view, both, both};
}

static struct region narrowing_of(struct rule *r, const struct tensor *base, int at)
{
    int dim = existing_dim(r, int_arg(r, at), base);
    int64_t size = base->size[dim], start = int_arg(r, at + 1), length = int_arg(r, at + 2);
    int64_t first = start < 0 ? start + size : start;
    require(r, first >= 0 && length >= 0 && first <= size - length,
            "start %" PRId64 " and length %" PRId64 " do not fit a dimension of size %" PRId64,
            start, length, size);
    return (struct region){narrowed(r, base, dim, first, length), .cut = DIM(dim)};
}

static struct region unfolding_of(struct rule *r, const struct tensor *base, int at)
{
    int dim = wrap_dim(r, int_arg(r, at), base->ndim);
    int64_t size = base->ndim ? base->size[dim] : 1;
    int64_t length = int_arg(r, at + 1), step = int_arg(r, at + 2);
    require(r, length >= 0 && length <= size,
            "size %" PRId64 " does not fit a dimension of size %" PRId64, length, size);
    require(r, step > 0, "step must be positive");
    struct tensor *view = unsqueezed(r, base, base->ndim);
    view->size[base->ndim] = length;
    if (base->ndim) {
        view->stride[base->ndim] = base->stride[dim];
        view->size[dim] = (size - length) / step + 1;
        view->stride[dim] = advanced(r, 0, step, base->stride[dim]);
    }
    require(r, sizes_fit(sizes_of(view), view->dtype), "the result has too many elements");
    return (struct region){view, .cut = DIM(dim)};
}

static struct region strided_region_of(struct rule *r, const struct tensor *base, int at)
{
    return (struct region){strided_view(r, base, at), .cut = all_dims(base->ndim)};
}

/* The row's shape of region, whose arguments start at this position. */
static struct region region_of(struct rule *r, const struct tensor *base, int at)
{
    static struct region (*const makers[])(struct rule *, const struct tensor *, int) = {
        [SLICE] = slice_of,      [SELECT] = selection_of, [DIAGONAL] = diagonal_of,
        [NARROW] = narrowing_of, [UNFOLD] = unfolding_of, [STRIDED] = strided_region_of,
    };
    return makers[ROW(region_row, r)->shape](r, base, at);
}

/* Where a dimension of the base lies in the region. */
static int dim_in(struct region region, int dim)
{
    return dim - __builtin_popcountll(region.dropped & (DIM(dim) - 1));
}

/* DTensor compares a slice's bounds with the size without clamping those below zero. */
static bool slice_is_whole(const struct rule *r, const struct tensor *self, int dim)
{
    int64_t size = self->size[dim], start = int_arg(r, 2);
    return (start == 0 || start == -size) && (!has_arg(r, 3) || int_arg(r, 3) >= size) &&
           int_arg(r, 4) == 1;
}

static void offer_region(struct rule *r, const struct tensor *out, const struct tensor *self,
                         struct region region)
{
    for (int d = 0; d < self->ndim; d++)
        if (!has_dim(region.cut, d) ||
            (ROW(region_row, r)->shape == SLICE && out->size[d] == self->size[d] &&
             slice_is_whole(r, self, d)))
            OFFER(r, {out, split(dim_in(region, d))}, {self, split(d)});
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
}

static void view_region(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct region region = region_of(r, self, 1);
    const struct tensor *out = output_viewed(r, region.view);
    if (is_sharded(r) && ROW(region_row, r)->shape != DIAGONAL)
        offer_region(r, out, self, region);
}

struct region_attempt {
    struct rule *r;
    const struct tensor *base;
    struct region region;
};

static void attempt_region(struct scope *scope, void *context)
{
    (void)scope;
    struct region_attempt *attempt = context;
    attempt->region = region_of(attempt->r, attempt->base, 2);
}

/* The region that an op writes to. FakeTensor does not look at its arguments. */
static struct region written_region(struct rule *r, const struct tensor *base)
{
    if (!fake_checks(r))
        return region_of(r, base, 2);
    struct region_attempt attempt = {r, .base = base};
    if (!scope_try(r->scope, attempt_region, &attempt)) {
        r->scope->error.code = ERROR_UNSUPPORTED;
        scope_refail(r->scope, "FakeTensor may accept this, although ");
    }
    return attempt.region;
}

static int64_t last_offset(struct rule *r, const struct tensor *tensor)
{
    int64_t offset = tensor->storage_offset;
    for (int d = 0; d < tensor->ndim; d++)
        offset = advanced(r, offset, tensor->size[d] - 1, tensor->stride[d]);
    return offset;
}

static void offer_written(struct rule *r, const struct tensor *out, struct region region)
{
    const struct tensor *self = tensor_arg(r, 0), *source = tensor_arg(r, 1);
    for (int d = 0; d < self->ndim; d++)
        if (!has_dim(region.cut, d))
            OFFER(r, {out, split(d)}, {self, split(d)}, {source, split(dim_in(region, d))});
    if (ROW(region_row, r)->shape == SLICE)
        offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
}

static void scatter_into_region(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *source = tensor_arg(r, 1);
    decline_if(r, ROW(region_row, r)->shape == STRIDED && overlaps_itself(self),
               "self overlaps itself, so its copy's storage may be too small");
    decline_if(r, fake_checks(r) && target_of(r, 0) && source->dtype != self->dtype,
               "FakeTensor may promote self and src, whose dtypes differ");
    const struct tensor *out = output_same_strides(r, self);
    struct region region = written_region(r, out);
    kernel_require(r, same_size(source, region.view), "src has size %s, but its place has size %s",
                   ints_text(r, sizes_of(source)), ints_text(r, sizes_of(region.view)));
    kernel_require(r, !overlaps_itself(region.view), "the place of src overlaps itself");
    decline_if(r,
               ROW(region_row, r)->shape == STRIDED && numel(source) &&
                   last_offset(r, region.view) > last_offset(r, out),
               "the place of src may lie outside self's storage");
    offer_written(r, out, region);
}

static void offer_region_gradient(struct rule *r, const struct tensor *out,
                                  const struct tensor *grad, struct region region)
{
    for (int d = 0; d < out->ndim; d++)
        if (!has_dim(region.cut, d))
            OFFER(r, {out, split(d)}, {grad, split(dim_in(region, d))});
    offer_partials(r, ROW(region_row, r)->shape == UNFOLD ? SUM_AVG : SUM_AVG_MIN_MAX, NULL, 0);
    localize_size_arg(r, 1);
}

static void region_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0);
    const struct tensor *out = output(r, ints_arg(r, 1), grad->dtype);
    struct region region = written_region(r, out);
    bool exact = same_size(grad, region.view);
    decline_if(r,
               !exact && (fake_checks(r) || is_sharded(r) || ROW(region_row, r)->shape == UNFOLD),
               "the gradient does not have the size of the forward result");
    require(r, expands_to(sizes_of(grad), sizes_of(region.view)),
            "the gradient has size %s, but the forward result has size %s",
            ints_text(r, sizes_of(grad)), ints_text(r, sizes_of(region.view)));
    if (ROW(region_row, r)->shape != DIAGONAL)
        offer_region_gradient(r, out, grad, region);
}

#define VIEW (SHARDS | RARE_DTYPES)
#define WRITE (SHARDS | OUT | RARE_DTYPES)
#define COPY (WRITE | RETURNS_COPY)

static const struct region_row rows[] = {
    {{"slice.Tensor", view_region, .flags = VIEW}, .shape = SLICE},
    {{"slice_copy.Tensor", view_region, .flags = COPY}, .shape = SLICE},
    {{"slice_scatter", scatter_into_region, .flags = WRITE}, .shape = SLICE},
    {{"slice_backward", region_backward, .flags = WRITE}, .shape = SLICE},
    {{"select.int", view_region, .flags = VIEW}, .shape = SELECT},
    {{"select_copy.int", view_region, .flags = COPY}, .shape = SELECT},
    {{"select_scatter", scatter_into_region, .flags = WRITE}, .shape = SELECT},
    {{"select_backward", region_backward, .flags = WRITE}, .shape = SELECT},
    {{"diagonal", view_region, .flags = VIEW}, .shape = DIAGONAL},
    {{"diagonal_copy", view_region, .flags = COPY}, .shape = DIAGONAL},
    {{"diagonal_scatter", scatter_into_region, .flags = WRITE}, .shape = DIAGONAL},
    {{"diagonal_backward", region_backward, .flags = WRITE | DECOMPOSED}, .shape = DIAGONAL},
    {{"narrow", view_region, .flags = VIEW}, .shape = NARROW},
    {{"narrow_copy", view_region, .flags = COPY | DECOMPOSED}, .shape = NARROW},
    {{"unfold", view_region, .flags = VIEW}, .shape = UNFOLD},
    {{"unfold_copy", view_region, .flags = COPY}, .shape = UNFOLD},
    {{"unfold_backward", region_backward, .flags = SHARDS | OUT}, .shape = UNFOLD},
    {{"as_strided_scatter", scatter_into_region, .flags = RARE_DTYPES}, .shape = STRIDED},
};

FAMILY(regions, rows);
