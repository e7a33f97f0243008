#include "core/ops/layout/views.h"

#include "core/rule/steps.h"

struct tensor *output_viewed(struct rule *r, struct tensor *view)
{
    if (!(r->flags & (RETURNS_COPY | CHANGES_INPUT)))
        return output_scratch(r, view);
    if (r->flags & RETURNS_COPY)
        return output(r, sizes_of(view), view->dtype);
    struct tensor *self = output_input(r, tensor_arg(r, 0));
    set_sizes(r, self, sizes_of(view), strides_of(view));
    self->storage_offset = view->storage_offset;
    return self;
}

int64_t advanced(struct rule *r, int64_t base, int64_t count, int64_t stride)
{
    if (r->setting->codes)
        return checked_add(r, base, checked_mul(r, count, stride));
    int64_t distance = 0;
    bool overflows = __builtin_mul_overflow(count, stride, &distance) ||
                     __builtin_add_overflow(base, distance, &distance);
    decline_if(r, overflows, "a stride or offset of the result overflows");
    return distance;
}

struct tensor *whole_view(struct rule *r, const struct tensor *base)
{
    return scratch_view(r, base, sizes_of(base), strides_of(base));
}

struct tensor *without_dims(struct rule *r, const struct tensor *base, dim_set dims)
{
    struct tensor *view = whole_view(r, base);
    view->ndim = 0;
    for (int d = 0; d < base->ndim; d++) {
        if (has_dim(dims, d))
            continue;
        view->size[view->ndim] = base->size[d];
        view->stride[view->ndim++] = base->stride[d];
    }
    return view;
}

struct tensor *unsqueezed(struct rule *r, const struct tensor *base, int dim)
{
    require_ndim_limit(r, base->ndim + 1);
    int64_t size[MAX_DIMS], stride[MAX_DIMS];
    for (int d = 0; d < base->ndim; d++) {
        size[d + (d >= dim)] = base->size[d];
        stride[d + (d >= dim)] = base->stride[d];
    }
    size[dim] = 1;
    stride[dim] = dim < base->ndim ? advanced(r, 0, base->size[dim], base->stride[dim]) : 1;
    return scratch_view(r, base, (struct ints){base->ndim + 1, size},
                        (struct ints){base->ndim + 1, stride});
}

struct tensor *transposed(struct rule *r, const struct tensor *base, int a, int b)
{
    struct tensor *view = whole_view(r, base);
    if (a != b) {
        view->size[a] = base->size[b];
        view->size[b] = base->size[a];
        view->stride[a] = base->stride[b];
        view->stride[b] = base->stride[a];
    }
    return view;
}

struct tensor *narrowed(struct rule *r, const struct tensor *base, int dim, int64_t start,
                        int64_t length)
{
    struct tensor *view = whole_view(r, base);
    view->size[dim] = length;
    view->storage_offset = advanced(r, base->storage_offset, start, base->stride[dim]);
    return view;
}

struct tensor *viewed_as(struct rule *r, const struct tensor *base, struct ints size)
{
    struct tensor *view = scratch_view(r, base, size, size);
    return view_strides(base, size, view->stride) ? view : NULL;
}

struct tensor *strided_view(struct rule *r, const struct tensor *base, int position)
{
    struct ints size = ints_arg(r, position), stride = ints_arg(r, position + 1);
    require(r, size.count == stride.count, "size %s and stride %s differ in length",
            ints_text(r, size), ints_text(r, stride));
    for (int d = 0; d < size.count; d++) {
        kernel_require(r, size.at[d] >= 0, "size %s has a negative entry", ints_text(r, size));
        kernel_require(r, stride.at[d] >= 0, "stride %s has a negative entry",
                       ints_text(r, stride));
    }
    struct tensor *view = scratch_view(r, base, size, stride);
    if (has_arg(r, position + 2))
        view->storage_offset = int_arg(r, position + 2);
    kernel_require(r, view->storage_offset >= 0, "storage_offset is negative");
    return view;
}

struct tensor *output_same_strides(struct rule *r, const struct tensor *like)
{
    if (overlaps_itself(like))
        return output_like(r, like, like->dtype);
    struct tensor *out = output_view(r, like, sizes_of(like), strides_of(like));
    out->storage = NEW_STORAGE;
    out->is_conj = out->is_neg = false;
    return out;
}

int existing_dim(struct rule *r, int64_t dim, const struct tensor *tensor)
{
    require(r, tensor->ndim > 0, "a tensor with no dimensions has no dim %" PRId64, dim);
    return wrap_dim(r, dim, tensor->ndim);
}

void offer_outside(struct rule *r, int ndim, dim_set dims, struct reduces reduces)
{
    offer_splits(r, all_dims(ndim) & ~dims);
    offer_partials(r, reduces, NULL, 0);
}
