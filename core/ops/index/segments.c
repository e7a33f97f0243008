/* Ops that reduce runs of rows: embedding bags and segment_reduce. */
#include "core/ops/index/indexing.h"

enum { MODE_SUM, MODE_MEAN, MODE_MAX };

struct bag_row {
    struct op_row op;
    bool for_training;
};

static void require_shaped(struct rule *r, const struct tensor *input, int ndim, dtype_set dtypes)
{
    decline_if(r, input->ndim != ndim, "%s does not have %d dimensions", name_of(r, input), ndim);
    require_dtype_in(r, input, dtypes);
}

static void check_sample_weights(struct rule *r, const struct tensor *weights,
                                 const struct tensor *like, const struct tensor *indices,
                                 int64_t mode)
{
    if (!weights)
        return;
    decline_if(r, mode != MODE_SUM || weights->dtype != like->dtype || !same_size(weights, indices),
               "per_sample_weights does not fit the mode, the weights or the indices");
}

/* The CPU kernel's vectorised sum needs no map from indices to bags, and returns it empty. */
static bool sums_fast(struct rule *r, const struct tensor *weight, const struct tensor *weights)
{
    return r->device.type == DEVICE_CPU && int_arg(r, 4) == MODE_SUM && int_arg(r, 8) < 0 &&
           weight->dtype != DTYPE_FLOAT64 && weight->stride[1] == 1 &&
           (!weights || weights->stride[0] == 1);
}

/* The offsets count from the start of the indices, so the bags cannot be split. */
static void offer_columns(struct rule *r, const struct tensor *out, const struct tensor *winners)
{
    const struct tensor *weight = tensor_arg(r, 0);
    if (weight->stride[1] == 1) /* else a rank's copy would take another path through the kernel */
        OFFER(r, {out, split(1)}, {weight, split(1)}, {winners, split(1)});
    if (!winners)
        OFFER_PARTIALS(r, SUM_AVG, out, weight);
}

static void embedding_bag(struct rule *r)
{
    const struct tensor *weight = tensor_arg(r, 0), *indices = tensor_arg(r, 1);
    const struct tensor *offsets = tensor_arg(r, 2), *weights = optional_tensor_arg(r, 6);
    int64_t mode = int_arg(r, 4);
    require_shaped(r, weight, 2, FLOATS);
    require_shaped(r, indices, 1, INDEX_DTYPES);
    require_shaped(r, offsets, 1, INDEX_DTYPES);
    check_sample_weights(r, weights, weight, indices, mode);
    int64_t bags = offsets->size[0] - bool_arg(r, 7);
    decline_if(r,
               mode < MODE_SUM || mode > MODE_MAX || bags < 1 || !numel(weight) ||
                   indices->dtype != offsets->dtype || r->device.type > DEVICE_CUDA,
               "no rule covers this mode, device, or an empty weight or offsets");

    bool on_cpu = r->device.type == DEVICE_CPU;
    bool counts_bags = on_cpu && (ROW(bag_row, r)->for_training || mode != MODE_SUM);
    const struct tensor *out = output(r, INTS(bags, weight->size[1]), weight->dtype);
    output(r, INTS(sums_fast(r, weight, weights) ? 0 : indices->size[0]), indices->dtype);
    const struct tensor *sizes =
        output(r, INTS(counts_bags ? bags : offsets->size[0]), indices->dtype);
    const struct tensor *winners = output(r,
                                          mode == MODE_MAX ? INTS(bags, weight->size[1])
                                          : on_cpu         ? sizes_of(sizes)
                                                           : INTS(0),
                                          indices->dtype);
    offer_columns(r, out, mode == MODE_MAX ? winners : NULL);
}

static void embedding_bag_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *indices = tensor_arg(r, 1);
    decline_if(r, named_arg(r, "sparse")->integer, "no rule covers a sparse gradient");
    require_shaped(r, grad, 2, FLOATS);
    require_shaped(r, indices, 1, INDEX_DTYPES);
    check_sample_weights(r, named_arg(r, "per_sample_weights")->tensor, grad, indices,
                         named_arg(r, "mode")->integer);
    const struct tensor *out =
        output(r, INTS(named_arg(r, "num_weights")->integer, grad->size[1]), grad->dtype);
    const struct tensor *winners =
        named_arg(r, "mode")->integer == MODE_MAX ? named_arg(r, "maximum_indices")->tensor : NULL;
    if (!winners || same_size(winners, grad))
        OFFER(r, {out, split(1)}, {grad, split(1)}, {winners, split(1)});
    OFFER_PARTIALS(r, SUM_AVG, out, grad);
}

static void sample_weights_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *weight = tensor_arg(r, 1);
    const struct tensor *indices = tensor_arg(r, 2);
    require(r, int_arg(r, 5) == MODE_SUM, "mode must be 0, a sum");
    require_shaped(r, grad, 2, FLOATS);
    require_shaped(r, weight, 2, FLOATS);
    require_shaped(r, indices, 1, INDEX_DTYPES);
    require_same_dtype(r, weight, grad);
    require(r, weight->size[1] == grad->size[1], "weight and grad differ in width");
    const struct tensor *out = output(r, sizes_of(indices), grad->dtype);
    OFFER(r, {out, partial(REDUCE_SUM)}, {grad, split(1)}, {weight, split(1)});
}

static void embedding_renorm(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    decline_stray_scalars(r);
    require_shaped(r, self, 2, ORDINARY_DTYPES);
    require_dtype_in(r, tensor_arg(r, 1), INDEX_DTYPES);
    decline_if(r, !dtype_in(self->dtype, FLOATS) || overlaps_itself(self) || !numel(self),
               "whether the kernel takes this self depends on values");
    output_input(r, self);
}

/* Returns how many segments there are. */
static int64_t check_segments(struct rule *r, const struct tensor *data, int *axis)
{
    static const char *const names[] = {"sum", "prod", "mean", "max", "min", "amax", "amin"};
    const struct tensor *lengths = named_arg(r, "lengths")->tensor;
    const struct tensor *offsets = named_arg(r, "offsets")->tensor;
    const struct value *initial = named_arg(r, "initial");
    decline_if(r, !lengths == !offsets || named_arg(r, "indices")->tensor || !data->ndim,
               "no rule covers a call without exactly one of lengths and offsets");
    kernel_require(r, text_find(named_arg(r, "reduce")->text, names, 7) >= 0,
                   "reduce must be sum, prod, mean, max or min");
    *axis = wrap_dim(r, named_arg(r, "axis")->integer, data->ndim);

    const struct tensor *bounds = lengths ? lengths : offsets;
    decline_if(
        r,
        bounds->ndim != *axis + 1 || named_arg(r, "axis")->integer < 0 || !numel(bounds) ||
            !ints_equal((struct ints){*axis, bounds->size}, (struct ints){*axis, data->size}),
        "%s does not fit data's leading dimensions", name_of(r, bounds));
    require_dtype_in(r, bounds, INDEX_DTYPES);
    require_dtype_in(r, data, FLOATS);
    if (initial->kind != VALUE_NIL)
        decline_unless_number_fits(r, initial, data->dtype);
    return bounds->size[*axis] - !lengths;
}

static void segment_reduce(struct rule *r)
{
    const struct tensor *data = tensor_arg(r, 0);
    int axis;
    int64_t segments = check_segments(r, data, &axis);
    output(r, sizes_with(r, data, axis, segments), data->dtype);
}

static void segment_reduce_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *data = tensor_arg(r, 2);
    int axis;
    check_segments(r, data, &axis);
    require_same_dtype(r, grad, data);
    require_same_dtype(r, tensor_arg(r, 1), data);
    output(r, sizes_of(data), grad->dtype);
}

static const struct bag_row rows[] = {
    {{"_embedding_bag", embedding_bag, .flags = SHARDS}, .for_training = true},
    {.op = {"_embedding_bag_forward_only", embedding_bag, .flags = SHARDS}},
    {.op = {"_embedding_bag_backward", embedding_bag_backward, .flags = SHARDS}},
    {.op = {"_embedding_bag_dense_backward", embedding_bag_backward, .flags = SHARDS}},
    {.op = {"_embedding_bag_per_sample_weights_backward", sample_weights_backward,
            .flags = SHARDS}},
    {.op = {"embedding_renorm_", embedding_renorm, .flags = 0}},
    {.op = {"segment_reduce", segment_reduce, .flags = 0}},
    {.op = {"_segment_reduce_backward", segment_reduce_backward, .flags = 0}},
};

FAMILY(segments, rows);
