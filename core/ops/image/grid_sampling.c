/* Sampling images at the points of a grid, and making such a grid. Mirrors
 * grid_sampler_strategy. */
#include "core/ops/image/image.h"

enum { BICUBIC = 2, MODE_COUNT = 3 };

/* Returns the result's size. */
static struct ints check_sampling(struct rule *r, const struct tensor *input,
                                  const struct tensor *grid)
{
    int rank = rank_of(r);
    kernel_require(r, input->ndim == rank + 2 && grid->ndim == rank + 2,
                   "input and grid must have %d dimensions, but have sizes %s and %s", rank + 2,
                   ints_text(r, sizes_of(input)), ints_text(r, sizes_of(grid)));
    kernel_require(r, grid->size[0] == input->size[0] && grid->size[rank + 1] == rank,
                   "grid must have input's batch of %" PRId64
                   " first and %d coordinates last, but has size %s",
                   input->size[0], rank, ints_text(r, sizes_of(grid)));
    kernel_require(r, checked_product(r, spatial_sizes(input, rank)) > 0,
                   "input has empty images: its size is %s", ints_text(r, sizes_of(input)));

    uint64_t interpolation = named_arg(r, "interpolation_mode")->integer;
    uint64_t padding = named_arg(r, "padding_mode")->integer;
    decline_if(r, interpolation >= MODE_COUNT || padding >= MODE_COUNT,
               "interpolation_mode or padding_mode is unknown");
    if (rank == 3 && interpolation == BICUBIC) {
        kernel_require(r, !up_to(r, TORCH_2_14),
                       "interpolation_mode is bicubic, which is only for 2-D images");
        decline_if(r, r->device.type > DEVICE_CUDA,
                   "only some devices sample 3-D images bicubically");
    }
    require_image_dtype(r, input);
    require_dtype(r, grid, input->dtype);
    return resized(r, input, (struct ints){rank, grid->size + 1});
}

static void sample(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0), *grid = tensor_arg(r, 1);
    struct ints size = check_sampling(r, input, grid);
    layout_varies_if(r, rank_of(r) == 2 && size.at[2] * size.at[3] == 1);

    struct tensor *out = output_in(r, size, input->dtype, FORMAT_CONTIGUOUS);
    offer_for_all(r, split(0));
    OFFER_PARTIALS(r, SUM_AVG, out, input);
}

static void sample_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1),
                        *grid = tensor_arg(r, 2);
    expect_size(r, grad, check_sampling(r, input, grid));
    require_dtype(r, grad, input->dtype);
    if (exact_ints(r, "output_mask", 2, 0).at[0])
        output_gradient(r, input);
    else
        output_none(r);
    output_gradient(r, grid);
    offer_for_all(r, split(0));
}

static bool pass_local_batch(struct rule *r, const int64_t *const *local_sizes,
                             struct local_call *local)
{
    struct ints size = ints_arg(r, 1);
    local->args.at[1].ints =
        joined_sizes(r, INTS(local_sizes[0][0]), (struct ints){size.count - 1, size.at + 1});
    return true;
}

static void affine_grid(struct rule *r)
{
    const struct tensor *theta = tensor_arg(r, 0);
    struct ints size = ints_arg(r, 1);
    int rank = size.count - 2;
    kernel_require(r, rank == 2 || rank == 3, "size must have 4 or 5 values, but is %s",
                   ints_text(r, size));
    struct shape grid = {0};
    for (int d = 0; d < size.count; d++) {
        /* A spatial size of 1 takes another path, which the half types and other devices lack. */
        bool plain = !fake_checks(r) && dtype_in(theta->dtype, FULL_FLOATS);
        decline_if(r, size.at[d] < (d < 2 || plain ? 1 : 2), "size is %s", ints_text(r, size));
        if (d != 1)
            shape_add(r, &grid, size.at[d]);
    }
    shape_add(r, &grid, rank);
    expect_size(r, theta, INTS(size.at[0], rank, rank + 1));
    decline_if(r, !is_floating(theta->dtype), "theta is %s", dtype_name(theta->dtype));
    output(r, shape_sizes(&grid), theta->dtype);
    offer_for_all(r, split(0));
    offer_partials(r, SUM_AVG, NULL, 0);
    r->sharding.rewrite = pass_local_batch;
}

#define FLAGS (SMALL_INTS | SHARDS | OUT)

static const struct image_row rows[] = {
    {{"grid_sampler_2d", sample, FLAGS, FLOATS}, .rank = 2},
    {{"grid_sampler_3d", sample, FLAGS, FLOATS}, .rank = 3},
    {{"grid_sampler_2d_backward", sample_backward, SMALL_INTS | SHARDS, FLOATS}, .rank = 2},
    {{"grid_sampler_3d_backward", sample_backward, SMALL_INTS | SHARDS, FLOATS}, .rank = 3},
    {.op = {"affine_grid_generator", affine_grid, .flags = FLAGS}},
};

FAMILY(grid_sampling, rows);
