/* Moving pixels between an image's channels and its space: patches and shuffles. */
#include "core/ops/image/image.h"

static struct window patch_window(struct rule *r)
{
    struct window window = {0};
    window.kernel = exact_ints(r, "kernel_size", 2, 1);
    window.dilation = exact_ints(r, "dilation", 2, 1);
    window.padding = exact_ints(r, "padding", 2, 0);
    window.stride = exact_ints(r, "stride", 2, 1);
    return window;
}

/* The input's sizes, with `last` in place of its last `count`. */
static struct ints with_last(struct rule *r, const struct tensor *input, int count,
                             struct ints last)
{
    return joined_sizes(r, (struct ints){input->ndim - count, input->size}, last);
}

static void image_to_columns(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    struct window window = patch_window(r);
    require_images(r, input, 2);
    struct ints places = window_positions(r, &window, spatial_sizes(input, 2));
    require_image_dtype(r, input);
    int64_t channels = input->size[input->ndim - 3], height = window.kernel.at[0],
            width = window.kernel.at[1];
    struct ints size = with_last(
        r, input, 3, INTS(checked_mul(r, channels, height * width), checked_product(r, places)));
    output_in(r, size, input->dtype, FORMAT_CONTIGUOUS);
    offer_splits(r, input->ndim == 4 ? DIM(0) : 0);
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
}

static void columns_to_image(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    struct window window = patch_window(r);
    struct ints image = exact_ints(r, "output_size", 2, INT64_MIN);
    decline_if(r, image.at[0] <= 0 || image.at[1] <= 0, "output_size is %s", ints_text(r, image));
    layout_varies_if(r, image.at[0] == 1 && image.at[1] == 1);
    require_images(r, input, 1);
    int64_t rows = input->size[input->ndim - 2], patch = checked_product(r, window.kernel);
    kernel_require(r, rows % patch == 0,
                   "self has %" PRId64 " rows, which is no multiple of kernel_size %s", rows,
                   ints_text(r, window.kernel));
    int64_t columns = checked_product(r, window_positions(r, &window, image));
    require_size(r, input, resized(r, input, INTS(columns)));
    require_image_dtype(r, input);
    output_in(r, with_last(r, input, 2, INTS(rows / patch, image.at[0], image.at[1])), input->dtype,
              FORMAT_CONTIGUOUS);
    offer_splits(r, input->ndim == 3 ? DIM(0) : 0);
    offer_partials(r, SUM_AVG, NULL, 0);
}

/* Returns the op's factor, or its number of groups. */
static int64_t check_shuffle(struct rule *r, const struct tensor *input)
{
    kernel_require(r, input->ndim >= 3, "self must have at least 3 dimensions, but has size %s",
                   ints_text(r, sizes_of(input)));
    kernel_require(r, int_arg(r, 1) > 0, "%s must be positive, but is %" PRId64,
                   parameter_at(r, 1)->name, int_arg(r, 1));
    return int_arg(r, 1);
}

static int64_t divided(struct rule *r, const struct tensor *input, int dim, int64_t divisor)
{
    kernel_require(r, input->size[dim] % divisor == 0,
                   "dimension %d of self, of size %s, must be a multiple of %" PRId64, dim,
                   ints_text(r, sizes_of(input)), divisor);
    return input->size[dim] / divisor;
}

static enum memory_format pixel_format(struct rule *r, const struct tensor *input)
{
    enum memory_format format = suggested_format(input);
    require(r, fake_checks(r) || format != FORMAT_CHANNELS_LAST_3D, "self is channels-last in 3-D");
    return format;
}

static void offer_shuffled(struct rule *r, dim_set dims, dim_set scaled)
{
    static const char fault[] = "uneven shards of the result would not be those of self";
    offer_splits(r, dims);
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
    untrue_unless(r, tensor_arg(r, 0), EVEN, scaled, fault);
    untrue_unless(r, r->outputs[0], EVEN, scaled, fault);
    kernel_needs_elements(r, tensor_arg(r, 0), dims);
    r->sharding.is_approximate = true;
    layout_varies_if(r, suggested_format(tensor_arg(r, 0)) != FORMAT_CONTIGUOUS);
}

static void pixel_shuffle(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    int64_t factor = check_shuffle(r, input);
    struct ints plane = spatial_sizes(input, 2);
    struct ints last = INTS(divided(r, input, input->ndim - 3, factor * factor),
                            plane.at[0] * factor, plane.at[1] * factor);
    output_in(r, with_last(r, input, 3, last), input->dtype,
              r->device.type == DEVICE_CPU ? pixel_format(r, input) : FORMAT_CONTIGUOUS);
    offer_shuffled(r, all_dims(input->ndim), ~all_dims(input->ndim - 3));
}

static void pixel_unshuffle(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    int64_t factor = check_shuffle(r, input);
    int channels = input->ndim - 3;
    struct ints last =
        INTS(checked_mul(r, input->size[channels], factor * factor),
             divided(r, input, channels + 1, factor), divided(r, input, channels + 2, factor));
    /* The CPU kernel returns a copy of an empty input, whatever the factor. */
    bool copies = numel(input) == 0;
    decline_if(r, copies && fake_checks(r), "self is empty");
    output_in(r, copies ? sizes_of(input) : with_last(r, input, 3, last), input->dtype,
              pixel_format(r, input));
    offer_shuffled(r, all_dims(input->ndim), ~all_dims(channels));
}

/* Whether one mesh dimension, and no other, gives each of its ranks one group of channels. */
static bool has_group_per_rank(const struct rule *r, const struct tensor *input, int64_t groups)
{
    int cuts = 0, fitting = 0;
    for (int m = 0; is_sharded(r) && m < mesh_of(r, input)->ndim; m++) {
        struct placement placement = input->spec.placements[m];
        cuts += is_shard(placement) && placement.dim == 1;
        fitting += placement.kind == PLACE_SHARD && placement.dim == 1 &&
                   mesh_of(r, input)->shape[m] == groups;
    }
    return cuts == 1 && fitting == 1;
}

static void channel_shuffle(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    int64_t groups = check_shuffle(r, input), per_group = divided(r, input, 1, groups);
    decline_if(r,
               numel(input) == 0 || (off_cpu(r) && !is_sharded(r) &&
                                     (groups == 1 || per_group == 1 || overlaps_itself(input))),
               "the result may be a view of self");
    decline_if(
        r, groups > 1 && has_dim(sharded_dims(r, input), 1) && !is_sharded_along(r, input, DIM(1)),
        "the channels are sharded over a single rank");
    /* A rank's own shuffle then moves nothing, so DTensor's strided shard is true. */
    decline_if(r, groups > 1 && per_group == groups && has_group_per_rank(r, input, groups),
               "DTensor keeps the channels sharded");
    output_in(r, sizes_of(input), input->dtype,
              off_cpu(r) ? FORMAT_CONTIGUOUS : suggested_format(input));
    offer_shuffled(r, all_dims(input->ndim) & ~(groups == 1 ? 0 : DIM(1)), 0);
}

#define FLAGS (SMALL_INTS | SHARDS | OUT)

static const struct op_row rows[] = {
    {"im2col", image_to_columns, FLAGS, FLOATS | COMPLEXES | BOOLS},
    {"col2im", columns_to_image, FLAGS, FLOATS | COMPLEXES | BOOLS},
    {"pixel_shuffle", pixel_shuffle, .flags = FLAGS | DECOMPOSED},
    {"pixel_unshuffle", pixel_unshuffle, .flags = FLAGS | DECOMPOSED},
    {"channel_shuffle", channel_shuffle, .flags = FLAGS | DECOMPOSED},
};

FAMILY(patches, rows);
