/* Convolutions in one to three dimensions, plain and transposed. Mirrors
 * convolution_single_dim_strategy. */
#include "core/ops/image/convolution_backend.h"

static void check_channels(struct rule *r, const struct convolution *c)
{
    const int64_t *weight = c->weight->size;
    kernel_require(r, c->groups > 0, "groups must be positive, but is %" PRId64, c->groups);
    kernel_require(r, weight[0] >= c->groups && weight[0] % c->groups == 0,
                   "weight has size %s, whose first does not divide into %" PRId64 " groups",
                   ints_text(r, sizes_of(c->weight)), c->groups);
    int64_t channels = c->transposed ? weight[0] : weight[1] * c->groups;
    kernel_require(r, c->input->size[1] == channels,
                   "input must have %" PRId64 " channels for this weight, but has size %s",
                   channels, ints_text(r, sizes_of(c->input)));
}

static struct ints transposed_sizes(struct rule *r, const struct convolution *c, struct ints given)
{
    const struct window *window = &c->window;
    int64_t *size = scope_alloc(r->scope, given.count, sizeof *size);
    for (int d = 0; d < given.count; d++) {
        int64_t extra = c->output_padding.at[d], stride = window->stride.at[d];
        size[d] =
            (given.at[d] - 1) * stride + window_span(window, d) + extra - 2 * window->padding.at[d];
        decline_if(r, size[d] <= 0, "padding leaves nothing of the result");
        bool valid = extra < stride || extra < window->dilation.at[d];
        decline_if(r, !valid && numel(c->input) == 0, "output_padding is too large");
        kernel_require(r, valid, "output_padding must be less than stride or dilation, but is %s",
                       ints_text(r, c->output_padding));
    }
    return (struct ints){given.count, size};
}

static struct ints result_size(struct rule *r, const struct convolution *c)
{
    struct ints given = spatial_sizes(c->input, c->input->ndim - 2);
    struct ints spatial =
        c->transposed ? transposed_sizes(r, c, given) : window_positions(r, &c->window, given);
    struct tensor *result = scratch(r, resized(r, c->input, spatial), DTYPE_BOOL);
    result->size[1] = c->transposed ? c->weight->size[1] * c->groups : c->weight->size[0];
    return sizes_of(result);
}

static struct convolution checked_convolution(struct rule *r, const struct tensor *input,
                                              const struct tensor *weight,
                                              const struct tensor *grad)
{
    int rank = weight->ndim - 2;
    kernel_require(r, rank > 0, "weight must have at least 3 dimensions, but has size %s",
                   ints_text(r, sizes_of(weight)));
    kernel_require(r, input->ndim == weight->ndim,
                   "input must have %d dimensions, as weight has, but has size %s", weight->ndim,
                   ints_text(r, sizes_of(input)));
    decline_if(r, rank > MAX_RANK, "weight has over %d spatial dimensions", MAX_RANK);
    struct convolution c = {.input = input, .weight = weight, .grad_output = grad};
    c.window.kernel = spatial_sizes(weight, rank);
    c.window.stride = repeated_ints(r, "stride", rank, 1);
    c.window.padding = repeated_ints(r, "padding", rank, 0);
    c.window.dilation = repeated_ints(r, "dilation", rank, 0);
    decline_if(r, !checked_product(r, c.window.dilation),
               "only some backends take a dilation of 0");
    c.output_padding = repeated_ints(r, "output_padding", rank, 0);
    c.transposed = named_arg(r, "transposed")->integer;
    c.groups = named_arg(r, "groups")->integer;

    check_channels(r, &c);
    decline_if(r, numel(weight) == 0, "weight is empty");
    decline_if(r, input->size[0] == 0 && checked_product(r, spatial_sizes(input, rank)) == 0,
               "input is empty in several dimensions");
    require_images(r, input, rank);
    decline_if(r, grad && weight->dtype != input->dtype, "weight is %s, but input is %s",
               dtype_name(weight->dtype), dtype_name(input->dtype));
    require_dtype(r, weight, input->dtype);
    decline_if(r, !dtype_in(input->dtype, r->row->dtypes), "only some backends take %s",
               dtype_name(input->dtype));
    c.output_size = result_size(r, &c);
    return c;
}

/* A width may be sharded along one mesh dimension, in whole windows. */
static bool shards_whole_windows(struct rule *r, const struct mesh *mesh,
                                 const struct placement *const *placements)
{
    const struct tensor *input = named_arg(r, "input")->tensor;
    struct ints stride = named_arg(r, "stride")->ints;
    int last = input->ndim - 1, cuts = 0;
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement p = placements[input->slot][m];
        if (p.kind == PLACE_SHARD && p.dim == last &&
            (cuts++ || input->size[last] % (stride.at[stride.count - 1] * mesh->shape[m])))
            return false;
    }
    return true;
}

static bool windows_tile_width(const struct convolution *c)
{
    const struct window *w = &c->window;
    int last = w->kernel.count - 1;
    return !c->transposed && w->padding.at[last] == 0 && w->dilation.at[last] == 1 &&
           w->stride.at[last] == w->kernel.at[last];
}

/* Offers to shard the images by batch, and by width where the windows tile it. */
static void offer_image_shards(struct rule *r, const struct convolution *c,
                               const struct tensor *result, const struct tensor *grad_weight,
                               const struct tensor *grad_bias)
{
    struct placement ways[] = {split(0), shard(c->input->ndim - 1)}, sum = partial(REDUCE_SUM);
    for (int i = 0; i < 1 + windows_tile_width(c); i++)
        OFFER(r, {result, ways[i]}, {c->input, ways[i]}, {c->grad_output, ways[i]},
              {grad_weight, sum}, {grad_bias, sum});
    r->sharding.filter = r->sharding.truth = shards_whole_windows;
    r->sharding.truth_fault = "a window would lie across two ranks";
}

static void convolution(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0), *bias = optional_tensor_arg(r, 2);
    struct convolution c = checked_convolution(r, input, tensor_arg(r, 1), NULL);
    if (bias) {
        require_size(r, bias, INTS(c.output_size.at[1]));
        decline_if(r, bias->dtype != input->dtype, "only some backends convert bias from %s",
                   dtype_name(bias->dtype));
    }
    enum memory_format format = numel(input) ? backend_results(r, &c).output : FORMAT_CONTIGUOUS;
    offer_image_shards(r, &c, output_in(r, c.output_size, input->dtype, format), NULL, NULL);
}

static struct tensor *gradient_if(struct rule *r, bool wanted, struct ints size, enum dtype dtype,
                                  enum memory_format format)
{
    return wanted ? output_in(r, size, dtype, format) : output_scratch(r, NULL);
}

static void read_output_mask(struct rule *r, struct convolution *c)
{
    struct ints mask = exact_ints(r, "output_mask", 3, 0);
    c->wants_input = mask.at[0];
    c->wants_weight = mask.at[1];
    c->wants_bias = mask.at[2];
}

/* DTensor's candidates place masked gradients too, except the one that replicates, and it fails
 * when it combines the two sorts. */
static void check_masked_gradients(struct rule *r, const struct convolution *c)
{
    bool masks = !c->wants_input || !c->wants_weight || (!c->wants_bias && has_arg(r, 3));
    if (!is_sharded(r) || !masks)
        return;
    const struct mesh *mesh = mesh_of(r, c->input);
    if (mesh->ndim > 1 && (windows_tile_width(c) || has_sharded_input(r)))
        depart(r, DTENSOR_REFUSES,
               "DTensor takes this output_mask only on a mesh of one dimension");
}

/* A gradient that oneDNN adds unasked keeps the height that a 1-D weight was given. */
static struct ints grad_weight_size(struct rule *r, const struct convolution *c)
{
    bool with_height = !c->wants_weight && c->weight->ndim == 3;
    return sizes_of(with_height ? one_pixel_high(r, c->weight) : c->weight);
}

static void convolution_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1);
    struct convolution c = checked_convolution(r, input, tensor_arg(r, 2), grad);
    read_output_mask(r, &c);
    expect_size(r, grad, c.output_size);
    decline_if(r, grad->dtype != input->dtype, "grad_output is %s, but input is %s",
               dtype_name(grad->dtype), dtype_name(input->dtype));
    for (int d = 0; d < c.output_padding.count && !c.transposed; d++)
        kernel_require(r, c.output_padding.at[d] == 0,
                       "output_padding is only for a transposed convolution");

    /* A backend counts the bias's channels itself; the others take bias_sizes at its word. */
    bool empty = numel(input) == 0;
    struct ints bias_size = INTS(c.output_size.at[1]);
    decline_if(r,
               c.wants_bias && (empty || fake_checks(r)) && !ints_equal(ints_arg(r, 3), bias_size),
               "bias_sizes must be %s", ints_text(r, bias_size));

    check_masked_gradients(r, &c);
    struct backend_results results = {.has_grad_weight = c.wants_weight};
    if (!empty)
        results = backend_results(r, &c);
    struct tensor *grad_input =
        gradient_if(r, c.wants_input, sizes_of(input), input->dtype, results.output);
    struct tensor *grad_weight = gradient_if(r, results.has_grad_weight, grad_weight_size(r, &c),
                                             input->dtype, results.grad_weight);
    if (grad_weight && empty) {
        set_preserved(grad_weight, c.weight);
        layout_varies_unless_plain(r);
    }
    offer_image_shards(r, &c, grad_input, grad_weight,
                       gradient_if(r, c.wants_bias, bias_size, input->dtype, FORMAT_CONTIGUOUS));
}

static const struct op_row rows[] = {
    {"convolution", convolution, SMALL_INTS | SHARDS | OUT, FLOATS | ONLY(INT64)},
    {"_convolution", convolution, SMALL_INTS | SHARDS | OUT, FLOATS | ONLY(INT64)},
    {"convolution_backward", convolution_backward, SMALL_INTS | SHARDS, FLOATS},
};

FAMILY(convolution, rows);
