#include "core/meta/strides.h"

static void format_order(int ndim, enum memory_format format, int *order)
{
    bool channels_last = format == FORMAT_CHANNELS_LAST || format == FORMAT_CHANNELS_LAST_3D;
    int next = 0;
    if (channels_last)
        order[next++] = 1;
    for (int d = ndim - 1; d >= 0; d--)
        if (!channels_last || d != 1)
            order[next++] = d;
}

static bool is_dense_in(const struct tensor *tensor, const int *order)
{
    int64_t expected = 1;
    for (int i = 0; i < tensor->ndim; i++) {
        int d = order[i];
        if (tensor->size[d] != 1 && tensor->stride[d] != expected)
            return false;
        expected *= tensor->size[d];
    }
    return true;
}

bool is_contiguous(const struct tensor *tensor)
{
    int64_t expected = 1;
    bool matches = true;
    for (int d = tensor->ndim - 1; d >= 0; d--) {
        matches &= tensor->size[d] == 1 || tensor->stride[d] == expected;
        expected *= tensor->size[d];
    }
    return matches || expected == 0;
}

bool is_contiguous_in(const struct tensor *tensor, enum memory_format format)
{
    if (format != FORMAT_CHANNELS_LAST && format != FORMAT_CHANNELS_LAST_3D)
        return is_contiguous(tensor);
    if (tensor->ndim != (format == FORMAT_CHANNELS_LAST ? 4 : 5))
        return false;
    int order[5];
    format_order(tensor->ndim, format, order);
    return is_dense_in(tensor, order);
}

bool is_dense(const struct tensor *tensor)
{
    if (is_contiguous(tensor))
        return true;
    int order[MAX_DIMS];
    for (int d = 0; d < tensor->ndim; d++) {
        int i = d;
        for (; i > 0 && tensor->stride[order[i - 1]] > tensor->stride[d]; i--)
            order[i] = order[i - 1];
        order[i] = d;
    }
    return is_dense_in(tensor, order);
}

bool overlaps_itself(const struct tensor *tensor)
{
    for (int d = 0; d < tensor->ndim; d++)
        if (tensor->size[d] > 1 && tensor->stride[d] == 0)
            return numel(tensor) > 0;
    return false;
}

enum overlap overlap_of(const struct tensor *a, const struct tensor *b)
{
    if (a->storage != b->storage || a->storage < 0 || numel(a) == 0 || numel(b) == 0)
        return OVERLAP_NONE;
    if (a->id == b->id && a->id != NO_ID)
        return OVERLAP_FULL;
    if (!is_dense(a) || !is_dense(b))
        return OVERLAP_UNKNOWN;
    uint64_t a_bytes = dtype_bytes(a->dtype), b_bytes = dtype_bytes(b->dtype);
    uint64_t a_start = a->storage_offset * a_bytes, a_end = a_start + numel(a) * a_bytes;
    uint64_t b_start = b->storage_offset * b_bytes, b_end = b_start + numel(b) * b_bytes;
    if (a_start == b_start && a_end == b_end && ints_equal(strides_of(a), strides_of(b)))
        return OVERLAP_FULL;
    return a_start < b_end && b_start < a_end ? OVERLAP_PARTIAL : OVERLAP_NONE;
}

enum memory_format suggested_format(const struct tensor *tensor)
{
    if ((tensor->ndim != 4 && tensor->ndim != 5) || tensor->stride[1] == 0)
        return FORMAT_CONTIGUOUS;
    enum memory_format format = tensor->ndim == 4 ? FORMAT_CHANNELS_LAST : FORMAT_CHANNELS_LAST_3D;
    int order[5];
    format_order(tensor->ndim, format, order);
    uint64_t least = 0;
    for (int i = 0; i < tensor->ndim; i++) {
        int d = order[i];
        uint64_t stride = tensor->stride[d];
        /* With nothing but ones after the batch, both orders fit, and contiguous wins. */
        bool ambiguous = d == 0 && least == (uint64_t)tensor->stride[1];
        if (tensor->size[d] == 0 || stride < least || ambiguous)
            return FORMAT_CONTIGUOUS;
        least = stride * tensor->size[d];
    }
    return format;
}

void set_order(struct tensor *tensor, const int *order)
{
    int64_t stride = 1;
    for (int i = 0; i < tensor->ndim; i++) {
        int d = order[i];
        tensor->stride[d] = stride;
        stride *= tensor->size[d] > 1 ? tensor->size[d] : 1;
    }
}

void set_format(struct tensor *tensor, enum memory_format format)
{
    int order[MAX_DIMS];
    format_order(tensor->ndim, tensor->ndim < 2 ? FORMAT_CONTIGUOUS : format, order);
    set_order(tensor, order);
}

void set_column_major(struct tensor *tensor)
{
    int order[MAX_DIMS];
    format_order(tensor->ndim, FORMAT_CONTIGUOUS, order);
    if (tensor->ndim >= 2) {
        order[0] = tensor->ndim - 2;
        order[1] = tensor->ndim - 1;
    }
    set_order(tensor, order);
}

/* The operand's stride along a dimension of the result that it is broadcast to. */
static int64_t broadcast_stride(const struct tensor *operand, const struct tensor *result, int dim)
{
    int own = dim - (result->ndim - operand->ndim);
    return own >= 0 && operand->size[own] == result->size[dim] ? operand->stride[own] : 0;
}

/* Positive if `inner` belongs outside `outer`, negative if not, 0 if no operand has a view. */
static int compare_dims(const struct tensor *result, const struct tensor *const *operands,
                        int count, int inner, int outer)
{
    for (int i = 0; i < count; i++) {
        int64_t inner_stride = broadcast_stride(operands[i], result, inner);
        int64_t outer_stride = broadcast_stride(operands[i], result, outer);
        if (inner_stride == 0 || outer_stride == 0)
            continue;
        if (inner_stride != outer_stride)
            return inner_stride > outer_stride ? 1 : -1;
        if (result->size[inner] > result->size[outer])
            return 1;
    }
    return 0;
}

/* Dense strides in the order of the operands' strides, the earlier operands deciding first. The
 * comparison is no total order, so the result depends on this very sort. */
static void set_sorted(struct tensor *tensor, const struct tensor *const *operands, int count)
{
    int order[MAX_DIMS];
    format_order(tensor->ndim, FORMAT_CONTIGUOUS, order);
    for (int next = 1; next < tensor->ndim; next++) {
        for (int at = next, before = next - 1; before >= 0; before--) {
            int comparison = compare_dims(tensor, operands, count, order[before], order[at]);
            if (comparison < 0)
                break;
            if (comparison > 0) {
                int dim = order[at];
                order[at] = order[before];
                order[before] = dim;
                at = before;
            }
        }
    }
    set_order(tensor, order);
}

static void copy_strides(struct tensor *tensor, const struct tensor *from)
{
    for (int d = 0; d < tensor->ndim; d++)
        tensor->stride[d] = from->stride[d];
}

void set_preserved(struct tensor *tensor, const struct tensor *like)
{
    if (is_dense(like))
        copy_strides(tensor, like);
    else
        set_sorted(tensor, &like, 1);
}

void set_iterated(struct tensor *tensor, const struct tensor *const *operands, int count)
{
    bool contiguous = true, channels_last = true, alike = true;
    for (int i = 0; i < count; i++) {
        bool full = same_size(operands[i], tensor);
        contiguous = contiguous && full && is_contiguous(operands[i]);
        channels_last =
            channels_last && full && is_contiguous_in(operands[i], FORMAT_CHANNELS_LAST);
        alike = alike && full && ints_equal(strides_of(operands[i]), strides_of(operands[0]));
    }
    if (contiguous || channels_last)
        set_format(tensor, contiguous ? FORMAT_CONTIGUOUS : FORMAT_CHANNELS_LAST);
    else if (alike && is_dense(operands[0]))
        copy_strides(tensor, operands[0]);
    else
        set_sorted(tensor, operands, count);
}
