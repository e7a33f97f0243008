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
        decline_if(r, follows_fake(r) ? !is_floating(parameter->dtype) : parameter->dtype != dtype,
                   "%s is %s, but the input is %s", name_of(r, parameter),
                   dtype_name(parameter->dtype), dtype_name(input->dtype));
    }
    return dtype == DTYPE_NONE ? input->dtype : dtype;
}

void check_gradient(struct rule *r, const struct tensor *grad, const struct tensor *input)
{
    bool fits = follows_fake(r) ? is_floating(grad->dtype) : grad->dtype == input->dtype;
    decline_if(r, !fits || !same_size(grad, input), "%s does not have the size and dtype of %s",
               name_of(r, grad), name_of(r, input));
}

const struct tensor *combined(struct rule *r, const struct tensor *a, const struct tensor *b)
{
    return b ? promoted(r, OPERANDS(a, b)) : a;
}

const struct tensor *along_channels(struct rule *r, const struct tensor *vector,
                                    const struct tensor *input)
{
    if (!vector)
        return NULL;
    int64_t size[MAX_DIMS], stride[MAX_DIMS];
    for (int d = 0; d < input->ndim - 1; d++) {
        size[d] = d ? 1 : vector->size[0];
        stride[d] = d ? 1 : vector->stride[0];
    }
    return scratch_view(r, vector, (struct ints){input->ndim - 1, size},
                        (struct ints){input->ndim - 1, stride});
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
