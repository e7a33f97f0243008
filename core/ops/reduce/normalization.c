#include "core/ops/reduce/normalization.h"

#include "core/ops/reduce/reduction.h"

enum dtype parameter_dtype(struct rule *r, const struct tensor *input, struct operands parameters)
{
    require_kernel_for(r, input, input->dtype);
    enum dtype dtype = DTYPE_NONE;
    for (int i = 0; i < parameters.count; i++) {
        const struct tensor *parameter = parameters.at[i];
        if (!parameter)
            continue;
        bool mixed = parameter->dtype == DTYPE_FLOAT32 && dtype_in(input->dtype, HALF_FLOATS);
        if (dtype == DTYPE_NONE)
            dtype = mixed ? DTYPE_FLOAT32 : input->dtype;

        /* The kernels' checks depend on the path taken; the references promote any floats. */
        decline_if(r, fake_checks(r) ? !is_floating(parameter->dtype) : parameter->dtype != dtype,
                   "%s is %s, but the input is %s", name_of(r, parameter),
                   dtype_name(parameter->dtype), dtype_name(input->dtype));
    }
    return dtype == DTYPE_NONE ? input->dtype : dtype;
}

void check_gradient(struct rule *r, const struct tensor *grad, const struct tensor *input)
{
    bool fits = fake_checks(r) ? is_floating(grad->dtype) : grad->dtype == input->dtype;
    decline_if(r, !fits || !same_size(grad, input), "%s does not have the size and dtype of %s",
               name_of(r, grad), name_of(r, input));
}

const struct tensor *combined(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    return b ? promoted(r, OPERANDS(a, b)) : a;
}

struct tensor *output_if(struct rule *r, bool wanted, struct ints size, enum dtype dtype)
{
    return output_scratch(r, wanted ? scratch(r, size, dtype) : NULL);
}

const int64_t *output_mask(struct rule *r, int count)
{
    struct ints mask = named_arg(r, "output_mask")->ints;
    decline_if(r, mask.count != count, "output_mask must have %d elements", count);
    return mask.at;
}

void note_mixed_dtypes(struct rule *r)
{
    for (int i = 1; i < r->call->positional_tensor_count; i++) {
        bool is_mixed = r->call->tensors[i]->dtype != r->call->tensors[0]->dtype;
        decline_if(r, is_mixed && is_sharded(r) && target_of(r, 0),
                   "FakeTensor may refuse the dtypes of out");
        fake_may_differ_if(r, is_mixed && !off_cpu(r));
    }
}
