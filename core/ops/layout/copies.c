/* Copies, conversions and fills. Mirrors _to_copy_single_dim_strategy. */
#include "core/ops/layout/tensor_options.h"
#include "core/ops/layout/views.h"
#include "core/ops/pointwise/pointwise.h"

static struct tensor *cloned(struct rule *r, const struct tensor *self, enum dtype dtype,
                             enum memory_format format)
{
    struct tensor *copy = scratch_like(r, self, dtype);
    if (format != FORMAT_PRESERVE)
        set_checked_format(r, copy, format);
    return copy;
}

static void clone(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    output_scratch(r, cloned(r, self, self->dtype, chosen_format(r, FORMAT_PRESERVE)));
    offer_outside(r, self->ndim, 0, SUM_AVG_MIN_MAX);
}

static void contiguous(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    enum memory_format format = chosen_format(r, FORMAT_CONTIGUOUS);
    if (is_contiguous_in(self, format))
        output_input(r, self);
    else
        set_checked_format(r, output(r, sizes_of(self), self->dtype), format);
    offer_outside(r, self->ndim, 0, SUM_AVG_MIN_MAX);
}

static void output_converted(struct rule *r, const struct tensor *self, enum dtype dtype,
                             struct device device)
{
    decline_if(r, self->device.type == DEVICE_META && device.type != DEVICE_META,
               "self is a meta tensor, and has no data to copy");
    decline_if(r,
               dtype != self->dtype &&
                   (dtype == DTYPE_FLOAT4_E2M1FN_X2 || self->dtype == DTYPE_FLOAT4_E2M1FN_X2),
               "no rule covers converting packed floats");
    output_scratch(r, cloned(r, self, dtype, chosen_format(r, FORMAT_PRESERVE)))->device = device;
}

/* As far as DTensor knows. */
static bool survives_cast(enum reduce reduce, enum dtype from, enum dtype to)
{
    if (from == to)
        return true;
    bool adds = reduce == REDUCE_SUM || reduce == REDUCE_AVG;
    return to != DTYPE_BOOL && !(adds && is_floating(from) && !is_floating(to));
}

static void offer_converted(struct rule *r, const struct tensor *self, enum dtype dtype)
{
    offer_splits(r, all_dims(self->ndim));
    for (int i = 0; i < SUM_AVG_MIN_MAX.count; i++)
        if (survives_cast(SUM_AVG_MIN_MAX.at[i], self->dtype, dtype))
            offer_for_all(r, partial(SUM_AVG_MIN_MAX.at[i]));
}

static void to_copy(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    struct device device = chosen_device(r);
    enum dtype dtype = chosen_dtype(r, self->dtype);
    bool only_moves = has_arg(r, 3) && !has_arg(r, 1) && !has_arg(r, 6);
    decline_if(r, off_cpu(r) && only_moves && same_device(device, self->device) && !is_sharded(r),
               "FakeTensor returns self for a copy to its own device");
    fake_may_differ_if(r, only_moves && !is_dense(self)); /* it keeps even strides with gaps */
    output_converted(r, self, dtype, device);
    offer_converted(r, self, dtype);
}

/* Every overload of to(), which returns self where nothing would change. */
static void to(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    const struct value *other = named_arg(r, "other");
    r->device = self->device;
    bool like_other = other->kind == VALUE_TENSOR;
    struct device device = like_other ? target_device(r, other->tensor->device) : chosen_device(r);
    enum dtype dtype = like_other ? other->tensor->dtype : chosen_dtype(r, self->dtype);
    decline_if(r, !same_device(device, self->device), "no rule covers to() between devices");

    enum memory_format format = chosen_format(r, FORMAT_PRESERVE);
    bool same_format = format == FORMAT_PRESERVE || format == suggested_format(self);
    if (dtype == self->dtype && same_format && !named_arg(r, "copy")->integer)
        output_input(r, self);
    else
        output_converted(r, self, dtype, device);
    offer_outside(r, self->ndim, 0, SUM_AVG_MAX_MIN);
}

static void copy(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0), *source = operand_arg(r, 1);
    decline_if(r, !source || stands_for_number(source), "src is not a tensor");
    decline_if(r, source->device.type == DEVICE_META && self->device.type != DEVICE_META,
               "src is a meta tensor, and has no data to copy");
    r->device = self->device.type == DEVICE_CPU ? source->device : self->device;
    bool in_place = schema_has(r, SCHEMA_INPLACE);
    kernel_require(r, expands_to(sizes_of(source), sizes_of(self)),
                   "src, of size %s, does not broadcast to the size of self, %s",
                   ints_text(r, sizes_of(source)), ints_text(r, sizes_of(self)));
    bool same_view = !is_sharded(r) && self->storage == source->storage &&
                     self->storage_offset == source->storage_offset && same_size(self, source) &&
                     ints_equal(strides_of(self), strides_of(source));
    decline_if(r, same_view && overlaps_itself(self), "src is self, and overlaps itself");
    if (in_place)
        output_scratch(r, whole_view(r, self));
    else
        output_same_strides(r, self);
    offer_broadcast_splits(r);
    offer_partials(r, SUM_AVG_MAX_MIN, NULL, 0);
}

/* Of the parts of a sum, only the first gets the value. */
static bool fill_first_part(struct rule *r, const int64_t *const *local_sizes,
                            struct local_call *local)
{
    (void)local_sizes;
    const struct tensor *out = r->outputs[0];
    for (int m = 0; m < mesh_of(r, out)->ndim; m++)
        if (same_placement(out->spec.placements[m], partial(REDUCE_SUM)) &&
            mesh_of(r, out)->coordinate[m])
            local->args.at[1] = (struct value){.kind = VALUE_INT};
    return true;
}

static void offer_filled(struct rule *r, const struct tensor *out, const struct tensor *self,
                         const struct value *value)
{
    const struct tensor *source = value->kind == VALUE_TENSOR ? value->tensor : NULL;
    for (int d = 0; d < self->ndim; d++)
        OFFER(r, {out, split(d)}, {self, split(d)});
    bool is_new = !target_of(r, 0) && is_decomposed(r);
    OFFER_PARTIALS(r, SUM_AVG_MIN_MAX, is_new ? NULL : out, self, is_new ? NULL : source);
    r->sharding.takes_empty_shards = r->sharding.is_approximate = true;
    for (int m = 0;
         m < mesh_of(r, self)->ndim && !is_new && is_number(value) && !number_is(value, 0); m++) {
        if (same_placement(self->spec.placements[m], partial(REDUCE_SUM)) &&
            mesh_of(r, self)->shape[m] > 1) {
            depart(r, DTENSOR_ERRS, "every part of a partial sum would get the value");
            r->sharding.rewrite = fill_first_part;
        }
    }
}

/* fill and zero */
static void fill(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    const struct value *value = named_arg(r, "value");
    r->device = self->device;
    if (value->kind == VALUE_TENSOR) {
        require(r, value->tensor->ndim == 0, "value must have no dimensions");
        decline_if(r,
                   value->tensor->device.type != DEVICE_CPU &&
                       !same_device(value->tensor->device, self->device),
                   "value is on another device than self");
        /* The kernel copies a tensor in, which refuses overlap. */
        r->flags &= ~MAY_OVERLAP;
    } else if (is_number(value)) {
        require_fillable(r, self, value);
    }
    const struct tensor *out = output_like(r, self, self->dtype);
    if (is_sharded(r))
        offer_filled(r, out, self, value);
}

static void fill_diagonal(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    require(r, self->ndim >= 2, "self must have at least two dimensions");
    for (int d = 1; d < self->ndim && self->ndim > 2; d++)
        require(r, self->size[d] == self->size[0], "the sizes of self must all be equal");
    decline_if(r, !number_fits(arg(r, 1), self->dtype), "fill_value overflows the dtype of self");
    decline_if(r, bool_arg(r, 2), "no rule covers a diagonal that wraps");
    output_input(r, self);
}

/* Every rank reads its own element, wherever the tensor lies. */
static void read_scalar(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    output_none(r);
    if (is_sharded(r))
        memcpy(decide(r, self, false), self->spec.placements,
               mesh_of(r, self)->ndim * sizeof(struct placement));
    else
        kernel_require(r, numel(self) > 0, "self is empty");
}

static void assert_true(struct rule *r)
{
    kernel_require(r, numel(tensor_arg(r, 0)) == 1, "self must have exactly one element");
}

#define ANY RARE_DTYPES
#define FILL (SHARDS | INPLACE | OUT | MAY_OVERLAP | ANY)

static const struct op_row rows[] = {
    {"clone", clone, .flags = SHARDS | OUT | ANY},
    {"contiguous", contiguous, .flags = SHARDS | ANY},
    {"_to_copy", to_copy, .flags = SHARDS | ANY},
    {"to.dtype", to, .flags = SHARDS | ANY},
    {"to.dtype_layout", to, .flags = ANY},
    {"to.device", to, .flags = ANY},
    {"to.other", to, .flags = MIXED_DEVICES | ANY},
    {"copy", copy, .flags = SHARDS | INPLACE | MAY_ALIAS | MIXED_DEVICES | ANY},
    {"fill.Scalar", fill, .flags = FILL | DECOMPOSED},
    {"fill.Tensor", fill, .flags = FILL | MIXED_DEVICES},
    {"zero", fill, .flags = FILL | DECOMPOSED},
    {"fill_diagonal_", fill_diagonal, .flags = 0},
    {"_local_scalar_dense", read_scalar, .flags = SHARDS},
    {"_assert_async", assert_true, .flags = SHARDS},
    {"_assert_async.msg", assert_true, .flags = 0},
};

FAMILY(copies, rows);
