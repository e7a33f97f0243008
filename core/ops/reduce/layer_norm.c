/* Normalization over the trailing dimensions: layer norm and RMS norm. Mirrors
 * layer_norm_single_dim_strategy and its neighbours. */
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

struct layer_norm_row {
    struct op_row op;
    bool is_rms;
};

struct layer {
    const struct tensor *input, *weight, *bias;
    struct ints normalized;
    struct reduction rows; /* gives the size of a statistic */
    int axis;              /* the first normalized dimension */
};

/* Layer norm's kernels check the sizes; RMS norm broadcasts whatever it is given. */
static void check_size(struct rule *r, const struct tensor *tensor, bool fits,
                       struct ints normalized)
{
    decline_if(r, !fits && ROW(layer_norm_row, r)->is_rms, "%s does not fit normalized_shape",
               name_of(r, tensor));
    kernel_require(r, fits, "%s has size %s, but normalized_shape is %s", name_of(r, tensor),
                   ints_text(r, sizes_of(tensor)), ints_text(r, normalized));
}

static void check_parameter(struct rule *r, const struct tensor *parameter, struct ints normalized)
{
    if (parameter)
        check_size(r, parameter, ints_equal(sizes_of(parameter), normalized), normalized);
}

/* The input is at this position, and normalized_shape follows it. */
static struct layer layer_args(struct rule *r, int position)
{
    holds_for_symbols(r);
    struct layer layer = {.input = tensor_arg(r, position),
                          .weight = named_arg(r, "weight")->tensor,
                          .bias = named_arg(r, "bias")->tensor,
                          .normalized = ints_arg(r, position + 1)};
    const struct tensor *input = layer.input;
    int count = layer.normalized.count;
    layer.axis = input->ndim - count;
    check_size(r, input,
               count > 0 && layer.axis >= 0 &&
                   ints_equal((struct ints){count, input->size + layer.axis}, layer.normalized),
               layer.normalized);
    check_parameter(r, layer.weight, layer.normalized);
    check_parameter(r, layer.bias, layer.normalized);
    layer.rows =
        (struct reduction){input, all_dims(input->ndim) & ~all_dims(layer.axis), .keepdim = true};
    return layer;
}

/* Each leading dimension may be split. The parameters stay whole, and their gradients are sums. */
static void offer_rows(struct rule *r, const struct layer *layer, bool backward)
{
    for (int d = 0; d < layer->axis && is_sharded(r); d++) {
        int candidate = offer_for_all(r, split(d));
        place(r, candidate, layer->weight, replicate());
        place(r, candidate, layer->bias, replicate());
        for (int i = 1; i < r->output_count && backward; i++)
            place(r, candidate, r->outputs[i], partial(REDUCE_SUM));
    }
}

static enum dtype device_statistic_dtype(struct rule *r, const struct layer *layer)
{
    enum dtype dtype = layer->input->dtype;
    decline_if(r,
               r->device.type != DEVICE_CUDA && r->device.type != DEVICE_META &&
                   r->device.type != DEVICE_XLA && opmath_dtype(dtype) != dtype,
               "the dtype of the statistics on this device is not certain");
    bool mixed = (layer->weight && layer->weight->dtype != dtype) ||
                 (layer->bias && layer->bias->dtype != dtype);
    if (mixed && r->device.type == DEVICE_CUDA) {
        decline_if(r, !numel(layer->input) || target_of(r, 0),
                   "FakeTensor may not check the dtypes of weight and bias");
        refuse(r, "on cuda, weight and bias must be %s, as input is", dtype_name(dtype));
    }
    return opmath_dtype(dtype);
}

static void layer_norm(struct rule *r)
{
    struct layer layer = layer_args(r, 0);
    enum dtype statistic = parameter_dtype(r, layer.input, OPERANDS(layer.weight, layer.bias));
    output(r, sizes_of(layer.input), layer.input->dtype);
    if (off_cpu(r))
        statistic = device_statistic_dtype(r, &layer);
    note_mixed_dtypes(r);
    output_reduced(r, layer.rows, statistic);
    output_reduced(r, layer.rows, statistic);
    offer_rows(r, &layer, false);
}

/* Neither kernels nor references check these, and other sizes read out of bounds or broadcast. */
static void check_saved(struct rule *r, const struct layer *layer, struct operands statistics)
{
    const struct tensor *grad = tensor_arg(r, 0);
    check_gradient(r, grad, layer->input);
    const struct tensor *expected = scratch_reduced(r, layer->rows, grad->dtype);
    for (int i = 0; i < statistics.count; i++)
        decline_if(r, !same_size(statistics.at[i], expected), "%s does not have size %s",
                   name_of(r, statistics.at[i]), ints_text(r, sizes_of(expected)));
}

static void parameter_gradient(struct rule *r, const struct tensor *parameter, bool wanted,
                               enum dtype dtype)
{
    decline_if(r, wanted && !parameter && (!fake_checks(r) || !numel(tensor_arg(r, 1))),
               "output_mask asks for the gradient of an absent parameter");
    if (wanted && parameter)
        output(r, sizes_of(parameter), dtype == DTYPE_NONE ? parameter->dtype : dtype);
    else
        output_none(r);
}

/* The kernels' gradients are contiguous. FakeTensor's take their orders from the arguments. */
static void note_gradient_orders(struct rule *r)
{
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        layout_varies_if(r, !is_contiguous(r->call->tensors[i]));
}

static void layer_norm_backward(struct rule *r)
{
    struct layer layer = layer_args(r, 1);
    const struct tensor *input = layer.input, *mean = tensor_arg(r, 3), *rstd = tensor_arg(r, 4);
    const int64_t *mask = output_mask(r, 3);
    check_saved(r, &layer, OPERANDS(mean, rstd));
    enum dtype statistic =
        parameter_dtype(r, input, OPERANDS(layer.weight, layer.bias, mean, rstd));
    decline_if(r, !off_cpu(r) && !layer.weight && statistic != input->dtype,
               "the precision is mixed, but there is no weight");

    output_if(r, mask[0], sizes_of(input), input->dtype);
    parameter_gradient(r, layer.weight, mask[1], DTYPE_NONE);
    parameter_gradient(r, layer.bias, mask[2], DTYPE_NONE);
    layout_varies_if(r, !numel(input));
    note_gradient_orders(r);
    offer_rows(r, &layer, true);
}

/* The CPU has no fused kernel: it takes the same steps as the decomposition. */
static void rms_norm(struct rule *r)
{
    struct layer layer = layer_args(r, 0);
    const struct tensor *input = layer.input;
    decline_if(r, !is_floating(input->dtype) || (layer.weight && !is_floating(layer.weight->dtype)),
               "input or weight is not floating-point");
    enum dtype wide = opmath_dtype(input->dtype);
    struct tensor *out = output(r, sizes_of(input), input->dtype);
    struct tensor *rstd = output_reduced(r, layer.rows, wide);

    offer_rows(r, &layer, false);
    if (r->device.type == DEVICE_CUDA) {
        layout_varies_if(r, suggested_format(input) != FORMAT_CONTIGUOUS);
        return;
    }

    /* Adding eps and taking the root are two elementwise steps. */
    set_preserved(
        rstd, promoted(r, OPERANDS(promoted(r, OPERANDS(rstd, number_operand(r, VALUE_FLOAT))))));
    const struct tensor *result =
        combined(r, combined(r, converted(r, input, wide), rstd), layer.weight);
    if (suggested_format(input) != FORMAT_CONTIGUOUS || is_contiguous(result))
        set_preserved(out, result);
}

static void rms_norm_backward(struct rule *r)
{
    decline_if(r, !off_cpu(r) && !is_sharded(r), "there is no CPU kernel");
    struct layer layer = layer_args(r, 1);
    const struct tensor *input = layer.input, *rstd = tensor_arg(r, 3);
    const int64_t *mask = output_mask(r, 2);
    check_saved(r, &layer, OPERANDS(rstd));
    parameter_dtype(r, input, OPERANDS(layer.weight, rstd));

    output_if(r, mask[0], sizes_of(input), input->dtype);
    parameter_gradient(r, layer.weight, mask[1], input->dtype);
    note_gradient_orders(r);
    offer_rows(r, &layer, true);
}

static const struct layer_norm_row rows[] = {
    {.op = {"native_layer_norm", layer_norm, SHARDS | OUT, FLOATS}},
    {.op = {"native_layer_norm_backward", layer_norm_backward, SHARDS | OUT, FLOATS}},
    {{"_fused_rms_norm", rms_norm, SHARDS, FLOATS}, .is_rms = true},
    {{"_fused_rms_norm_backward", rms_norm_backward, SHARDS, FLOATS}, .is_rms = true},
};

FAMILY(layer_norm, rows);
