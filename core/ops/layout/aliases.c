/* Ops that look at the same memory anew: as it is, as another dtype, or under any strides. Mirrors
 * propagate_single_input_single_dim_strategy. */
#include "core/ops/layout/regrouping.h"
#include "core/ops/layout/tensor_options.h"
#include "core/ops/layout/views.h"

static void alias(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    output_viewed(r, whole_view(r, self));
    offer_outside(r, self->ndim, 0, SUM_AVG_MIN_MAX);
}

static void lift(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    if (fake_checks(r))
        output_scratch(r, whole_view(r, self));
    else
        output_input(r, self);
    offer_outside(r, self->ndim, 0, SUM_AVG_MIN_MAX);
}

static void conjugate(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    struct tensor *view = whole_view(r, self);
    view->is_conj = !self->is_conj;
    output_viewed(r, view);
    offer_splits(r, all_dims(self->ndim));
}

static void negate(struct rule *r)
{
    struct tensor *view = whole_view(r, tensor_arg(r, 0));
    view->is_neg = !view->is_neg;
    output_viewed(r, view);
    offer_outside(r, view->ndim, 0, SUM_AVG);
}

/* Restates the offset and the strides of the first `ndim` dimensions in another dtype's units. */
static void retype(struct rule *r, struct tensor *view, int ndim, enum dtype dtype)
{
    int from = dtype_bytes(view->dtype), to = dtype_bytes(dtype);
    view->dtype = dtype;
    for (int d = 0; d <= ndim; d++) {
        int64_t *elements = d < ndim ? &view->stride[d] : &view->storage_offset;
        int64_t bytes = advanced(r, 0, *elements, from);
        require(r, bytes % to == 0,
                "self has a stride or offset, %" PRId64 ", that is no whole "
                "number of %s elements",
                *elements, dtype_name(dtype));
        *elements = bytes / to;
    }
}

static void offer_reinterpreted(struct rule *r, const struct tensor *out, const struct tensor *self)
{
    static const char misfit[] =
        "uneven shards of the last dimension would not hold whole elements";
    offer_splits(r, all_dims(self->ndim));
    untrue_if(r, offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0), out->dtype != self->dtype,
              "the bytes of each part of a partial tensor would be read as another dtype");
    if (!same_size(out, self)) {
        untrue_unless(r, self, EVEN, DIM(self->ndim - 1), misfit);
        untrue_unless(r, out, EVEN, DIM(self->ndim - 1), misfit);
    }
}

static void view_dtype(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    enum dtype dtype = dtype_arg(r, 1);
    decline_if(r, self->is_conj || self->is_neg, "self is a conjugate or negative view");
    struct tensor *view = whole_view(r, self);
    if (dtype_bytes(dtype) != dtype_bytes(self->dtype)) {
        int last = self->ndim - 1;
        require(r, last >= 0 && self->stride[last] == 1,
                "self needs a last dimension with stride 1 to be viewed as %s", dtype_name(dtype));
        int64_t bytes = self->size[last] * dtype_bytes(self->dtype);
        require(r, bytes % dtype_bytes(dtype) == 0,
                "the last dimension of self is no whole number of %s elements", dtype_name(dtype));
        view->size[last] = bytes / dtype_bytes(dtype);
        retype(r, view, last, dtype);
    }
    view->dtype = dtype;
    offer_reinterpreted(r, output_viewed(r, view), self);
}

static void view_as_real(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    require(r, is_complex(self->dtype), "self is %s, not complex", dtype_name(self->dtype));
    require(r, !self->is_conj, "self is a conjugate view");
    struct tensor *view = unsqueezed(r, self, self->ndim);
    view->size[self->ndim] = 2;
    retype(r, view, self->ndim, real_dtype(self->dtype));
    follow_elements(r, sizes_of(output_viewed(r, view)), SPLITS_LAST);
}

static void view_as_complex(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    require(r, dtype_in(self->dtype, FULL_FLOATS | ONLY(FLOAT16)),
            "self is %s, which cannot be viewed as complex", dtype_name(self->dtype));
    int last = self->ndim - 1;
    require(r, last >= 0 && self->size[last] == 2 && self->stride[last] == 1,
            "self needs a last dimension of size 2 and stride 1");
    struct tensor *view = without_dims(r, self, DIM(last));
    /* Here, unlike in view.dtype, a dimension of size 1 may have an odd stride. */
    for (int d = 0; d < last; d++)
        if (view->size[d] == 1)
            view->stride[d] -= view->stride[d] % 2;
    retype(r, view, last, complex_dtype(self->dtype));
    output_viewed(r, view);
    offer_outside(r, last, 0, SUM_AVG);
}

static void as_strided(struct rule *r)
{
    output_viewed(r, strided_view(r, tensor_arg(r, 0), 1));
}

static void resize_to(struct rule *r, struct ints size, const struct value *format)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct tensor *view = whole_view(r, self);
    if (format->kind != VALUE_NIL || !ints_equal(size, sizes_of(self))) {
        view = scratch_view(r, self, size, size);
        set_checked_format(r, view, (enum memory_format)format->integer);
    }
    output_viewed(r, view);
}

static void resize(struct rule *r)
{
    resize_to(r, ints_arg(r, 1), arg(r, 2));
}

static void resize_as(struct rule *r)
{
    const struct tensor *model = tensor_arg(r, 1);
    r->device = tensor_arg(r, 0)->device;
    struct value format = *arg(r, 2);
    if (format.integer == FORMAT_PRESERVE)
        format.integer = suggested_format(model);
    resize_to(r, sizes_of(model), &format);
}

#define VIEW (SHARDS | RARE_DTYPES)
#define COPY (VIEW | DECOMPOSED | OUT | RETURNS_COPY)
#define CHANGE (SHARDS | RARE_DTYPES | CHANGES_INPUT)

static const struct op_row rows[] = {
    {"alias", alias, .flags = VIEW},
    {"alias_copy", alias, .flags = COPY},
    {"detach", alias, .flags = VIEW},
    {"detach_", alias, .flags = CHANGE},
    {"detach_copy", alias, .flags = COPY},
    {"lift_fresh", lift, .flags = VIEW | DECOMPOSED},
    {"lift_fresh_copy", alias, .flags = COPY},
    {"_conj", conjugate, .flags = VIEW},
    {"_conj_copy", conjugate, .flags = COPY},
    {"_neg_view", negate, .flags = VIEW},
    {"view.dtype", view_dtype, .flags = VIEW},
    {"view_copy.dtype", view_dtype, .flags = COPY},
    {"view_as_real", view_as_real, .flags = VIEW},
    {"view_as_real_copy", view_as_real, .flags = COPY},
    {"view_as_complex", view_as_complex, .flags = VIEW},
    {"view_as_complex_copy", view_as_complex, .flags = COPY},
    {"as_strided", as_strided, .flags = RARE_DTYPES},
    {"as_strided_", as_strided, .flags = CHANGE},
    {"as_strided_copy", as_strided, .flags = OUT | RARE_DTYPES | RETURNS_COPY},
    {"resize_", resize, .flags = CHANGE},
    {"resize_as_", resize_as, .flags = MIXED_DEVICES | CHANGE},
};

FAMILY(aliases, rows);
