/* Ops whose result has as many entries as the values decide: that size is a symbol with bounds. */
#include "core/ops/index/indexing.h"

struct unique_row {
    struct op_row op;
    enum { SORTED, CONSECUTIVE, CONSECUTIVE_SLICES } merges;
};

/* Where the bounds meet, the size is known after all. */
static int64_t count_between(struct rule *r, int64_t least, int64_t most)
{
    return least == most ? least : unknown_size(r, least, most);
}

static struct tensor *counted_vector(struct rule *r, int64_t count, enum dtype dtype)
{
    struct tensor *out = output(r, INTS(0), dtype);
    out->size[0] = count;
    return out;
}

static void nonzero(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct tensor *out = output(r, INTS(numel(self) ? 2 : 0, self->ndim), DTYPE_INT64);
    set_column_major(out);
    if (numel(self))
        make_unknown(r, out, 0, unknown_size(r, 0, numel(self)));
}

static void nonzero_static(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct tensor *out = output(r, INTS(int_arg(r, 1), self->ndim), DTYPE_INT64);
    decline_if(r, r->device.type > DEVICE_CUDA, "no rule covers this device's strides");
    if (r->device.type == DEVICE_CUDA)
        set_column_major(out);
}

static void masked_select(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *mask = tensor_arg(r, 1);
    require_dtype_in(r, mask, BOOLS);
    struct ints size = broadcast_sizes(r, sizes_of(self), sizes_of(mask));
    counted_vector(r, count_between(r, 0, checked_product(r, size)), self->dtype);
}

static void unique_elements(struct rule *r, const struct tensor *self)
{
    require_kernel(r, self->dtype);
    decline_if(r, !self->ndim && ROW(unique_row, r)->merges == CONSECUTIVE, "self is 0-d");
    int64_t count = count_between(r, numel(self) > 0, numel(self));
    counted_vector(r, count, self->dtype);
    output(r, named_arg(r, "return_inverse")->integer ? sizes_of(self) : INTS(0), DTYPE_INT64);
    if (return_count(r) == 3)
        counted_vector(r, named_arg(r, "return_counts")->integer ? count : 0, DTYPE_INT64);
}

/* The kernel moves the dimension to the front, and moves it back in the result. */
static void unique_slices(struct rule *r, const struct tensor *self, int64_t given_dim)
{
    require_kernel(r, self->dtype);
    decline_if(r, !numel(self) || !self->ndim, "self is empty or 0-d");
    int dim = wrap_dim(r, given_dim, self->ndim), order[MAX_DIMS];
    struct ints size = sizes_with(r, self, dim, self->size[dim] > 1 ? 2 : 1);
    for (int d = self->ndim - 1, next = 0; d >= 0; d--)
        order[d == dim ? self->ndim - 1 : next++] = d;

    struct tensor *out = output(r, size, self->dtype);
    if (!off_cpu(r))
        set_order(out, order);
    int64_t count = count_between(r, 1, self->size[dim]);
    if (count < 0)
        make_unknown(r, out, dim, count);

    /* The CPU kernel fills these in unasked. */
    bool inverse = !off_cpu(r) || named_arg(r, "return_inverse")->integer;
    bool counts = !off_cpu(r) || named_arg(r, "return_counts")->integer;
    output(r, INTS(inverse ? self->size[dim] : 0), DTYPE_INT64);
    counted_vector(r, counts ? count : 0, DTYPE_INT64);
}

static void unique(struct rule *r)
{
    const struct value *dim = named_arg(r, "dim");
    bool from_end = ROW(unique_row, r)->merges == CONSECUTIVE && dim->integer < 0;
    decline_if(r, fake_checks(r) && (from_end || ROW(unique_row, r)->merges == CONSECUTIVE_SLICES),
               "FakeTensor has no reliable answer");
    bool plain_vector = ROW(unique_row, r)->merges == CONSECUTIVE && dim->integer == 0 &&
                        tensor_arg(r, 0)->ndim == 1;
    if (dim->kind == VALUE_NIL || plain_vector)
        unique_elements(r, tensor_arg(r, 0));
    else
        unique_slices(r, tensor_arg(r, 0), dim->integer);
}

static void bincount(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *weights = optional_tensor_arg(r, 1);
    int64_t least = int_arg(r, 2);
    require_kernel(r, self->dtype);
    kernel_require(r, least >= 0, "minlength is negative");
    kernel_require(r, self->ndim == 1, "self must be a vector");
    decline_if(r, weights && (r->device.type > DEVICE_CUDA || !numel(self)),
               "the result's dtype is not certain");
    kernel_require(r, !weights || same_size(weights, self), "weights must be as long as self");

    enum dtype dtype = !weights                          ? DTYPE_INT64
                       : weights->dtype == DTYPE_FLOAT32 ? DTYPE_FLOAT32
                                                         : DTYPE_FLOAT64;
    counted_vector(r, numel(self) ? unknown_size(r, least ? least : 1, -1) : least, dtype);
}

static void repeat_interleave(struct rule *r)
{
    const struct tensor *repeats = tensor_arg(r, 0);
    kernel_require(r, repeats->ndim == 1, "repeats must be a vector");
    decline_if(r, !dtype_in(repeats->dtype, INDEX_DTYPES), "repeats is neither int32 nor int64");
    if (has_arg(r, 1) && (numel(repeats) || fake_checks(r)))
        output(r, INTS(int_arg(r, 1)), repeats->dtype);
    else
        counted_vector(r, count_between(r, 0, numel(repeats) ? -1 : 0), repeats->dtype);
}

static const struct unique_row rows[] = {
    {.op = {"nonzero", nonzero, .flags = 0}},
    {.op = {"nonzero_static", nonzero_static, .flags = 0}},
    {.op = {"masked_select", masked_select, .flags = 0}},
    {{"_unique", unique, 0, REALS | BOOLS}, .merges = SORTED},
    {{"_unique2", unique, 0, REALS | BOOLS}, .merges = SORTED},
    {{"unique_dim", unique, 0, REALS | BOOLS}, .merges = SORTED},
    {{"unique_consecutive", unique, 0, REALS | BOOLS}, .merges = CONSECUTIVE},
    {{"unique_dim_consecutive", unique, 0, REALS | BOOLS}, .merges = CONSECUTIVE_SLICES},
    {.op = {"bincount", bincount, 0, INTEGERS}},
    {.op = {"repeat_interleave.Tensor", repeat_interleave, .flags = SHARDS}},
};

FAMILY(counted, rows);
