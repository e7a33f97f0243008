/* Matrix products. */
#include "core/meta/factors.h"

enum { BATCHED = 1 };

static void matmul(struct rule *r)
{
    const struct tensor *a = tensor_arg(r, 0), *b = tensor_arg(r, 1);
    struct factors batch = kept_factors(r, r->row->kind == BATCHED);
    struct factor *k = contracted(r, REDUCE_SUM), *m = kept(r), *n = kept(r);
    input_dims(r, a, joined(r, batch, FACTORS(m, k)));
    input_dims(r, b, joined(r, batch, FACTORS(k, n)));
    kernel_require(r, a->dtype == b->dtype, "self is %s, but mat2 is %s", dtype_name(a->dtype),
                   dtype_name(b->dtype));
    require_kernel(r, a->dtype);
    const struct tensor *out = output_dims(r, joined(r, batch, FACTORS(m, n)), a->dtype);

    for (int i = 0; i < SUM_AVG.count; i++) {
        struct placement linear = partial(SUM_AVG.at[i]);
        OFFER(r, {out, linear}, {a, linear});
        OFFER(r, {out, linear}, {b, linear});
    }
}

static const struct op_row rows[] = {
    {"mm", matmul, SHARDS | OUT, .dtypes = NUMBERS},
    {"bmm", matmul, SHARDS | OUT | MAY_OVERLAP, .dtypes = NUMBERS, .kind = BATCHED},
};

FAMILY(matmul, rows);
