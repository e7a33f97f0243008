/* Fourier transforms, as MKL and cuFFT lay out their results. Both run in passes over some of the
 * dimensions. A pass puts those innermost, and keeps the memory order of the others. Mirrors
 * fft_single_dim_strategy. */
#include "core/ops/matrix/matrix_checks.h"

enum {
    MKL_MAX_DIMS = 7,
    CUFFT_MAX_DIMS = 3,
    STABLE_SORT_LIMIT = 16, /* beyond this, std::sort orders equal strides in its own way */
};

struct dims {
    int count;
    int at[MAX_DIMS];
};

static dim_set set_of(struct dims dims)
{
    dim_set set = 0;
    for (int i = 0; i < dims.count; i++)
        set |= DIM(dims.at[i]);
    return set;
}

/* Removes the last dimensions, at most `count` of them, and returns them. */
static struct dims take_last(struct dims *dims, int count)
{
    struct dims taken = {.count = count < dims->count ? count : dims->count};
    dims->count -= taken.count;
    memcpy(taken.at, dims->at + dims->count, taken.count * sizeof(int));
    return taken;
}

static bool uses_cufft(const struct rule *r)
{
    return r->device.type == DEVICE_CUDA;
}

/* The dimensions that are not transformed, in the order that breaks ties between their strides.
 * The kernel fills each gap at the front with the last of them. */
static struct dims batch_dims(int ndim, struct dims signal)
{
    struct dims rising = {0};
    dim_set transformed = set_of(signal);
    for (int d = 0; d < ndim; d++)
        if (!has_dim(transformed, d))
            rising.at[rising.count++] = d;
    struct dims batch = rising;
    for (int d = 0; d < batch.count; d++)
        batch.at[d] = has_dim(transformed, d) ? rising.at[--rising.count] : d;
    return batch;
}

static struct tensor *pass(struct rule *r, const struct tensor *in, struct dims signal,
                           struct ints size, enum dtype dtype)
{
    struct dims batch = batch_dims(in->ndim, signal);
    sort_dims_by_stride(batch.at, batch.count, in->stride, OUTERMOST_FIRST);
    int order[MAX_DIMS];
    for (int i = 0; i < in->ndim; i++)
        order[in->ndim - 1 - i] = i < batch.count ? batch.at[i] : signal.at[i - batch.count];
    struct tensor *out = scratch(r, size, dtype);
    set_order(out, order);
    return out;
}

static struct tensor *complex_passes(struct rule *r, const struct tensor *in, struct dims signal)
{
    struct tensor *out;
    do {
        sort_dims_by_stride(signal.at, signal.count, in->stride, OUTERMOST_FIRST);
        struct dims now = take_last(&signal, uses_cufft(r) ? CUFFT_MAX_DIMS : MAX_DIMS);
        in = out = pass(r, in, now, sizes_of(in), in->dtype);
    } while (signal.count);
    return out;
}

/* Whether cuFFT does a real transform over all its dimensions at once. */
static bool is_one_cufft_pass(const struct rule *r, struct dims signal)
{
    bool is_leading = signal.count >= 2 && signal.at[0] == 0 && signal.at[1] == 1;
    return uses_cufft(r) && signal.count <= CUFFT_MAX_DIMS && !is_leading;
}

/* Checks what the three ops share, and returns the dimensions to transform. */
static struct dims signal_dims(struct rule *r, bool takes_complex)
{
    const struct tensor *in = tensor_arg(r, 0);
    struct ints given = ints_arg(r, 1);
    require(r, takes_complex ? is_complex(in->dtype) : is_floating(in->dtype),
            "self must be %s, but is %s", takes_complex ? "complex" : "floating-point",
            dtype_name(in->dtype));
    decline_if(r, r->device.type != DEVICE_CPU && !uses_cufft(r),
               "no rule covers this kind of device");
    bool takes_empty = fake_checks(r) && !up_to(r, TORCH_2_14);
    decline_if(r,
               (!numel(in) && !takes_empty) || in->ndim > STABLE_SORT_LIMIT ||
                   given.count > MKL_MAX_DIMS,
               "self is empty, or has too many dimensions");
    decline_if(r, int_arg(r, 2) < 0 || int_arg(r, 2) > 2, "normalization is not 0, 1 or 2");
    if (!uses_cufft(r) || !dtype_in(in->dtype, HALF_FLOATS | ONLY(COMPLEX32)))
        require_kernel(r, in->dtype);

    struct dims signal = {0};
    for (int i = 0; i < given.count; i++) {
        int64_t dim = given.at[i];
        decline_if(r, dim < 0 || dim >= in->ndim || has_dim(set_of(signal), (int)dim),
                   "dim is not a list of distinct non-negative dimensions");
        decline_if(r, !in->size[dim], "self is empty along dim");
        signal.at[signal.count++] = (int)dim;
    }
    return signal;
}

static int last_of(struct rule *r, struct dims signal)
{
    decline_if(r, !signal.count, "dim is empty");
    return signal.at[signal.count - 1];
}

static void finish_transform(struct rule *r, struct tensor *out, struct dims signal)
{
    output_scratch(r, out);
    decline_overlapping_targets(r);
    const struct tensor *target = target_of(r, 0);
    decline_if(r, target && target->dtype != out->dtype, "out has another dtype than the result");
    offer_splits(r, all_dims(out->ndim) & ~set_of(signal));
    const struct tensor *in = tensor_arg(r, 0);
    OFFER_PARTIALS(r, SUM_AVG, out, in);
    untrue_if(r, OFFER_PARTIALS(r, ((struct reduces){2, {REDUCE_MAX, REDUCE_MIN}}), out, in), true,
              "a Fourier transform does not keep the order of maxima");
    kernel_needs_elements(r, in, ~(dim_set)0);
    fake_may_differ_if(r, dims_of_size(sizes_of(in), 1) ||
                              !is_dense(in)); /* it breaks ties otherwise */
    layout_varies_if(r, overlaps_itself(in));
    layout_varies_if(r, in->ndim >= 4 && dims_of_size(sizes_of(in), 1) && out->stride[1] == 1);
}

static void complex_to_complex(struct rule *r)
{
    const struct tensor *in = tensor_arg(r, 0);
    struct dims signal = signal_dims(r, true);
    finish_transform(
        r, signal.count ? complex_passes(r, in, signal) : scratch_like(r, in, in->dtype), signal);
}

static void real_to_complex(struct rule *r)
{
    const struct tensor *in = tensor_arg(r, 0);
    struct dims signal = signal_dims(r, false);
    int last = last_of(r, signal);
    enum dtype dtype = complex_dtype(in->dtype == DTYPE_BFLOAT16 ? DTYPE_FLOAT32 : in->dtype);
    int64_t half = in->size[last] / 2 + 1, length = bool_arg(r, 3) ? half : in->size[last];
    struct ints size = sizes_with(r, in, last, length);

    struct tensor *out;
    if (!uses_cufft(r) || is_one_cufft_pass(r, signal)) {
        sort_dims_by_stride(signal.at, uses_cufft(r) ? 0 : signal.count - 1, in->stride,
                            OUTERMOST_FIRST);
        out = pass(r, in, signal, size, dtype);
    } else if (length == half) {
        struct dims rest = signal;
        out = pass(r, in, take_last(&rest, 1), size, dtype);
        out = complex_passes(r, out, rest);
    } else {
        out = scratch(r, size, dtype);
    }
    finish_transform(r, out, signal);
}

static void complex_to_real(struct rule *r)
{
    const struct tensor *in = tensor_arg(r, 0);
    struct dims signal = signal_dims(r, true), final = signal;
    int last = last_of(r, signal);
    int64_t length = int_arg(r, 3);
    decline_if(r, length < 1 || length / 2 + 1 != in->size[last],
               "last_dim_size does not fit the size of self");
    struct ints size = sizes_with(r, in, last, length);

    if (is_one_cufft_pass(r, signal)) {
        in = scratch(r, sizes_of(in), in->dtype);
    } else if (signal.count > 1) {
        struct dims rest = signal;
        final = take_last(&rest, 1);
        in = complex_passes(r, in, rest);
    }
    finish_transform(r, pass(r, in, final, size, real_dtype(in->dtype)), signal);
}

enum { TRANSFORM = SHARDS | OUT | OUT_CONTIGUOUS | RARE_DTYPES };

static const struct op_row rows[] = {
    {"_fft_c2c", complex_to_complex, TRANSFORM, COMPLEXES},
    {"_fft_r2c", real_to_complex, TRANSFORM, FULL_FLOATS},
    {"_fft_c2r", complex_to_real, TRANSFORM, COMPLEXES},
};

FAMILY(fft, rows);
