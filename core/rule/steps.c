#include "core/rule/steps.h"

#include <float.h>
#include <math.h>

static void empty_view_strides(const struct tensor *tensor, struct ints size, int64_t *stride)
{
    struct tensor view = {.ndim = size.count, .size = (int64_t *)size.at, .stride = stride};
    if (ints_equal(size, sizes_of(tensor)))
        memcpy(stride, tensor->stride, size.count * sizeof *stride);
    else
        set_format(&view, FORMAT_CONTIGUOUS);
}

/* Both shapes are cut into runs from the inside. A run of the tensor is a stretch of dimensions
 * that step through memory as one, and the view's run must hold exactly as many elements. */
bool view_strides(const struct tensor *tensor, struct ints size, int64_t *stride)
{
    if (tensor->ndim == 0 || numel(tensor) == 0) {
        empty_view_strides(tensor, size, stride);
        return true;
    }
    int to = size.count - 1;
    for (int from = tensor->ndim - 1; from >= 0;) {
        uint64_t step = tensor->stride[from], length = tensor->size[from], covered = 1;
        while (--from >= 0 &&
               (tensor->size[from] == 1 || (uint64_t)tensor->stride[from] == length * step))
            length *= tensor->size[from];
        for (; to >= 0 && (covered < length || size.at[to] == 1); to--) {
            stride[to] = (int64_t)(covered * step);
            covered *= size.at[to];
        }
        if (covered != length)
            return false;
    }
    return to < 0;
}

struct tensor *reshaped(struct rule *r, const struct tensor *tensor, struct ints size)
{
    int64_t stride[MAX_DIMS];
    struct tensor *copy = scratch(r, size, tensor->dtype);
    if (!view_strides(tensor, size, stride))
        return copy;
    return scratch_view(r, tensor, size, (struct ints){size.count, stride});
}

struct tensor *expanded(struct rule *r, const struct tensor *tensor, struct ints size)
{
    int64_t stride[MAX_DIMS];
    require_ndim_limit(r, size.count);
    for (int d = size.count - 1, own = tensor->ndim - 1; d >= 0; d--, own--) {
        if (size.at[d] != (own >= 0 ? tensor->size[own] : 1) || tensor->ndim == 0)
            stride[d] = 0;
        else
            stride[d] =
                own >= 0 ? tensor->stride[own] : checked_mul(r, size.at[d + 1], stride[d + 1]);
    }
    return scratch_view(r, tensor, size, (struct ints){size.count, stride});
}

const struct tensor *contiguous_in(struct rule *r, const struct tensor *tensor,
                                   enum memory_format format)
{
    if (!tensor || is_contiguous_in(tensor, format))
        return tensor;
    struct tensor *copy = scratch(r, sizes_of(tensor), tensor->dtype);
    set_format(copy, format);
    return copy;
}

static bool real_fits(double real, enum dtype dtype)
{
    if (is_integer(dtype)) {
        int bits = 8 * dtype_bytes(dtype);
        bool is_signed = dtype_in(dtype, SIGNED_INTS);
        double most = ldexp(1, bits - is_signed) - 1;
        return real <= most && real >= (is_signed ? -most - 1 : 0);
    }
    double most = dtype == DTYPE_FLOAT16    ? 65504
                  : dtype == DTYPE_BFLOAT16 ? 0x1.fep127
                  : dtype == DTYPE_FLOAT32  ? FLT_MAX
                                            : DBL_MAX;
    return !isfinite(real) || fabs(real) <= most;
}

bool number_fits(const struct value *number, enum dtype dtype)
{
    if (dtype == DTYPE_BOOL)
        return true;
    if (number->kind == VALUE_COMPLEX &&
        (is_complex(dtype) ? !real_fits(number->imag, real_dtype(dtype)) : number->imag != 0))
        return false;
    /* A negative integer wraps around in an unsigned type. */
    bool wraps = number->kind == VALUE_INT && dtype_in(dtype, ONLY(UINT8) | WIDE_UNSIGNED);
    return real_fits(wraps ? fabs(number_of(number)) : number_of(number), real_dtype(dtype));
}
