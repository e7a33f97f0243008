#include "core/ops/index/indexing.h"

#include "core/rule/steps.h"

void require_dtype_in(struct rule *r, const struct tensor *input, dtype_set dtypes)
{
    kernel_require(r, dtype_in(input->dtype, dtypes), "%s cannot be %s", name_of(r, input),
                   dtype_name(input->dtype));
}

void decline_stray_scalars(struct rule *r)
{
    for (int i = 0; i < r->call->tensor_count; i++)
        decline_if(r, !same_device(r->call->tensors[i]->device, r->device),
                   "%s is on the CPU, unlike the others", name_of(r, r->call->tensors[i]));
}

void decline_unless_number_fits(struct rule *r, const struct value *number, enum dtype dtype)
{
    decline_if(r, !number_fits(number, dtype), "the number may not fit in %s", dtype_name(dtype));
}

void make_unknown(struct rule *r, struct tensor *out, int dim, int64_t size)
{
    struct symbol bounds = r->symbols[-1 - size];
    for (int d = 0; d < out->ndim; d++) {
        if (out->stride[d] <= out->stride[dim])
            continue;
        int64_t factor = out->stride[d] / 2;
        int64_t most = bounds.max < 0 ? -1 : checked_mul(r, factor, bounds.max);
        out->stride[d] = factor == 1 ? size : unknown_size(r, factor * bounds.min, most);
    }
    out->size[dim] = size;
}

void needs_maskable_shards(struct rule *r, const struct tensor *table, int dim)
{
    untrue_unless(r, table, CUT_ONCE, DIM(dim),
                  "with the rows sharded twice, masked indices would fall outside a rank's rows");
    kernel_needs_elements(r, table, DIM(dim));
}
