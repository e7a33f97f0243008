#include "core/ops/image/image.h"

bool has_empty_images(const struct tensor *tensor, int rank)
{
    for (int d = tensor->ndim == rank + 2; d < tensor->ndim; d++)
        if (tensor->size[d] == 0)
            return true;
    return false;
}

void require_images(struct rule *r, const struct tensor *input, int rank)
{
    kernel_require(r, input->ndim == rank + 1 || input->ndim == rank + 2,
                   "%s must have %d or %d dimensions, but has size %s", name_of(r, input), rank + 1,
                   rank + 2, ints_text(r, sizes_of(input)));
    kernel_require(r, !has_empty_images(input, rank),
                   "%s has size %s, but only its batch may be empty", name_of(r, input),
                   ints_text(r, sizes_of(input)));
}

static void decline_if_any_is_empty(struct rule *r, const struct tensor *odd)
{
    bool empty = r->output_count && numel(r->outputs[0]) == 0;
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        empty |= numel(r->call->tensors[i]) == 0;
    decline_if(r, empty, "%s is %s, and a tensor is empty", name_of(r, odd),
               dtype_name(odd->dtype));
}

void require_image_dtype(struct rule *r, const struct tensor *input)
{
    /* Beside out= we correct DTensor's answer, which would not help a call that no kernel runs. */
    bool takes_any_float = fake_checks(r) && (off_cpu(r) || !target_of(r, 0));
    if (dtype_in(input->dtype, r->row->dtypes | (takes_any_float ? FLOATS : 0)))
        return;
    decline_if_any_is_empty(r, input);
    require_kernel(r, input->dtype);
}

void require_dtype(struct rule *r, const struct tensor *tensor, enum dtype dtype)
{
    if (tensor->dtype != dtype)
        decline_if_any_is_empty(r, tensor);
    kernel_require(r, tensor->dtype == dtype, "%s must be %s, but is %s", name_of(r, tensor),
                   dtype_name(dtype), dtype_name(tensor->dtype));
}

static void check_size(struct rule *r, const struct tensor *tensor, struct ints size, bool certain)
{
    if (!ints_equal(sizes_of(tensor), size))
        scope_fail(r->scope, certain ? ERROR_OP : ERROR_UNSUPPORTED,
                   "%s must have size %s, but has size %s", name_of(r, tensor), ints_text(r, size),
                   ints_text(r, sizes_of(tensor)));
}

void require_size(struct rule *r, const struct tensor *tensor, struct ints size)
{
    check_size(r, tensor, size, !fake_checks(r));
}

void expect_size(struct rule *r, const struct tensor *tensor, struct ints size)
{
    check_size(r, tensor, size, false);
}

struct ints exact_ints(struct rule *r, const char *name, int count, int64_t least)
{
    struct ints given = named_arg(r, name)->ints;
    kernel_require(r, given.count == count, "%s must have %d values, but is %s", name, count,
                   ints_text(r, given));
    for (int i = 0; i < count; i++)
        kernel_require(r, given.at[i] >= least, "%s must be at least %" PRId64 ", but is %s", name,
                       least, ints_text(r, given));
    return given;
}

struct ints repeated_ints(struct rule *r, const char *name, int count, int64_t least)
{
    if (named_arg(r, name)->ints.count != 1)
        return exact_ints(r, name, count, least);
    int64_t value = exact_ints(r, name, 1, least).at[0];
    int64_t *values = scope_alloc(r->scope, count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = value;
    return (struct ints){count, values};
}

static int64_t position_count(const struct window *window, int dim, int64_t length)
{
    int64_t stride = window->stride.at[dim], padding = window->padding.at[dim];
    int64_t room = length + 2 * padding - window_span(window, dim);
    if (window->ceil_mode)
        room += stride - 1;
    if (room < 0)
        return 0;
    int64_t count = room / stride + 1;
    bool last_starts_in_padding = (count - 1) * stride >= length + padding;
    return count - (window->ceil_mode && last_starts_in_padding);
}

struct ints window_positions(struct rule *r, const struct window *window, struct ints spatial)
{
    int64_t *counts = scope_alloc(r->scope, spatial.count, sizeof *counts);
    for (int d = 0; d < spatial.count; d++) {
        counts[d] = position_count(window, d, spatial.at[d]);
        kernel_require(r, counts[d] > 0,
                       "a kernel of size %s with dilation %s does not fit in %s with padding %s",
                       ints_text(r, window->kernel), ints_text(r, window->dilation),
                       ints_text(r, spatial), ints_text(r, window->padding));
    }
    return (struct ints){spatial.count, counts};
}

struct ints resized(struct rule *r, const struct tensor *image, struct ints spatial)
{
    return joined_sizes(r, (struct ints){image->ndim - spatial.count, image->size}, spatial);
}

enum memory_format kept_format(struct rule *r, const struct tensor *input)
{
    enum format_keeper keeper = ROW(image_row, r)->keeps;
    enum memory_format format = suggested_format(input);
    bool all_keep = keeper == EVERY_KERNEL && input->ndim == rank_of(r) + 2;
    fake_may_differ_if(r, format != FORMAT_CONTIGUOUS && !all_keep);
    return all_keep || (keeper != NO_KERNEL && !off_cpu(r)) ? format : FORMAT_CONTIGUOUS;
}

bool fits_both_formats(struct rule *r, struct ints size)
{
    return is_contiguous_in(scratch(r, size, DTYPE_BOOL),
                            size.count == 4 ? FORMAT_CHANNELS_LAST : FORMAT_CHANNELS_LAST_3D);
}

struct tensor *output_in(struct rule *r, struct ints size, enum dtype dtype,
                         enum memory_format format)
{
    const struct tensor *target = target_of(r, r->output_count);
    struct tensor *out = output(r, size, dtype);
    set_format(out, format);
    r->flags |= KNOWS_FAKE_LAYOUT;
    if (target && target->dtype != dtype)
        decline_if_any_is_empty(r, target);
    decline_if(r,
               target && same_size(target, out) && !ints_equal(strides_of(target), strides_of(out)),
               "%s has other strides than the result", name_of(r, target));
    return out;
}

struct tensor *output_gradient(struct rule *r, const struct tensor *input)
{
    return output_in(r, sizes_of(input), input->dtype, kept_format(r, input));
}

void offer_images(struct rule *r, const struct tensor *image)
{
    offer_splits(r, all_dims(image->ndim - rank_of(r)));
    needs_channels(r, image);
}

void needs_channels(struct rule *r, const struct tensor *image)
{
    kernel_needs_elements(r, image, DIM(image->ndim - rank_of(r) - 1));
}
