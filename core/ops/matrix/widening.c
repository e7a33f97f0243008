/* Matrix products whose result has a wider dtype than their operands. */
#include "core/ops/matrix/matmul.h"

static enum dtype chosen_out_dtype(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    enum dtype wide = (enum dtype)named_arg(r, "out_dtype")->integer;
    decline_if(r, r->device.type != DEVICE_CUDA, "the rule covers only CUDA tensors");
    decline_if(r, wide != a->dtype && (wide != DTYPE_FLOAT32 || !dtype_in(a->dtype, HALF_FLOATS)),
               "out_dtype is neither the operands' dtype nor float32 for a half type");
    operand_dtype(r, a, b);
    return wide;
}

static void widening_matmul(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    product(r, a, b, NULL, chosen_out_dtype(r, a, b));
}

static void widening_add_matmul(struct rule *r)
{
    const struct tensor *addend = tensor_arg(r, 0), *a = tensor_arg(r, 1), *b = tensor_arg(r, 2);
    enum dtype wide = chosen_out_dtype(r, a, b);
    admit_coefficients(r, wide);
    product(r, a, b, addend, wide);
}

static void integer_matmul(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    require(r, dtype_in(a->dtype, ONLY(INT8) | ONLY(UINT8)) && b->dtype == DTYPE_INT8,
            "self must be int8 or uint8, and mat2 int8");
    const struct tensor *out = product(r, a, b, NULL, DTYPE_INT32), *target = target_of(r, 0);
    kernel_require(r, !target || (same_size(target, out) && is_contiguous(target)),
                   "out must be contiguous, and of size %s", ints_text(r, sizes_of(out)));
}

static const struct product_row rows[] = {
    {{"mm.dtype", widening_matmul, SHARDS | OUT, FLOATS}, .rows = 1, .columns = 1},
    {{"bmm.dtype", widening_matmul, SHARDS | OUT, FLOATS}, .batch = 1, .rows = 1, .columns = 1},
    {{"addmm.dtype", widening_add_matmul, SHARDS | OUT, FLOATS}, .rows = 1, .columns = 1},
    {{"_int_mm", integer_matmul, .flags = SHARDS | OUT}, .rows = 1, .columns = 1},
};

FAMILY(widening, rows);
