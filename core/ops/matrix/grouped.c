/* The grouped matrix product of mixture-of-experts layers. A 3-D operand holds one matrix for each
 * group; a 2-D operand is cut into groups at the offsets. Mirrors
 * grouped_mm_single_dim_strategy. */
#include "core/meta/local.h"
#include "core/ops/matrix/matrix_checks.h"

enum { ALIGNMENT_BYTES = 16 };

static int alignment(enum dtype dtype)
{
    return ALIGNMENT_BYTES / dtype_bytes(dtype);
}

/* Whether the matrices are row-major or column-major, with aligned rows or columns. */
static bool has_aligned_matrices(const struct tensor *operand, const int64_t *size,
                                 const int64_t *stride)
{
    int row = operand->ndim - 2, column = operand->ndim - 1;
    if (stride[row] == 1 && stride[column] >= size[row] && stride[column])
        return stride[column] % alignment(operand->dtype) == 0;
    return stride[column] == 1 && stride[row] >= size[column] && stride[row] &&
           stride[row] % alignment(operand->dtype) == 0;
}

static bool shards_stay_aligned(struct rule *r, const struct mesh *mesh,
                                const struct placement *const *placements)
{
    for (int i = 0; i < 2; i++) {
        const struct tensor *operand = tensor_arg(r, i);
        int64_t size[3], stride[3];
        local_size(mesh, placements[operand->slot], sizes_of(operand), size);
        local_stride(strides_of(operand), size, stride);
        if (!has_aligned_matrices(operand, size, stride))
            return false;
    }
    return true;
}

/* DTensor looks only at the calling rank. The first and the last have the extremes. */
static bool all_stay_aligned(struct rule *r, const struct mesh *mesh,
                             const struct placement *const *placements)
{
    struct mesh first = *mesh, last = *mesh;
    for (int m = 0; m < mesh->ndim; m++) {
        first.coordinate[m] = 0;
        last.coordinate[m] = mesh->shape[m] - 1;
    }
    return shards_stay_aligned(r, &first, placements) && shards_stay_aligned(r, &last, placements);
}

static void check_operand(struct rule *r, const struct tensor *operand)
{
    require(r, operand->ndim == 2 || operand->ndim == 3,
            "%s must have 2 or 3 dimensions, but its size is %s", name_of(r, operand),
            ints_text(r, sizes_of(operand)));
    require(r, has_aligned_matrices(operand, operand->size, operand->stride),
            "%s has strides %s, but its rows or columns must be dense and start %d bytes apart, or "
            "a multiple of that",
            name_of(r, operand), ints_text(r, strides_of(operand)), ALIGNMENT_BYTES);
}

static void check_dtypes(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    dtype_set dtypes = r->row->dtypes;
    if (fake_checks(r) && up_to(r, TORCH_2_14)) {
        decline_if(r, a->dtype == DTYPE_FLOAT16, "float16 depends on the GPU");
        dtypes = ONLY(BFLOAT16);
    }
    require(r, dtype_in(a->dtype, dtypes), "self cannot be %s", dtype_name(a->dtype));
    operand_dtype(r, a, b);
    require(r, !has_arg(r, 4) || dtype_arg(r, 4) == a->dtype,
            "out_dtype must be the dtype of self");
}

static int64_t group_count(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    const struct tensor *offsets = optional_tensor_arg(r, 2);
    bool is_cut = a->ndim == 2 || b->ndim == 2;
    require(r, is_cut == (offsets != NULL), "offs must be given if and only if an operand is 2-D");
    if (offsets) {
        require(r, offsets->ndim == 1 && offsets->dtype == DTYPE_INT32,
                "offs must be a 1-D int32 tensor");
        require(r, offsets->stride[0] == 1, "offs must be contiguous");
    }
    int64_t groups = offsets ? offsets->size[0] : a->size[0];
    require(r, (a->ndim == 2 || a->size[0] == groups) && (b->ndim == 2 || b->size[0] == groups),
            "self, mat2 and offs do not have the same number of groups");
    return groups;
}

/* Every sharding that leaves the dimension which the offsets cut whole. */
static void offer_grouped(struct rule *r, const struct tensor *out, const struct tensor *a,
                          const struct tensor *b)
{
    struct placement sum = partial(REDUCE_SUM);
    OFFER(r, {out, sum}, {a, sum});
    OFFER(r, {out, sum}, {b, sum});
    bool rows_whole = a->ndim == 2 && b->ndim == 3, columns_whole = a->ndim == 3 && b->ndim == 2;
    if (!columns_whole)
        OFFER(r, {out, split(out->ndim - 1)}, {b, split(b->ndim - 1)});
    if (a->ndim == b->ndim)
        OFFER(r, {out, split(1)}, {a, split(a->ndim - 2)});
    if (rows_whole || a->ndim == 3)
        OFFER(r, {out, sum}, {a, split(a->ndim - 1)}, {b, split(b->ndim - 2)});
    if (columns_whole)
        OFFER(r, {out, split(0)}, {a, split(1)});
    if (a->ndim == 3 && b->ndim == 3)
        OFFER(r, {out, split(0)}, {a, split(0)}, {b, split(0)});
    r->sharding.filter = shards_stay_aligned;
    r->sharding.truth = all_stay_aligned;
    r->sharding.truth_fault = "another rank's shard would not be aligned";
}

static void grouped_matmul(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    check_dtypes(r, a, b);
    check_operand(r, a);
    check_operand(r, b);
    require(r, !has_arg(r, 3), "bias is not supported");
    int64_t groups = group_count(r, a, b);
    int64_t rows = a->size[a->ndim - 2], columns = b->size[b->ndim - 1];
    if (a->size[a->ndim - 1] != b->size[b->ndim - 2]) {
        decline_if(r, a->ndim == 2 && b->ndim == 2, "the sizes fit only for some values of offs");
        refuse(r, "self has size %s, which cannot be multiplied by mat2 of size %s",
               ints_text(r, sizes_of(a)), ints_text(r, sizes_of(b)));
    }

    int64_t padded = round_up(columns, alignment(a->dtype));
    if (padded != columns) {
        decline_rocm(r);
        decline_if(r, fake_checks(r) && (up_to(r, TORCH_2_15) || r->device.type > DEVICE_CUDA),
                   "only some builds of PyTorch pad the result's rows");
    }
    struct tensor *out =
        output(r, a->ndim == b->ndim ? INTS(groups, rows, padded) : INTS(rows, padded), a->dtype);
    out->size[out->ndim - 1] = columns;
    (fake_checks(r) ? decline_cast_targets : decline_unlike_targets)(r);
    offer_grouped(r, out, a, b);
}

static const struct op_row rows[] = {
    {"_grouped_mm", grouped_matmul, SHARDS | OUT | SMALL_INTS, HALF_FLOATS | ONLY(FLOAT32)},
};

FAMILY(grouped, rows);
