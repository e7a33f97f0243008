/* Group normalization. Its callers pass the input's sizes again, as N, C and HxW. Mirrors
 * group_norm_strategy and group_norm_backward_strategy. */
#include "core/ops/reduce/normalization.h"

/* The position of N, which C, HxW and group follow. */
#define sizes_at(r) ((int)(named_arg(r, "N") - arg(r, 0)))

static int64_t spatial_size(struct rule *r, int ndim, const int64_t *size)
{
    return checked_product(r, (struct ints){ndim - 2, size + 2});
}

/* Returns the number of groups. */
static int64_t check_sizes(struct rule *r, const struct tensor *input)
{
    int position = sizes_at(r);
    decline_if(r,
               input->ndim < 2 || int_arg(r, position) != input->size[0] ||
                   int_arg(r, position + 1) != input->size[1] ||
                   int_arg(r, position + 2) != spatial_size(r, input->ndim, input->size),
               "N, C and HxW are not the sizes of input");
    decline_if(r, !input->size[1] || !int_arg(r, position + 2), "C or HxW is 0");
    int64_t groups = int_arg(r, position + 3);
    decline_if(r, groups < 1, "group is not positive");
    if (input->size[1] == 1 || int_arg(r, position + 2) == 1)
        layout_varies_unless_plain(r);
    return groups;
}

static bool fits_channels(const struct tensor *parameter, const struct tensor *input)
{
    return !parameter || ints_equal(sizes_of(parameter), INTS(input->size[1]));
}

static bool pass_local_sizes(struct rule *r, const int64_t *const *local_sizes,
                             struct local_call *local)
{
    const struct tensor *first = tensor_arg(r, 0);
    const int64_t *size = local_sizes[first->slot];
    struct value *sizes = &local->args.at[sizes_at(r)];
    sizes[0].integer = size[0];
    sizes[1].integer = size[1];
    sizes[2].integer = spatial_size(r, first->ndim, size);
    for (int i = 0; i < r->output_count; i++)
        for (int m = 0; r->outputs[i] && m < mesh_of(r, first)->ndim; m++)
            if (r->outputs[i]->spec.placements[m].kind != PLACE_REPLICATE)
                return true;
    return false;
}

static void localize_sizes(struct rule *r, const struct tensor *input)
{
    if (target_of(r, 0) && is_sharded_along(r, target_of(r, 0), DIM(0)))
        depart(r, DTENSOR_ERRS, "beside out=, each rank would be given the global sizes");
    if (!target_of(r, 0) || r->sharding.is_past_dtensor)
        r->sharding.rewrite = pass_local_sizes;
    kernel_needs_elements(r, input, DIM(0));
}

/* Up to 2.14, only the CPU's kernels keep channels-last. */
static enum memory_format result_format(struct rule *r, const struct tensor *input)
{
    layout_varies_if(r, !has_usual_format(input));
    fake_may_differ_if(r, up_to(r, TORCH_2_14) && !off_cpu(r) &&
                              suggested_format(input) != FORMAT_CONTIGUOUS);
    decline_if(r, r->device.type > DEVICE_META && !is_contiguous(input),
               "the result's format depends on the device");
    return off_cpu(r) && up_to(r, TORCH_2_14) ? FORMAT_CONTIGUOUS : suggested_format(input);
}

static void group_norm(struct rule *r)
{
    const struct tensor *input = tensor_arg(r, 0);
    const struct tensor *weight = optional_tensor_arg(r, 1), *bias = optional_tensor_arg(r, 2);
    int64_t groups = check_sizes(r, input);
    require(r, input->size[1] % groups == 0, "group, %" PRId64 ", does not divide C", groups);
    require(r, fits_channels(weight, input) && fits_channels(bias, input),
            "weight and bias must be vectors of C elements");
    enum dtype statistic = parameter_dtype(r, input, OPERANDS(weight, bias));
    note_mixed_dtypes(r);
    statistic = off_cpu(r) ? input->dtype : statistic;

    struct tensor *out = output(r, sizes_of(input), input->dtype);
    set_format(out, result_format(r, input));
    const struct tensor *mean = output(r, INTS(input->size[0], groups), statistic);
    const struct tensor *rstd = output(r, sizes_of(mean), statistic);
    OFFER(r, {out, split(0)}, {mean, split(0)}, {rstd, split(0)}, {input, split(0)});
    localize_sizes(r, input);
}

static void group_norm_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *input = tensor_arg(r, 1);
    const struct tensor *mean = tensor_arg(r, 2), *rstd = tensor_arg(r, 3);
    const struct tensor *weight = optional_tensor_arg(r, 4);
    const int64_t *mask = output_mask(r, 3);
    int64_t groups = check_sizes(r, input);
    decline_if(r,
               input->size[1] % groups != 0 || !same_size(mean, rstd) ||
                   !ints_equal(sizes_of(mean), INTS(input->size[0], groups)) ||
                   !fits_channels(weight, input),
               "the arguments' sizes do not match");
    check_gradient(r, grad, input);
    enum dtype parameters = parameter_dtype(r, input, OPERANDS(mean, rstd, weight));
    decline_if(r, !off_cpu(r) && !weight && parameters != input->dtype,
               "the precision is mixed, but there is no weight");
    decline_if(r, weight && weight->dtype != parameters && weight->dtype != input->dtype,
               "the weight's dtype is neither the input's nor the statistics'");
    note_mixed_dtypes(r);
    fake_may_differ_if(r,
                       !ints_equal(strides_of(grad), strides_of(input)) || !is_contiguous(input));
    layout_varies_if(r, off_cpu(r) && (parameters != input->dtype || grad->dtype != input->dtype ||
                                       (up_to(r, TORCH_2_14) && !is_contiguous(input))));

    struct tensor *out = output_if(r, mask[0], sizes_of(input), input->dtype);
    if (out)
        set_preserved(out, contiguous_in(r, input, result_format(r, input)));
    const struct tensor *grad_weight = output_if(r, mask[1], INTS(input->size[1]), parameters);
    const struct tensor *grad_bias = output_if(r, mask[2], INTS(input->size[1]), parameters);
    decline_if(r, is_sharded(r) && !out && !grad_weight && !grad_bias, "no gradient is wanted");
    if (!out && !(grad_weight && weight) && is_sharded(r) && up_to(r, TORCH_2_15))
        decline(r, "DTensor's decomposition may answer for the parameters alone");
    struct placement batch = split(0), sum = partial(REDUCE_SUM);
    OFFER(r, {out, batch}, {grad_weight, sum}, {grad_bias, sum}, {grad, batch}, {input, batch},
          {mean, batch}, {rstd, batch});
    localize_sizes(r, input);
}

static const struct op_row rows[] = {
    {"native_group_norm", group_norm, SHARDS | OUT, FLOATS},
    {"native_group_norm_backward", group_norm_backward, SHARDS | OUT, FLOATS},
};

FAMILY(group_norm, rows);
