#include "core/ops/image/convolution_backend.h"

enum backend { ONEDNN, NATIVE };

static bool any_above_one(struct ints ints)
{
    for (int i = 0; i < ints.count; i++)
        if (ints.at[i] > 1)
            return true;
    return false;
}

static bool has_large_output_padding(const struct convolution *c)
{
    for (int d = 0; d < c->output_padding.count; d++)
        if (c->output_padding.at[d] >= c->window.stride.at[d])
            return true;
    return false;
}

const struct tensor *one_pixel_high(struct rule *r, const struct tensor *t)
{
    int64_t row = checked_mul(r, t->size[2], t->stride[2]);
    return scratch_view(r, t, INTS(t->size[0], t->size[1], 1, t->size[2]),
                        INTS(t->stride[0], t->stride[1], row, t->stride[2]));
}

static struct convolution as_backends_see(struct rule *r, struct convolution c)
{
    if (c.input->ndim == 3) {
        c.input = one_pixel_high(r, contiguous_in(r, c.input, FORMAT_CONTIGUOUS));
        c.weight = one_pixel_high(r, c.weight);
        c.output_size = sizes_of(one_pixel_high(r, scratch(r, c.output_size, c.input->dtype)));
    }
    return c;
}

static enum memory_format format_of_either(const struct tensor *a, const struct tensor *b)
{
    enum memory_format format = suggested_format(a);
    return format != FORMAT_CONTIGUOUS ? format : suggested_format(b);
}

/* The format to which the operands are brought before the backend runs. */
static enum memory_format entry_format(const struct convolution *c, enum backend backend)
{
    bool keeps = backend == ONEDNN || c->input->ndim == 4;
    return keeps ? format_of_either(c->input, c->weight) : FORMAT_CONTIGUOUS;
}

/* A backend looks at its operands' strides again, and sizes of 1 can make it see another format. */
static struct backend_results onednn_results(struct rule *r, const struct convolution *c)
{
    enum memory_format format = entry_format(c, ONEDNN);
    const struct tensor *input = contiguous_in(r, c->input, format);
    const struct tensor *weight = contiguous_in(r, c->weight, format);
    format = format_of_either(input, weight);
    return (struct backend_results){format, format, c->wants_weight || c->wants_bias};
}

static struct tensor *one_group(struct rule *r, const struct tensor *t, int dim, int64_t groups)
{
    struct tensor *part = scratch_view(r, t, sizes_of(t), strides_of(t));
    part->size[dim] /= groups;
    return part;
}

static const struct tensor *group_operand(struct rule *r, const struct tensor *t, int dim,
                                          int64_t groups)
{
    return contiguous_in(r, one_group(r, t, dim, groups), suggested_format(t));
}

/* The format in which torch.cat joins the groups' results. */
static enum memory_format joined_format(struct rule *r, struct ints size, int dim, int64_t groups,
                                        enum memory_format format)
{
    if (groups == 1)
        return format;
    struct tensor *part = one_group(r, scratch(r, size, DTYPE_BOOL), dim, groups);
    set_format(part, format);
    return suggested_format(part);
}

/* PyTorch's own kernels run once for each group, and keep channels-last in 2-D only. */
static struct backend_results native_results(struct rule *r, const struct convolution *c)
{
    struct backend_results results = {.has_grad_weight = c->wants_weight};
    enum memory_format format = entry_format(c, NATIVE);
    const struct tensor *input = contiguous_in(r, c->input, format);
    const struct tensor *weight = contiguous_in(r, c->weight, format);
    if (format == FORMAT_CONTIGUOUS) {
        decline_if(r,
                   input->ndim == 4 &&
                       format != format_of_either(one_group(r, input, 1, c->groups),
                                                  one_group(r, weight, 0, c->groups)),
                   "the strides of dimensions of size 1 make a group look channels-last");
        return results;
    }
    const struct tensor *group_weight = group_operand(r, weight, 0, c->groups);
    format = format_of_either(group_operand(r, input, 1, c->groups), group_weight);
    struct ints size = c->grad_output ? sizes_of(input) : c->output_size;
    results.output = joined_format(r, size, 1, c->groups, format);
    bool plain = !c->transposed && !any_above_one(c->window.dilation);
    bool strict = c->transposed || (plain && !fits_both_formats(r, sizes_of(group_weight)));
    decline_if(r, strict && c->wants_weight && suggested_format(group_weight) != format,
               "the kernel may refuse weight's strides");
    results.grad_weight = joined_format(r, sizes_of(weight), 0, c->groups,
                                        plain ? suggested_format(group_weight) : format);
    return results;
}

static struct backend_results results_on(struct rule *r, const struct convolution *c,
                                         enum backend backend)
{
    struct backend_results results =
        backend == ONEDNN ? onednn_results(r, c) : native_results(r, c);
    /* A gradient that nobody asked for gets no spec. */
    results.has_grad_weight &= c->wants_weight || !is_sharded(r);
    return results;
}

static bool same_results(const struct convolution *c, struct backend_results a,
                         struct backend_results b)
{
    bool has_output = !c->grad_output || c->wants_input;
    return (!has_output || a.output == b.output) && a.has_grad_weight == b.has_grad_weight &&
           (!a.has_grad_weight || a.grad_weight == b.grad_weight);
}

static struct backend_results results_on_either(struct rule *r, const struct convolution *c)
{
    struct backend_results results = results_on(r, c, ONEDNN);
    decline_if(r, !same_results(c, results, results_on(r, c, NATIVE)),
               "the results depend on the backend that the host selects");
    return results;
}

static struct backend_results cpu_results(struct rule *r, const struct convolution *c)
{
    const struct tensor *input = c->input;
    if (c->transposed && has_large_output_padding(c))
        return results_on(r, c, NATIVE);
    /* oneDNN takes the half types where the processor has instructions for them. */
    if (dtype_in(input->dtype, HALF_FLOATS))
        return results_on_either(r, c);

    struct ints kernel = spatial_sizes(c->weight, 2);
    bool large = c->groups > 1 || (kernel.at[0] > 3 && kernel.at[1] > 3) || input->size[0] > 1 ||
                 input->size[1] * input->size[2] > 20480 / input->size[3];
    if (input->dtype != DTYPE_FLOAT32 || !large)
        return results_on(r, c, NATIVE);
    if (any_above_one(kernel) || any_above_one(c->window.stride) ||
        any_above_one(c->window.dilation) || input->size[0] >= 16)
        return results_on(r, c, ONEDNN);
    /* A 1x1 kernel goes to oneDNN only with several threads, which a trainer may have. */
    return is_sharded(r) ? results_on_either(r, c) : results_on(r, c, NATIVE);
}

/* FakeTensor keeps channels-last for cuDNN and the like, but only if PyTorch was built with them.
 */
static struct backend_results device_results(struct rule *r, const struct convolution *c)
{
    bool never_keeps = r->device.type == DEVICE_META || r->device.type == DEVICE_XLA;
    decline_if(r, !never_keeps && format_of_either(c->input, c->weight) != FORMAT_CONTIGUOUS,
               "the results depend on the backends that PyTorch was built with");
    return (struct backend_results){.has_grad_weight = c->wants_weight};
}

struct backend_results backend_results(struct rule *r, const struct convolution *c)
{
    struct convolution seen = as_backends_see(r, *c);
    bool has_ones = dims_of_size(c->output_size, 1) || dims_of_size(sizes_of(seen.weight), 1) ||
                    dims_of_size(sizes_of(seen.input), 1);
    fake_may_differ_if(r, format_of_either(seen.input, seen.weight) != FORMAT_CONTIGUOUS &&
                              (has_ones || c->groups > 1));
    return r->device.type == DEVICE_CPU ? cpu_results(r, &seen) : device_results(r, &seen);
}
