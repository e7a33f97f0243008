/* The product of two 8-bit or 4-bit float matrices, each with its scales. Mirrors
 * scaled_mm_single_dim_strategy. */
#include "core/ops/matrix/matrix_checks.h"

#define NARROW_FLOATS ((FLOAT8S & ~ONLY(FLOAT8_E8M0FNU)) | ONLY(FLOAT4_E2M1FN_X2))

enum { BLOCK = 128 };

struct scaled {
    const struct tensor *matrix, *scale;
};

static int64_t blocks(int64_t length, int64_t block)
{
    return round_up(length, block) / block;
}

static void require_cublas_layout(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    require(r, !numel(a) || (a->stride[1] == 1 && a->stride[0] > 1), "self must be row-major");
    require(r, !numel(b) || (b->stride[0] == 1 && b->stride[1] > 1), "mat2 must be column-major");
    require(r, b->size[0] % 16 == 0 && b->size[1] % 16 == 0,
            "mat2 has size %s, but both must be multiples of 16", ints_text(r, sizes_of(b)));
}

/* One 8-bit scale for each 16 or 32 elements along k, in padded tiles of 128 by 4 scales. */
static bool are_microscales(struct scaled a, struct scaled b)
{
    bool is_nvfp4 = a.scale->dtype == DTYPE_FLOAT8_E4M3FN;
    int per_byte = is_nvfp4 || a.matrix->dtype == DTYPE_FLOAT4_E2M1FN_X2 ? 2 : 1;
    int64_t along_k = round_up(blocks(a.matrix->size[1] * per_byte, is_nvfp4 ? 16 : 32), 4);
    return numel(a.scale) == round_up(a.matrix->size[0], BLOCK) * along_k &&
           numel(b.scale) == round_up(b.matrix->size[1], BLOCK) * along_k &&
           is_contiguous(a.scale) && is_contiguous(b.scale);
}

static bool have_sizes(struct scaled a, struct ints a_size, struct scaled b, struct ints b_size)
{
    return ints_equal(sizes_of(a.scale), a_size) && ints_equal(sizes_of(b.scale), b_size);
}

/* One float32 scale for each matrix, for each row and column, or for each block. */
static bool are_float_scales(struct scaled a, struct scaled b)
{
    int64_t m = a.matrix->size[0], n = b.matrix->size[1], k = blocks(a.matrix->size[1], BLOCK);
    if (numel(a.scale) == 1 && numel(b.scale) == 1)
        return true;
    if (have_sizes(a, INTS(m, 1), b, INTS(1, n)))
        return is_contiguous(a.scale) && is_contiguous(b.scale);
    return have_sizes(a, INTS(m, k), b, INTS(k, blocks(n, BLOCK))) ||
           have_sizes(a, INTS(m, k), b, INTS(k, n)) ||
           have_sizes(a, INTS(blocks(m, BLOCK), k), b, INTS(k, n));
}

static void require_scales(struct rule *r, struct scaled a, struct scaled b)
{
    enum dtype dtype = a.scale->dtype == b.scale->dtype ? a.scale->dtype : DTYPE_NONE;
    bool fit =
        dtype == DTYPE_FLOAT32
            ? are_float_scales(a, b)
            : dtype_in(dtype, ONLY(FLOAT8_E4M3FN) | ONLY(FLOAT8_E8M0FNU)) && are_microscales(a, b);
    require(r, fit, "scale_a (%s, size %s) and scale_b (%s, size %s) fit no way of scaling",
            dtype_name(a.scale->dtype), ints_text(r, sizes_of(a.scale)), dtype_name(b.scale->dtype),
            ints_text(r, sizes_of(b.scale)));
}

/* Which other calls it takes depends on the processor. */
static void admit_cpu_call(struct rule *r, struct scaled a, struct scaled b, enum dtype result)
{
    const dtype_set float8s = ONLY(FLOAT8_E4M3FN) | ONLY(FLOAT8_E5M2);
    decline_if(r,
               numel(a.scale) != 1 || numel(b.scale) != 1 || has_arg(r, 4) || has_arg(r, 5) ||
                   has_empty_input(r) || a.scale->dtype != DTYPE_FLOAT32 ||
                   b.scale->dtype != DTYPE_FLOAT32 || !dtype_in(a.matrix->dtype, float8s) ||
                   !dtype_in(b.matrix->dtype, float8s) ||
                   !dtype_in(result, float8s | HALF_FLOATS | ONLY(FLOAT32)),
               "on the CPU, the rule covers only float8 matrices with one scale each and no bias");
}

/* A 1-D scale runs along the dimension that is kept. Any other is sharded like its matrix. */
static bool has_vector_scale(struct scaled operand)
{
    return operand.scale->ndim == 1 && numel(operand.scale) != 1;
}

static void place_scaled(struct rule *r, int candidate, struct scaled operand,
                         struct placement placement)
{
    place(r, candidate, operand.matrix, placement);
    bool splits = placement.kind == PLACE_SPLIT;
    if (has_vector_scale(operand))
        place(r, candidate, operand.scale, splits ? split(0) : replicate());
    else if (splits && operand.scale->ndim == 2 && operand.scale->size[placement.dim] != 1)
        place(r, candidate, operand.scale, placement);
}

/* Up to 2.15, DTensor places a scale like its matrix even where it is broadcast, or that is
 * partial. */
static void offer_operands(struct rule *r, struct placement result, const struct scaled *operands,
                           struct placement first, struct placement second)
{
    const struct placement placements[] = {first, second};
    int candidate = OFFER(r, {r->outputs[0], result}), misplacing = -1;
    for (int i = 0; i < 2; i++)
        place_scaled(r, candidate, operands[i], placements[i]);
    for (int i = 0; i < 2 && up_to(r, TORCH_2_15); i++) {
        const struct tensor *scale = operands[i].scale;
        if (scale->ndim != 2 || numel(scale) == 1 ||
            !(is_partial(placements[i]) ||
              (placements[i].kind == PLACE_SPLIT && scale->size[placements[i].dim] == 1)))
            continue;
        if (misplacing < 0) {
            mark_added(r, candidate);
            misplacing = OFFER(r, {r->outputs[0], result});
            untrue_if(r, misplacing, true,
                      "a scale that every rank needs whole would be placed like its matrix");
            for (int k = 0; k < 2; k++)
                place_scaled(r, misplacing, operands[k], placements[k]);
        }
        place(r, misplacing, scale, placements[i]);
    }
}

static void offer_scaled(struct rule *r, struct scaled a, struct scaled b)
{
    decline_if(r, r->call->given < 6, "DTensor fails unless out_dtype is given by position");
    if (has_arg(r, 4) || has_arg(r, 5))
        refuse_sharding(r, "DTensor takes neither bias nor scale_result");
    const struct scaled operands[] = {a, b};
    if (!has_vector_scale(a) && !has_vector_scale(b))
        offer_operands(r, partial(REDUCE_SUM), operands, split(1), split(0));
    offer_operands(r, split(0), operands, split(0), replicate());
    offer_operands(r, split(1), operands, replicate(), split(1));
    for (int i = 0; i < SUM_AVG.count; i++) {
        struct placement linear = partial(SUM_AVG.at[i]);
        offer_operands(r, linear, operands, linear, replicate());
        offer_operands(r, linear, operands, replicate(), linear);
    }
}

static void scaled_matmul(struct rule *r)
{
    struct scaled a = {tensor_arg(r, 0), tensor_arg(r, 2)},
                  b = {tensor_arg(r, 1), tensor_arg(r, 3)};
    enum dtype result = has_arg(r, 6) ? dtype_arg(r, 6) : a.matrix->dtype;
    require(r, a.matrix->ndim == 2 && b.matrix->ndim == 2, "self and mat2 must have 2 dimensions");
    kernel_require(r, a.matrix->size[1] == b.matrix->size[0],
                   "self has size %s, which cannot be multiplied by mat2 of size %s",
                   ints_text(r, sizes_of(a.matrix)), ints_text(r, sizes_of(b.matrix)));
    decline_if(r, r->device.type != DEVICE_CPU && r->device.type != DEVICE_CUDA,
               "no rule covers this kind of device");

    decline_rocm(r);

    /* The out= form has no meta kernel, so FakeTensor runs the real one. */
    const struct tensor *target = target_of(r, 0);
    decline_if(r,
               target && (r->device.type != DEVICE_CPU || target->dtype != result ||
                          !is_contiguous(target)),
               "the rule covers only a contiguous CPU out of the result's dtype");
    if (!fake_checks(r) || target)
        admit_cpu_call(r, a, b, result);
    require(r, dtype_in(a.matrix->dtype, NARROW_FLOATS) && dtype_in(b.matrix->dtype, NARROW_FLOATS),
            "self and mat2 must be float8 or float4");
    if (r->device.type == DEVICE_CUDA)
        require_cublas_layout(r, a.matrix, b.matrix);
    require_scales(r, a, b);

    output(r, INTS(a.matrix->size[0], b.matrix->size[1]), result);
    if (is_sharded(r))
        offer_scaled(r, a, b);
}

static const struct op_row rows[] = {
    {"_scaled_mm", scaled_matmul, .flags = SHARDS | OUT | RARE_DTYPES | SMALL_INTS},
};

FAMILY(scaled, rows);
