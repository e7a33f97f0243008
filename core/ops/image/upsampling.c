/* Resizing a batch of images by interpolation. Mirrors interp_upsample_1out_1in_strategy. */
#include "core/ops/image/image.h"

#include <math.h>

static struct ints upsampled_size(struct rule *r, const struct tensor *input)
{
    int rank = rank_of(r);
    kernel_require(r, input->ndim == rank + 2, "the input must have %d dimensions, but has size %s",
                   rank + 2, ints_text(r, sizes_of(input)));
    for (int d = 2; d < input->ndim; d++)
        kernel_require(r, input->size[d] > 0, "the input has empty images: its size is %s",
                       ints_text(r, sizes_of(input)));
    return resized(r, input, exact_ints(r, "output_size", rank, 1));
}

static void offer_linear_per_image(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    offer_images(r, input);
    untrue_if(r, offer_partials(r, SUM_AVG, NULL, 0),
              input->dtype == DTYPE_UINT8 && !ROW(image_row, r)->copies,
              "each part would be rounded on its own");
}

/* Some kernels copy an input that keeps its size, whatever the dtype. */
static void check_dtype(struct rule *r, const struct tensor *input, struct ints result_size)
{
    decline_if(r,
               !fake_checks(r) && !dtype_in(input->dtype, r->row->dtypes) &&
                   ints_equal(sizes_of(input), result_size),
               "%s is %s, and keeps its size", name_of(r, input), dtype_name(input->dtype));
    require_image_dtype(r, input);
}

/* The CPU's kernels for bytes tell the format of a single image without its batch stride. */
static void decline_single_byte_image(struct rule *r, const struct tensor *input)
{
    decline_if(r,
               input->dtype == DTYPE_UINT8 && input->ndim == 4 && input->size[0] == 1 &&
                   suggested_format(input) == FORMAT_CONTIGUOUS && !has_plain_strides(input),
               "the format of a single image of bytes is not certain");
}

static void output_upsampled(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    struct ints size = upsampled_size(r, input);
    decline_if(r, input->size[1] == 0, "self has no channels");
    check_dtype(r, input, size);
    if (!up_to(r, TORCH_2_15))
        decline_single_byte_image(r, input);
    decline_if(r, fake_checks(r) && !is_sharded(r) && (!numel(input) || !is_floating(input->dtype)),
               "self is empty, or is not floating-point");
    fake_may_differ_if(r, off_cpu(r) ? !has_plain_strides(input) : !has_usual_format(input));
    fake_may_differ_if(r,
                       suggested_format(input) != FORMAT_CONTIGUOUS && fits_both_formats(r, size));
    output_in(r, size, input->dtype, kept_format(r, input));
}

static void upsample(struct rule *r)
{
    output_upsampled(r);
    if (is_sharded(r) && ROW(image_row, r)->copies && !numel(tensor_arg(r, 0)) && !target_of(r, 0))
        depart(r, DTENSOR_REFUSES, "its meta kernel fails on an empty batch");
    offer_linear_per_image(r);
}

static void average_areas(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    output_upsampled(r);
    for (int d = 2; d < 4; d++) {
        double scale = number_arg(r, d); /* scales_h and scales_w */
        require(r,
                scale <= 0 ||
                    floor((double)input->size[d] * scale) == (double)r->outputs[0]->size[d],
                "output_size is not the size of self times the scales");
    }
    if (input->dtype == DTYPE_UINT8) /* rounding is not linear */
        offer_images(r, input);
    else
        offer_linear_per_image(r);
}

static void backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0);
    struct ints input_size = exact_ints(r, "input_size", rank_of(r) + 2, 0);
    require_size(r, grad, upsampled_size(r, scratch(r, input_size, grad->dtype)));
    check_dtype(r, grad, input_size);
    output_in(r, input_size, grad->dtype, kept_format(r, grad));
    offer_linear_per_image(r);
    localize_size_arg(r, 2);
}

static void lanczos_backward(struct rule *r)
{
    backward(r);
    layout_varies_if(r, suggested_format(tensor_arg(r, 0)) != FORMAT_CONTIGUOUS);
}

#define FLAGS (SMALL_INTS | SHARDS | OUT)
#define FULL_PIXELS (FULL_FLOATS | ONLY(UINT8))
#define PIXELS (FLOATS | ONLY(UINT8))
#define BACKWARD(name, dtypes)                    \
    {                                             \
        name "_backward", backward, FLAGS, dtypes \
    }

static const struct image_row rows[] = {
    {{"upsample_nearest1d", upsample, FLAGS, PIXELS}, .copies = true, .rank = 1},
    {{"upsample_nearest2d", upsample, FLAGS, PIXELS},
     .copies = true,
     .rank = 2,
     .keeps = EVERY_KERNEL},
    {{"upsample_nearest3d", upsample, FLAGS, PIXELS},
     .copies = true,
     .rank = 3,
     .keeps = EVERY_KERNEL},
    {{"_upsample_nearest_exact1d", upsample, FLAGS, PIXELS}, .copies = true, .rank = 1},
    {{"_upsample_nearest_exact2d", upsample, FLAGS, PIXELS},
     .copies = true,
     .rank = 2,
     .keeps = EVERY_KERNEL},
    {{"_upsample_nearest_exact3d", upsample, FLAGS, PIXELS},
     .copies = true,
     .rank = 3,
     .keeps = EVERY_KERNEL},
    {{"upsample_linear1d", upsample, FLAGS, FLOATS}, .rank = 1},
    {{"upsample_bilinear2d", upsample, FLAGS, PIXELS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"upsample_trilinear3d", upsample, FLAGS, FLOATS}, .rank = 3, .keeps = EVERY_KERNEL},
    {{"upsample_bicubic2d", upsample, FLAGS, PIXELS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"_upsample_bilinear2d_aa", upsample, FLAGS, FULL_PIXELS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"_upsample_bicubic2d_aa", upsample, FLAGS, FULL_PIXELS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"_upsample_lanczos2d_aa", upsample, FLAGS, FULL_PIXELS}, .rank = 2, .keeps = EVERY_KERNEL},
    {{"_upsample_inter_area2d", average_areas, FLAGS, FULL_PIXELS},
     .rank = 2,
     .keeps = EVERY_KERNEL},

    {BACKWARD("upsample_nearest1d", FLOATS), .rank = 1},
    {BACKWARD("upsample_nearest2d", FLOATS), .rank = 2, .keeps = EVERY_KERNEL},
    {BACKWARD("upsample_nearest3d", FLOATS), .rank = 3},
    {BACKWARD("_upsample_nearest_exact1d", FLOATS), .rank = 1},
    {BACKWARD("_upsample_nearest_exact2d", FLOATS), .rank = 2, .keeps = EVERY_KERNEL},
    {BACKWARD("_upsample_nearest_exact3d", FLOATS), .rank = 3},
    {BACKWARD("upsample_linear1d", FLOATS), .rank = 1},
    {BACKWARD("upsample_bilinear2d", FLOATS), .rank = 2, .keeps = EVERY_KERNEL},
    {BACKWARD("upsample_trilinear3d", FLOATS), .rank = 3, .keeps = EVERY_KERNEL},
    {BACKWARD("upsample_bicubic2d", FLOATS), .rank = 2},
    {BACKWARD("_upsample_bilinear2d_aa", FULL_FLOATS), .rank = 2, .keeps = EVERY_KERNEL},
    {BACKWARD("_upsample_bicubic2d_aa", FULL_FLOATS), .rank = 2},
    {{"_upsample_lanczos2d_aa_backward", lanczos_backward, FLAGS, FULL_FLOATS}, .rank = 2},
};

FAMILY(upsampling, rows);
