/* Padding with a constant, a reflection or the edge. The amounts come in pairs, from the last
 * dimension backwards, and a negative one crops. Mirrors constant_pad_nd_single_dim_strategy. */
#include "core/ops/image/image.h"

static struct ints padded_size(struct rule *r, const struct tensor *input, struct ints pad)
{
    int count = pad.count / 2;
    int64_t *size = scope_alloc(r->scope, count, sizeof *size);
    for (int i = 0; i < pad.count; i += 2) {
        int64_t length = input->size[input->ndim - 1 - i / 2];
        size[count - 1 - i / 2] = checked_add(r, checked_add(r, length, pad.at[i]), pad.at[i + 1]);
    }
    return resized(r, input, (struct ints){count, size});
}

/* The view that is left after the negative amounts. */
static const struct tensor *cropped(struct rule *r, const struct tensor *input, struct ints pad)
{
    struct tensor *view = scratch_view(r, input, sizes_of(input), strides_of(input));
    for (int i = 0; i < pad.count; i++) {
        int64_t *length = &view->size[view->ndim - 1 - i / 2];
        *length += pad.at[i] < 0 ? pad.at[i] : 0;
        kernel_require(r, *length >= 0, "pad %s crops more than there is of self, of size %s",
                       ints_text(r, pad), ints_text(r, sizes_of(input)));
    }
    return view;
}

static void offer_constant_pad(struct rule *r, dim_set padded)
{
    const struct tensor *input = tensor_arg(r, 0);
    offer_splits(r, all_dims(input->ndim) & ~padded);
    if (!padded || number_is(arg(r, 2), 0))
        offer_for_all(r, partial(REDUCE_SUM));
    offer_partials(r, (struct reduces){3, {REDUCE_AVG, REDUCE_MAX, REDUCE_MIN}}, NULL, 0);
}

static void constant_pad(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    struct ints pad = ints_arg(r, 1);
    require(r, pad.count % 2 == 0 && pad.count / 2 <= input->ndim,
            "pad must have pairs of values, for at most %d dimensions, but is %s", input->ndim,
            ints_text(r, pad));
    dim_set padded = 0;
    bool grows = false;
    for (int i = 0; i < pad.count; i++) {
        padded |= pad.at[i] ? DIM(input->ndim - 1 - i / 2) : 0;
        grows |= pad.at[i] > 0;
    }

    const struct tensor *rest = cropped(r, input, pad);
    if (grows) {
        decline_if(r, !number_fits(arg(r, 2), input->dtype), "value may not fit in %s",
                   dtype_name(input->dtype));
        output_in(r, padded_size(r, input, pad), input->dtype, suggested_format(input));
    } else {
        output_like(r, rest, input->dtype);
    }
    offer_constant_pad(r, padded);
}

static struct ints edge_padded_size(struct rule *r, const struct tensor *input)
{
    int rank = rank_of(r);
    struct ints pad = exact_ints(r, "padding", 2 * rank, INT64_MIN);
    require_images(r, input, rank);
    struct ints size = padded_size(r, input, pad);
    for (int i = 0; i < pad.count; i++) {
        int d = input->ndim - 1 - i / 2;
        kernel_require(r, !ROW(image_row, r)->reflects || pad.at[i] < input->size[d],
                       "padding %s must be less than the size of self, %s", ints_text(r, pad),
                       ints_text(r, sizes_of(input)));
        decline_if(r, size.at[d] <= 0, "padding leaves nothing of self");
    }
    require_image_dtype(r, input);
    return size;
}

static void offer_unpadded(struct rule *r, const struct tensor *input)
{
    struct ints pad = named_arg(r, "padding")->ints;
    dim_set padded = 0;
    for (int i = 0; i < pad.count; i++)
        padded |= pad.at[i] ? DIM(input->ndim - 1 - i / 2) : 0;
    offer_splits(r, all_dims(input->ndim) & ~padded);
}

static void edge_pad(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    struct ints size = edge_padded_size(r, input);
    bool keeps = r->device.type != DEVICE_CUDA;
    output_in(r, size, input->dtype, keeps ? kept_format(r, input) : FORMAT_CONTIGUOUS);
    offer_unpadded(r, input);
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
}

static void edge_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1);
    decline_if(r, has_empty_images(input, rank_of(r)), "self has empty images");
    expect_size(r, grad, edge_padded_size(r, input));
    decline_if(r, target_of(r, 0) && grad->dtype != input->dtype,
               "grad_output has another dtype than self");
    require_dtype(r, grad, input->dtype);
    const struct tensor *out = output_gradient(r, input);
    offer_unpadded(r, input);
    OFFER_PARTIALS(r, SUM_AVG, out, grad);
}

#define FLAGS (SMALL_INTS | SHARDS | OUT)
#define BACKWARD(name)                                             \
    {                                                              \
        name "_backward", edge_backward, FLAGS, FLOATS | COMPLEXES \
    }

static const struct image_row rows[] = {
    {.op = {"constant_pad_nd", constant_pad, .flags = SHARDS | OUT}},
    {{"reflection_pad1d", edge_pad, FLAGS, NUMBERS}, .rank = 1, .reflects = true},
    {{"reflection_pad2d", edge_pad, FLAGS, NUMBERS},
     .rank = 2,
     .reflects = true,
     .keeps = EVERY_KERNEL},
    {{"reflection_pad3d", edge_pad, FLAGS, NUMBERS},
     .rank = 3,
     .reflects = true,
     .keeps = CPU_KERNEL},
    {{"replication_pad1d", edge_pad, FLAGS, NUMBERS}, .rank = 1},
    {{"replication_pad2d", edge_pad, FLAGS, NUMBERS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"replication_pad3d", edge_pad, FLAGS, NUMBERS}, .rank = 3, .keeps = CPU_KERNEL},
    {BACKWARD("reflection_pad1d"), .rank = 1, .reflects = true},
    {BACKWARD("reflection_pad2d"), .rank = 2, .reflects = true, .keeps = CPU_KERNEL},
    {BACKWARD("reflection_pad3d"), .rank = 3, .reflects = true, .keeps = CPU_KERNEL},
    {BACKWARD("replication_pad1d"), .rank = 1},
    {BACKWARD("replication_pad2d"), .rank = 2, .keeps = CPU_KERNEL},
    {BACKWARD("replication_pad3d"), .rank = 3, .keeps = CPU_KERNEL},
};

FAMILY(padding, rows);
