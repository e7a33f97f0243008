#include "core/ops/matrix/matrix_checks.h"

#include "core/rule/steps.h"

bool has_empty_input(const struct rule *r)
{
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        if (!numel(r->call->tensors[i]))
            return true;
    return false;
}

void require_kernel_unless_empty(struct rule *r, enum dtype dtype)
{
    decline_if(r, !dtype_in(dtype, r->row->dtypes) && has_empty_input(r),
               "no rule covers an empty input of dtype %s", dtype_name(dtype));
    require_kernel(r, dtype);
}

enum dtype operand_dtype(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    decline_if(r, a->dtype != b->dtype && has_empty_input(r),
               "no rule covers empty inputs of different dtypes");
    require_same_dtype(r, a, b);
    require_kernel_unless_empty(r, a->dtype);
    return a->dtype;
}

void admit_coefficients(struct rule *r, enum dtype dtype)
{
    decline_if(
        r, !number_fits(named_arg(r, "alpha"), dtype) || !number_fits(named_arg(r, "beta"), dtype),
        "alpha or beta does not fit the dtype %s", dtype_name(dtype));

    /* With nothing to multiply, kernels scale self by beta as an elementwise op would. */
    decline_if(
        r, has_empty_input(r) && !is_inexact(dtype) && named_arg(r, "beta")->kind == VALUE_FLOAT,
        "an input is empty, and beta is not an integer");
}

void sort_dims_by_stride(int *dims, int count, const int64_t *stride, enum direction direction)
{
    for (int i = 1; i < count; i++) {
        int dim = dims[i], at = i;
        for (; at > 0 && direction * stride[dims[at - 1]] > direction * stride[dim]; at--)
            dims[at] = dims[at - 1];
        dims[at] = dim;
    }
}
