/* Batch normalization, in all the forms that differ in how they treat the running statistics.
 * Mirrors batch_norm_strategy and batch_norm_backward_strategy. */
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

struct batch_norm_row {
    struct op_row op;
    bool trains;          /* the op has no "training" argument, and always trains */
    bool reserves;        /* it also returns cuDNN's workspace */
    bool returns_running; /* and the new running statistics */
};

struct batch {
    const struct tensor *input, *weight, *bias, *running_mean, *running_var;
    bool training;
};

/* The kernels do not check these sizes, and read out of bounds. */
static void check_channels(struct rule *r, const struct tensor *input, struct operands vectors)
{
    decline_if(r, input->ndim < 2, "input has fewer than 2 dimensions");
    decline_if(r, !numel(input), "input is empty");
    for (int i = 0; i < vectors.count; i++)
        decline_if(r, vectors.at[i] && !ints_equal(sizes_of(vectors.at[i]), INTS(input->size[1])),
                   "%s does not have an element for each channel", name_of(r, vectors.at[i]));
}

/* The format that the tensor is contiguous in, or FORMAT_PRESERVE if there is none. */
static enum memory_format exact_format(const struct tensor *tensor)
{
    if (is_contiguous(tensor))
        return FORMAT_CONTIGUOUS;
    enum memory_format format = tensor->ndim == 4 ? FORMAT_CHANNELS_LAST : FORMAT_CHANNELS_LAST_3D;
    return is_contiguous_in(tensor, format) ? format : FORMAT_PRESERVE;
}

/* The kernels have a fast path for contiguous arguments, which reads the format differently. */
static enum memory_format kernel_format(const struct tensor *input, bool others_contiguous)
{
    enum memory_format exact = exact_format(input);
    return others_contiguous && exact != FORMAT_PRESERVE ? exact : suggested_format(input);
}

/* The input and the first output are split by channel; everything else is a vector of channels. */
static int offer_channels(struct rule *r, struct operands full)
{
    int candidate = offer_for_all(r, split(0));
    for (int i = 0; i < full.count; i++)
        place(r, candidate, full.at[i], split(1));
    kernel_needs_elements(r, full.at[1], DIM(1));
    return candidate;
}

static void check_running(struct rule *r, const struct batch *batch)
{
    bool both = batch->running_mean && batch->running_var;
    decline_if(r, !both && (!batch->training || batch->running_mean || batch->running_var),
               "running_mean or running_var is missing");
    if (!both || !batch->training)
        return;
    decline_if(r, overlaps_itself(batch->running_mean) || overlaps_itself(batch->running_var),
               "elements of the running statistics share memory");
    decline_if(r, fake_checks(r) && numel(batch->input) == batch->input->size[1],
               "input has one value for each channel");
}

static const struct tensor *output_reserve(struct rule *r, const struct batch *batch)
{
    decline_if(r, fake_checks(r) && !(batch->weight && batch->bias && batch->running_mean),
               "FakeTensor cannot run this op with a parameter left out");
    decline_if(r, r->device.type == DEVICE_CUDA, "cuDNN decides the size of the reserve");
    return output(r, INTS(0), DTYPE_UINT8);
}

static void batch_norm(struct rule *r)
{
    const struct batch_norm_row *row = ROW(batch_norm_row, r);
    struct batch batch = {tensor_arg(r, 0),
                          optional_tensor_arg(r, 1),
                          optional_tensor_arg(r, 2),
                          named_arg(r, "running_mean")->tensor,
                          named_arg(r, "running_var")->tensor,
                          row->trains || named_arg(r, "training")->integer};
    const struct tensor *input = batch.input;
    struct operands vectors =
        OPERANDS(batch.weight, batch.bias, batch.running_mean, batch.running_var);
    check_channels(r, input, vectors);
    check_running(r, &batch);
    enum dtype statistic = parameter_dtype(r, input, vectors);
    bool on_cpu = !off_cpu(r);
    note_mixed_dtypes(r);
    layout_varies_if(r, !has_usual_format(input));
    statistic = on_cpu ? statistic : opmath_dtype(input->dtype);

    /* The functional forms pass the kernel copies of the running statistics. */
    bool contiguous = true;
    for (int i = 0; i < (row->returns_running ? 2 : vectors.count); i++)
        contiguous = contiguous && (!vectors.at[i] || is_contiguous(vectors.at[i]));
    struct tensor *out = output(r, sizes_of(input), input->dtype);
    set_format(out, kernel_format(input, contiguous));
    decline_if(r, is_sharded(r) && target_of(r, 0) && !batch.training,
               "FakeTensor sizes the saved statistics otherwise in the out= form");
    int64_t saved = batch.training || !on_cpu ? input->size[1] : 0;
    output(r, INTS(saved), statistic);
    output(r, INTS(saved), statistic);
    const struct tensor *reserve = row->reserves ? output_reserve(r, &batch) : NULL;
    if (row->returns_running) {
        decline_if(r, fake_checks(r) && !batch.training, "the op does not train");
        for (int i = 3; i <= 4; i++)
            layout_varies_if(
                r, dtype_in(output_like(r, tensor_arg(r, i), tensor_arg(r, i)->dtype)->dtype,
                            HALF_FLOATS));
    }
    decline_unlike_targets(r);
    place(r, offer_channels(r, OPERANDS(out, input)), reserve, replicate());
    for (int i = 2; i < vectors.count && batch.training && !row->returns_running; i++)
        untrue_unless(r, vectors.at[i], STAYS, 0,
                      "a redistributed copy of the running statistics would be updated");
}

/* What autograd records on cuda. FakeTensor gives it an empty workspace. */
static void cudnn_batch_norm(struct rule *r)
{
    decline_if(r, !off_cpu(r), "there is no CPU kernel");
    const struct tensor *weight = tensor_arg(r, 1);
    batch_norm(r);
    for (int i = 1; i <= 2 && !bool_arg(r, 5); i++) {
        r->outputs[i]->size[0] = 0;
        r->outputs[i]->dtype = weight->dtype;
    }
    output(r, INTS(0), DTYPE_UINT8);
}

/* Every backward op has the weight and the four statistics at the same positions. */
static void gradients(struct rule *r, const struct tensor *grad, const struct tensor *input,
                      bool training, const int64_t *mask)
{
    struct batch batch = {input,
                          optional_tensor_arg(r, 2),
                          NULL,
                          optional_tensor_arg(r, 3),
                          optional_tensor_arg(r, 4),
                          training};
    const struct tensor *save_mean = optional_tensor_arg(r, 5),
                        *save_var = optional_tensor_arg(r, 6);
    const struct tensor *mean = training ? save_mean : batch.running_mean;
    const struct tensor *spread = training ? save_var : batch.running_var;
    decline_if(r, !mean || !spread, "the mean or the variance is missing");
    check_channels(r, input, OPERANDS(batch.weight, mean, spread));
    check_gradient(r, grad, input);
    enum dtype parameters = parameter_dtype(
        r, input,
        OPERANDS(batch.weight, batch.running_mean, batch.running_var, save_mean, save_var));

    r->sharding.is_approximate = true;
    note_mixed_dtypes(r);
    layout_varies_if(r, !has_usual_format(input));
    fake_may_differ_if(r, !ints_equal(strides_of(grad), strides_of(input)));
    /* FakeTensor computes the input's gradient even where it is not asked for. */
    layout_varies_if(r, !mask[0] && !is_sharded(r));
    struct tensor *out = output_if(r, mask[0], sizes_of(input), input->dtype);
    if (off_cpu(r))
        parameters = batch.weight ? batch.weight->dtype : input->dtype;
    if (out) {
        bool alike = exact_format(grad) != FORMAT_PRESERVE &&
                     suggested_format(grad) == suggested_format(input);
        set_format(out, kernel_format(input, alike));
    }
    output_if(r, mask[1], INTS(input->size[1]), parameters);
    output_if(r, mask[2], INTS(input->size[1]), parameters);
    offer_channels(r, OPERANDS(out, grad, input));
}

static void batch_norm_backward(struct rule *r)
{
    gradients(r, tensor_arg(r, 0), tensor_arg(r, 1), bool_arg(r, 7), output_mask(r, 3));
}

static void cudnn_batch_norm_backward(struct rule *r)
{
    decline_if(r, !off_cpu(r), "there is no CPU kernel");
    layout_varies_if(r, !ints_equal(strides_of(tensor_arg(r, 0)), strides_of(tensor_arg(r, 1))));
    gradients(r, tensor_arg(r, 1), tensor_arg(r, 0), true, INTS(true, true, true).at);
}

static const struct batch_norm_row rows[] = {
    {.op = {"native_batch_norm", batch_norm, SHARDS | OUT, FLOATS}},
    {.op = {"_native_batch_norm_legit", batch_norm, SHARDS | OUT, FLOATS}},
    {.op = {"_native_batch_norm_legit.no_stats", batch_norm, SHARDS | OUT, FLOATS}},
    {.op = {"_native_batch_norm_legit_no_training", batch_norm, SHARDS | OUT, FLOATS}},
    {{"_native_batch_norm_legit_functional", batch_norm, SHARDS, FLOATS}, .returns_running = true},
    {{"_batch_norm_with_update", batch_norm, SHARDS | OUT, FLOATS},
     .trains = true,
     .reserves = true},
    {{"_batch_norm_with_update_functional", batch_norm, SHARDS, FLOATS},
     .trains = true,
     .reserves = true,
     .returns_running = true},
    {{"_batch_norm_no_update", batch_norm, SHARDS, FLOATS}, .reserves = true},
    {.op = {"native_batch_norm_backward", batch_norm_backward, SHARDS | OUT, FLOATS}},
    {.op = {"batch_norm_backward", batch_norm_backward, SHARDS | DECOMPOSED, FLOATS}},
    {.op = {"cudnn_batch_norm", cudnn_batch_norm, 0, FLOATS}},
    {.op = {"cudnn_batch_norm_backward", cudnn_batch_norm_backward, 0, FLOATS}},
};

FAMILY(batch_norm, rows);
