/* Pooling over sliding, adaptive and fractional windows, and unpooling. Mirrors
 * pooling_single_dim_strategy and pool_backward_strategy. */
#include "core/ops/image/image.h"
#include "core/ops/pointwise/elementwise.h"

#define averages(r) (ROW(image_row, r)->averages)

/* Some kernels take the first dimension for a batch, which may be empty, even where it is not. */
static void require_pooled_images(struct rule *r, const struct tensor *tensor)
{
    decline_if(r, tensor->ndim == rank_of(r) + 1 && tensor->size[0] == 0, "%s has no channels",
               name_of(r, tensor));
    require_images(r, tensor, rank_of(r));
}

static void offer_linear(struct rule *r, const struct tensor *out, const struct tensor *input)
{
    untrue_if(r, OFFER_PARTIALS(r, SUM_AVG, out, input), averages(r) && !is_inexact(input->dtype),
              "each part's average would be rounded on its own");
}

static void offer_pooled(struct rule *r, const struct tensor *input)
{
    const struct tensor *samples = named_arg(r, "random_samples")->tensor;
    bool is_batch = input->ndim == rank_of(r) + 2;
    untrue_if(r, offer_for_all(r, split(0)),
              samples && (!is_batch || samples->size[0] != input->size[0]),
              "the random samples would not be cut as the images are");
    if (averages(r))
        offer_linear(r, r->outputs[0], input);
    if (is_batch)
        offer_for_all(r, split(1));
    needs_channels(r, input);
}

/* Up to 2.15, some strategies take the first two dimensions for a batch and its channels. */
static void offer_as_batch(struct rule *r, const struct tensor *image)
{
    offer_images(r, image);
    if (up_to(r, TORCH_2_15) && image->ndim == rank_of(r) + 1)
        untrue_if(r, offer_for_all(r, split(1)), true,
                  "an image without a batch would be cut along its height");
}

static void output_pooled(struct rule *r, const struct tensor *input, struct ints size)
{
    output_in(r, size, input->dtype, kept_format(r, input));
    require_image_dtype(r, input);
    if (!averages(r))
        output_in(r, size, DTYPE_INT64, kept_format(r, input));
    offer_pooled(r, input);
}

static void check_gradient(struct rule *r, const struct tensor *grad, const struct tensor *input)
{
    require_image_dtype(r, input);
    require_dtype(r, grad, input->dtype);
    if (averages(r))
        return;
    const struct tensor *indices = r->call->tensors[r->call->positional_tensor_count - 1];
    require_dtype(r, indices, DTYPE_INT64);
    expect_size(r, indices, sizes_of(grad));
}

/* Sliding windows */

static struct window pooling_window(struct rule *r)
{
    static const int64_t ones[MAX_RANK] = {1, 1, 1};
    int rank = rank_of(r);
    struct window w = {.ceil_mode = named_arg(r, "ceil_mode")->integer};
    w.kernel = repeated_ints(r, "kernel_size", rank, 1);
    w.stride = named_arg(r, "stride")->ints.count ? repeated_ints(r, "stride", rank, 1) : w.kernel;
    w.padding = repeated_ints(r, "padding", rank, 0);
    w.dilation = averages(r) ? (struct ints){rank, ones} : repeated_ints(r, "dilation", rank, 1);
    for (int d = 0; d < rank; d++)
        kernel_require(r, w.padding.at[d] <= w.kernel.at[d] / 2,
                       "padding %s must be at most half of kernel_size %s", ints_text(r, w.padding),
                       ints_text(r, w.kernel));
    return w;
}

static struct ints sliding_size(struct rule *r, const struct tensor *input)
{
    int rank = rank_of(r);
    struct window window = pooling_window(r);
    require_images(r, input, rank);
    struct ints spatial = spatial_sizes(input, rank);
    if (averages(r)) {
        const struct value *divisor = named_arg(r, "divisor_override");
        kernel_require(r, divisor->kind == VALUE_NIL || divisor->integer, "divisor_override is 0");
        for (int d = 0; d < rank && rank == 3; d++)
            kernel_require(r, window.kernel.at[d] <= spatial.at[d],
                           "kernel_size %s is larger than self, of size %s",
                           ints_text(r, window.kernel), ints_text(r, sizes_of(input)));
    }
    return resized(r, input, window_positions(r, &window, spatial));
}

static bool is_kernel_of_3d_maximum(const struct rule *r)
{
    return !off_cpu(r) && rank_of(r) == 3 && !averages(r);
}

/* That kernel takes a 4-D tensor for a batch of 2-D images if its strides suggest so. */
static bool misleads_kernel(const struct rule *r, const struct tensor *tensor)
{
    return is_kernel_of_3d_maximum(r) && suggested_format(tensor) == FORMAT_CHANNELS_LAST;
}

/* It does know channels-last without a batch dimension, but only in a dense tensor. */
static bool is_unbatched_channels_last(struct rule *r, const struct tensor *tensor)
{
    if (!is_kernel_of_3d_maximum(r) || tensor->ndim != 4 || is_contiguous(tensor))
        return false;
    const int64_t *n = tensor->size, *s = tensor->stride;
    return is_contiguous(
        scratch_view(r, tensor, INTS(n[1], n[2], n[3], n[0]), INTS(s[1], s[2], s[3], s[0])));
}

/* The kernels for channels-last hold indices in integers as wide as the values that they compare.
 */
static void check_index_width(struct rule *r, const struct tensor *input)
{
    bool channels_last =
        suggested_format(input) != FORMAT_CONTIGUOUS || is_unbatched_channels_last(r, input);
    if (fake_checks(r) || averages(r) || !channels_last)
        return;
    int64_t most = INT64_MAX >> (64 - 8 * dtype_bytes(opmath_dtype(input->dtype)));
    bool fits = checked_product(r, spatial_sizes(input, rank_of(r))) <= most;
    decline_if(r, !fits && !numel(input), "self is empty, and its images are large");
    require(r, fits,
            "self is channels-last and %s, so an image may have at most %" PRId64 " elements",
            dtype_name(input->dtype), most);
}

static void follow_unbatched_order(struct rule *r, const struct tensor *model)
{
    if (!is_unbatched_channels_last(r, model))
        return;
    decline_if(r, target_of(r, 0), "the kernel gives its out= arguments other strides");
    fake_may_differ_if(r, true);
    for (int i = 0; i < r->output_count; i++)
        set_order(r->outputs[i], (const int[]){0, 3, 2, 1});
}

static void sliding(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    struct ints size = sliding_size(r, input);
    kernel_require(r, !misleads_kernel(r, input),
                   "self is channels-last, but has no batch dimension");
    decline_if(r, fake_checks(r) && target_of(r, 0) && !numel(input),
               "FakeTensor may fail on an empty batch");
    output_pooled(r, input, size);
    follow_unbatched_order(r, input);
    check_index_width(r, input);
}

static void sliding_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1);
    expect_size(r, grad, sliding_size(r, input));
    decline_if(r, misleads_kernel(r, input) || misleads_kernel(r, grad),
               "self or grad_output is channels-last, but has no batch dimension");
    check_gradient(r, grad, input);
    struct tensor *out = output_gradient(r, input);
    follow_unbatched_order(r, grad);
    offer_images(r, grad);
    offer_linear(r, out, grad);
}

/* Adaptive windows */

static void adaptive(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    decline_if(r, averages(r) && has_empty_images(input, rank_of(r)), "self has empty images");
    require_pooled_images(r, input);
    struct ints size = exact_ints(r, "output_size", rank_of(r), 0);
    decline_if(r, fake_checks(r) && target_of(r, 0) && !checked_product(r, size),
               "FakeTensor may fail on an empty output_size");
    output_pooled(r, input, resized(r, input, size));
}

static void adaptive_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1);
    require_pooled_images(r, grad);
    decline_if(r, input->ndim != grad->ndim, "self and grad_output differ in dimensions");
    expect_size(r, grad, resized(r, input, spatial_sizes(grad, rank_of(r))));
    decline_if(r, numel(input) == 0 && numel(grad) != 0, "self has empty images");
    check_gradient(r, grad, input);
    struct tensor *out = output_gradient(r, input);
    offer_as_batch(r, grad);
    if (!up_to(r, TORCH_2_15))
        offer_linear(r, out, grad);
}

/* Fractional windows */

static void check_samples(struct rule *r, const struct tensor *samples, const struct tensor *input)
{
    int rank = rank_of(r);
    int64_t batch = input->ndim == rank + 2 ? input->size[0] : 1;
    int64_t channels = input->size[input->ndim - rank - 1];
    bool fits = samples->ndim == 3 && samples->size[0] >= batch && samples->size[1] == channels &&
                samples->size[2] == rank;
    if (!fits)
        (numel(input) ? require_size : expect_size)(r, samples, INTS(batch, channels, rank));
    require_dtype(r, samples, input->dtype);
}

static void fractional(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    int rank = rank_of(r);
    struct ints kernel = exact_ints(r, "kernel_size", rank, 1);
    struct ints size = exact_ints(r, "output_size", rank, 0);
    require_pooled_images(r, input);
    for (int d = 0; d < rank; d++) {
        decline_if(r, size.at[d] == 0, "output_size is empty");
        /* The 3-D kernel wants one element to spare. */
        int64_t needed = size.at[d] + kernel.at[d] - (rank == 2);
        kernel_require(r, needed <= spatial_sizes(input, rank).at[d],
                       "kernel_size %s and output_size %s are too large for self, of size %s",
                       ints_text(r, kernel), ints_text(r, size), ints_text(r, sizes_of(input)));
    }
    check_samples(r, tensor_arg(r, 3), input);
    output_pooled(r, input, resized(r, input, size));
}

static void fractional_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1);
    int rank = rank_of(r);
    decline_if(r, ints_arg(r, 2).count != rank || ints_arg(r, 3).count != rank,
               "kernel_size and output_size must have %d values", rank);
    decline_if(r, has_empty_images(input, rank), "self has empty images");
    require_images(r, input, rank);
    expect_size(r, grad, resized(r, input, ints_arg(r, 3)));
    check_gradient(r, grad, input);
    output_gradient(r, input);
    offer_images(r, input);
}

/* Unpooling */

static void unpool(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0), *indices = tensor_arg(r, 1);
    int rank = rank_of(r);
    require_pooled_images(r, input);
    struct ints size = resized(r, input, exact_ints(r, "output_size", rank, 0));
    if (rank == 3) {
        exact_ints(r, "stride", rank, 1);
        exact_ints(r, "padding", rank, INT64_MIN);
    }
    require_size(r, indices, sizes_of(input));
    require_dtype(r, indices, DTYPE_INT64);
    decline_if(r, numel(input) && !checked_product(r, size), "output_size is empty");
    require_image_dtype(r, input);
    fake_may_differ_if(r, fits_both_formats(r, size) && !has_plain_strides(input));
    output_in(r, size, input->dtype, off_cpu(r) ? FORMAT_CONTIGUOUS : kept_format(r, input));
    offer_as_batch(r, input);
}

#define FLAGS (SMALL_INTS | OUT)
#define SUMMED (ONLY(INT64) | FLOATS)
#define SUMMED_3D (ONLY(INT64) | FULL_FLOATS)
#define POOLS (FLAGS | SHARDS)
#define BACKWARD(name, rule, dtypes)                     \
    {                                                    \
        name "_backward", rule##_backward, POOLS, dtypes \
    }

static const struct image_row rows[] = {
    {{"max_pool2d_with_indices", sliding, POOLS, REALS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"max_pool3d_with_indices", sliding, POOLS, REALS}, .rank = 3, .keeps = EVERY_KERNEL},
    {BACKWARD("max_pool2d_with_indices", sliding, FLOATS), .rank = 2, .keeps = EVERY_KERNEL},
    {BACKWARD("max_pool3d_with_indices", sliding, FLOATS), .rank = 3, .keeps = EVERY_KERNEL},
    {{"avg_pool2d", sliding, POOLS, SUMMED}, .rank = 2, .averages = true, .keeps = EVERY_KERNEL},
    {{"avg_pool3d", sliding, POOLS, SUMMED_3D}, .rank = 3, .averages = true},
    {BACKWARD("avg_pool2d", sliding, SUMMED), .rank = 2, .averages = true, .keeps = EVERY_KERNEL},
    {BACKWARD("avg_pool3d", sliding, SUMMED_3D), .rank = 3, .averages = true},

    {{"adaptive_max_pool2d", adaptive, POOLS, FLOATS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"adaptive_max_pool3d", adaptive, POOLS, FLOATS}, .rank = 3},
    {BACKWARD("adaptive_max_pool2d", adaptive, FLOATS), .rank = 2, .keeps = EVERY_KERNEL},
    {BACKWARD("adaptive_max_pool3d", adaptive, FLOATS), .rank = 3},
    {{"_adaptive_avg_pool2d", adaptive, POOLS, FLOATS},
     .rank = 2,
     .averages = true,
     .keeps = EVERY_KERNEL},
    {{"_adaptive_avg_pool3d", adaptive, POOLS, FLOATS}, .rank = 3, .averages = true},
    {BACKWARD("_adaptive_avg_pool2d", adaptive, FLOATS), .rank = 2, .averages = true,
     .keeps = EVERY_KERNEL},
    {{"_adaptive_avg_pool3d_backward", adaptive_backward, SMALL_INTS | SHARDS, FLOATS},
     .rank = 3,
     .averages = true},

    {{"fractional_max_pool2d", fractional, POOLS, FLOATS}, .rank = 2},
    {{"fractional_max_pool3d", fractional, POOLS, FLOATS}, .rank = 3},
    {{"fractional_max_pool2d_backward", fractional_backward, POOLS, FLOATS}, .rank = 2},
    {{"fractional_max_pool3d_backward", fractional_backward, POOLS, FLOATS}, .rank = 3},

    {{"max_unpool2d", unpool, POOLS, FLOATS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"max_unpool3d", unpool, POOLS, FLOATS}, .rank = 3},
};

FAMILY(pooling, rows);
