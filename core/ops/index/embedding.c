/* Looking up rows of a table, and the gradient of that. Mirrors embedding_strategy and
 * embedding_dense_backward_strategy. */
#include "core/ops/index/indexing.h"

static void require_row_indices(struct rule *r, const struct tensor *indices)
{
    kernel_require(r, dtype_in(indices->dtype, ONLY(INT64) | ONLY(INT32)),
                   "indices must be int64 or int32, but is %s", dtype_name(indices->dtype));
}

static void offer_lookup(struct rule *r, const struct tensor *out, const struct tensor *weight,
                         const struct tensor *indices)
{
    /* With the rows sharded, each rank masks the indices that are another's. */
    struct placement masked = mask_partial(weight->ndim, weight->size, 0);
    OFFER(r, {out, shard(indices->ndim)}, {weight, shard(1)});
    OFFER(r, {out, masked}, {weight, shard(0)}, {indices, masked});
    for (int d = 0; d < indices->ndim; d++)
        OFFER(r, {out, shard(d)}, {indices, shard(d)});
    needs_maskable_shards(r, weight, 0);
}

static void embedding(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *weight = tensor_arg(r, 0), *indices = tensor_arg(r, 1);
    require(r, weight->ndim == 2, "weight must have 2 dimensions, but its size is %s",
            ints_text(r, sizes_of(weight)));
    require_row_indices(r, indices);
    require_kernel(r, weight->dtype);
    decline_if(r, !same_device(weight->device, indices->device),
               "weight and indices are on different devices");
    decline_if(r, !weight->size[0] && numel(indices), "weight has no rows to look up");

    const struct tensor *out =
        output(r, joined_sizes(r, sizes_of(indices), INTS(weight->size[1])), weight->dtype);
    offer_lookup(r, out, weight, indices);
}

static void offer_table_gradient(struct rule *r, const struct tensor *out,
                                 const struct tensor *grad, const struct tensor *indices)
{
    OFFER(r, {out, shard(1)}, {grad, shard(grad->ndim - 1)});
    for (int d = 0; d < indices->ndim; d++)
        untrue_if(r, OFFER(r, {out, partial(REDUCE_SUM)}, {grad, shard(d)}, {indices, shard(d)}),
                  bool_arg(r, 4),
                  "with scale_grad_by_freq, each rank would count only its own indices");
    OFFER(r, {out, partial(REDUCE_SUM)}, {grad, partial(REDUCE_SUM)});
}

static void embedding_backward(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *grad = tensor_arg(r, 0), *indices = tensor_arg(r, 1);
    require_row_indices(r, indices);
    require(r, grad->ndim > 0, "grad_output must have at least 1 dimension");
    decline_if(r, !dtype_in(grad->dtype, FLOATS), "no rule covers a %s grad_output",
               dtype_name(grad->dtype));
    int64_t rows = int_arg(r, 2), width = grad->size[grad->ndim - 1];
    kernel_require(r, numel(grad) == checked_mul(r, numel(indices), width),
                   "grad_output has size %s, which is not one row for each of the %s indices",
                   ints_text(r, sizes_of(grad)), ints_text(r, sizes_of(indices)));
    decline_if(r, is_sharded(r) && grad->ndim != indices->ndim + 1,
               "grad_output does not have the dimensions of indices");
    decline_if(r, fake_checks(r) && target_of(r, 0), "FakeTensor lacks the out= form");
    decline_if(r, !rows && numel(indices), "num_weights is 0");
    const struct tensor *out = output(r, INTS(rows, width), grad->dtype);
    offer_table_gradient(r, out, grad, indices);
}

static const struct op_row rows[] = {
    {"embedding", embedding, SHARDS | OUT, ORDINARY_DTYPES},
    {"embedding_dense_backward", embedding_backward, .flags = SHARDS | OUT},
};

FAMILY(embedding, rows);
