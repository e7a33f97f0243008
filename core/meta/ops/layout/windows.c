/* Windows onto a tensor: slices, selections, diagonals and the like. Each kind has up to four ops,
 * which view it, copy it, write into it, or put a gradient into it among zeros. */
#include "core/meta/ops/layout/views.h"

enum window_kind { SLICE, SELECT, DIAGONAL, NARROW, UNFOLD, STRIDED };

struct window {
    struct tensor *view;
    dim_set cut;     /* the base's dimensions that a shard would cross */
    dim_set dropped; /* those among them that the view lacks */
};

static int64_t slice_bound(const struct value *bound, int64_t absent, int64_t size)
{
    if (bound->kind == VALUE_NIL)
        return absent;
    int64_t index = bound->integer < 0 ? bound->integer + size : bound->integer;
    return index < 0 ? 0 : index > size ? size : index;
}

static struct window slice_of(struct rule *r, const struct tensor *base, int at)
{
    int dim = existing_dim(r, int_arg(r, at), base);
    int64_t size = base->size[dim], step = int_arg(r, at + 3);
    require(r, step > 0, "step must be positive");
    int64_t start = slice_bound(arg(r, at + 1), 0, size);
    int64_t end = slice_bound(arg(r, at + 2), size, size);
    struct tensor *view =
        narrowed(r, base, dim, start, end > start ? (end - start - 1) / step + 1 : 0);
    view->stride[dim] = advanced(r, 0, step, base->stride[dim]);
    return (struct window){view, .cut = DIM(dim)};
}

static struct window selection_of(struct rule *r, const struct tensor *base, int at)
{
    /* FakeTensor wraps a negative dimension twice. */
    decline_if(r, follows_fake(r) && int_arg(r, at) < -base->ndim, "dim is out of range");
    int dim = existing_dim(r, int_arg(r, at), base);
    int64_t size = base->size[dim], index = int_arg(r, at + 1);
    require(r, index >= -size && index < size,
            "index %" PRId64 " is out of range for a dimension of size %" PRId64, index, size);
    const struct tensor *one = narrowed(r, base, dim, index < 0 ? index + size : index, 1);
    return (struct window){without_dims(r, one, DIM(dim)), DIM(dim), DIM(dim)};
}

static struct window diagonal_of(struct rule *r, const struct tensor *base, int at)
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
    return (struct window){view, both, both};
}

static struct window narrowing_of(struct rule *r, const struct tensor *base, int at)
{
    int dim = existing_dim(r, int_arg(r, at), base);
    int64_t size = base->size[dim], start = int_arg(r, at + 1), length = int_arg(r, at + 2);
    int64_t first = start < 0 ? start + size : start;
    require(r, first >= 0 && length >= 0 && first <= size - length,
            "start %" PRId64 " and length %" PRId64 " do not fit a dimension of size %" PRId64,
            start, length, size);
    return (struct window){narrowed(r, base, dim, first, length), .cut = DIM(dim)};
}

static struct window unfolding_of(struct rule *r, const struct tensor *base, int at)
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
    return (struct window){view, .cut = DIM(dim)};
}

static struct window strided_window_of(struct rule *r, const struct tensor *base, int at)
{
    return (struct window){strided_view(r, base, at), .cut = all_dims(base->ndim)};
}

/* The row's kind of window, whose arguments start at this position. */
static struct window window_of(struct rule *r, const struct tensor *base, int at)
{
    static struct window (*const makers[])(struct rule *, const struct tensor *, int) = {
        [SLICE] = slice_of,      [SELECT] = selection_of, [DIAGONAL] = diagonal_of,
        [NARROW] = narrowing_of, [UNFOLD] = unfolding_of, [STRIDED] = strided_window_of,
    };
    return makers[r->row->kind](r, base, at);
}

/* Where a dimension of the base lies in the window. */
static int dim_in(struct window window, int dim)
{
    return dim - __builtin_popcountll(window.dropped & (DIM(dim) - 1));
}

/* DTensor compares a slice's bounds with the size without clamping those below zero. */
static bool slice_is_whole(const struct rule *r, const struct tensor *self, int dim)
{
    int64_t size = self->size[dim], start = int_arg(r, 2);
    return (start == 0 || start == -size) && (!has_arg(r, 3) || int_arg(r, 3) >= size) &&
           int_arg(r, 4) == 1;
}

static void view_window(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct window window = window_of(r, self, 1);
    const struct tensor *out = output_viewed(r, window.view);
    if (!is_sharded(r) || r->row->kind == DIAGONAL)
        return;
    for (int d = 0; d < self->ndim; d++)
        if (!has_dim(window.cut, d) || (r->row->kind == SLICE && slice_is_whole(r, self, d)))
            OFFER(r, {out, split(dim_in(window, d))}, {self, split(d)});
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
}

struct window_attempt {
    struct rule *r;
    const struct tensor *base;
    struct window window;
};

static void attempt_window(struct scope *scope, void *context)
{
    (void)scope;
    struct window_attempt *attempt = context;
    attempt->window = window_of(attempt->r, attempt->base, 2);
}

/* The window that an op writes to. FakeTensor does not look at its arguments. */
static struct window written_window(struct rule *r, const struct tensor *base)
{
    if (!follows_fake(r))
        return window_of(r, base, 2);
    struct window_attempt attempt = {r, .base = base};
    if (!scope_try(r->scope, attempt_window, &attempt)) {
        r->scope->error.code = ERROR_UNSUPPORTED;
        scope_refail(r->scope, "FakeTensor may accept this, although ");
    }
    return attempt.window;
}

static int64_t last_offset(struct rule *r, const struct tensor *tensor)
{
    int64_t offset = tensor->storage_offset;
    for (int d = 0; d < tensor->ndim; d++)
        offset = advanced(r, offset, tensor->size[d] - 1, tensor->stride[d]);
    return offset;
}

static void scatter_into_window(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *source = tensor_arg(r, 1);
    decline_if(r, r->row->kind == STRIDED && overlaps_itself(self),
               "self overlaps itself, so its copy's storage may be too small");
    decline_if(r, follows_fake(r) && target_of(r, 0) && source->dtype != self->dtype,
               "FakeTensor may promote self and src, whose dtypes differ");
    const struct tensor *out = output_same_strides(r, self);
    struct window window = written_window(r, out);
    kernel_require(r, same_size(source, window.view), "src has size %s, but its place has size %s",
                   ints_text(r, sizes_of(source)), ints_text(r, sizes_of(window.view)));
    kernel_require(r, !overlaps_itself(window.view), "the place of src overlaps itself");
    decline_if(r,
               r->row->kind == STRIDED && numel(source) &&
                   last_offset(r, window.view) > last_offset(r, out),
               "the place of src may lie outside self's storage");

    for (int d = 0; d < self->ndim; d++)
        if (!has_dim(window.cut, d))
            OFFER(r, {out, split(d)}, {self, split(d)}, {source, split(dim_in(window, d))});
    if (r->row->kind == SLICE)
        offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
}

static void window_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0);
    const struct tensor *out = output(r, ints_arg(r, 1), grad->dtype);
    struct window window = written_window(r, out);
    bool exact = same_size(grad, window.view);
    decline_if(r, !exact && (follows_fake(r) || r->row->kind == UNFOLD),
               "the gradient does not have the size of the forward result");
    require(r, expands_to(sizes_of(grad), sizes_of(window.view)),
            "the gradient has size %s, but the forward result has size %s",
            ints_text(r, sizes_of(grad)), ints_text(r, sizes_of(window.view)));

    for (int d = 0; d < out->ndim; d++)
        if (!has_dim(window.cut, d))
            OFFER(r, {out, split(d)}, {grad, split(dim_in(window, d))});
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
    localize_size_arg(r, 1);
}

#define VIEW (SHARDS | RARE_DTYPES)
#define WRITE (SHARDS | OUT | RARE_DTYPES)
#define COPY WRITE, .result = RETURNS_COPY

static const struct op_row rows[] = {
    {"slice.Tensor", view_window, VIEW, .kind = SLICE},
    {"slice_copy.Tensor", view_window, COPY, .kind = SLICE},
    {"slice_scatter", scatter_into_window, WRITE, .kind = SLICE},
    {"slice_backward", window_backward, WRITE, .kind = SLICE},
    {"select.int", view_window, VIEW, .kind = SELECT},
    {"select_copy.int", view_window, COPY, .kind = SELECT},
    {"select_scatter", scatter_into_window, WRITE, .kind = SELECT},
    {"select_backward", window_backward, WRITE, .kind = SELECT},
    {"diagonal", view_window, VIEW, .kind = DIAGONAL},
    {"diagonal_copy", view_window, COPY, .kind = DIAGONAL},
    {"diagonal_scatter", scatter_into_window, WRITE, .kind = DIAGONAL},
    {"diagonal_backward", window_backward, WRITE, .kind = DIAGONAL},
    {"narrow", view_window, VIEW, .kind = NARROW},
    {"narrow_copy", view_window, COPY, .kind = NARROW},
    {"unfold", view_window, VIEW, .kind = UNFOLD},
    {"unfold_copy", view_window, COPY, .kind = UNFOLD},
    {"unfold_backward", window_backward, OUT, .kind = UNFOLD},
    {"as_strided_scatter", scatter_into_window, RARE_DTYPES, .kind = STRIDED},
};

FAMILY(windows, rows);
