#include "core/ops/pointwise/pointwise.h"

enum { MAX_STEP_OPERANDS = 4 };

static struct tensor *run_step(struct rule *r, const char **cursor,
                               const struct tensor *const *operands, enum dtype dtype)
{
    const struct tensor *parts[MAX_STEP_OPERANDS];
    int count = 0;
    for (char symbol; (symbol = *(*cursor)++) && symbol != ')'; count++) {
        if (symbol == '(')
            parts[count] = run_step(r, cursor, operands, dtype);
        else
            parts[count] = symbol == 'z' ? scratch(r, NO_INTS, dtype) : operands[symbol - '0'];
    }
    return elementwise(r, (struct operands){count, parts}, DTYPE_NONE, dtype);
}

/* In 4 and 5 dimensions, the strides of those of size 1 tell channels-last from contiguous. Each
 * step may shuffle them anew, so with steps left out, an order that one more would change is not
 * certain. */
static void decline_if_reordered(struct rule *r, const struct tensor *before,
                                 const struct tensor *with)
{
    if ((before->ndim != 4 && before->ndim != 5) || numel(before) == 0)
        return;
    const struct tensor *after = elementwise(r, OPERANDS(before, with), DTYPE_NONE, before->dtype);
    decline_if(r,
               (before->stride[1] == 1 || after->stride[1] == 1) &&
                   !ints_equal(strides_of(before), strides_of(after)),
               "the strides of the dimensions of size 1 are not certain");
}

struct tensor *stepwise(struct rule *r, struct operands operands, enum dtype common,
                        enum dtype result, const char *steps)
{
    struct tensor *single = elementwise(r, operands, common, result);
    if (!steps || !follows_fake(r))
        return single;
    bool abridged = *steps == '~';
    steps += abridged;
    bool expands = *steps == '*', widens = *steps != '=';
    const struct tensor *prepared[MAX_STEP_OPERANDS] = {0};
    for (int i = 0; i < operands.count; i++) {
        prepared[i] = converted(r, operands.at[i], widens ? opmath_dtype(common) : common);
        if (expands && !stands_for_number(prepared[i]) && !same_size(prepared[i], single))
            prepared[i] = expanded(r, prepared[i], sizes_of(single));
    }
    steps += expands || !widens;
    struct tensor *last = run_step(r, &steps, prepared, result);
    for (int i = 0; abridged && i < operands.count; i++) {
        const struct tensor *operand = prepared[i];
        decline_if_reordered(r, is_dense(operand) ? operand : promoted(r, OPERANDS(operand)), NULL);
        decline_if_reordered(r, last, operand);
    }
    return last;
}

enum dtype computing_dtype(struct rule *r, struct operands operands)
{
    enum dtype common = result_type(r, operands);
    if (ROW(pointwise_row, r)->promotion == TO_FLOAT)
        common = inexact_dtype(r, common);
    require_kernel(r, common);
    return common;
}

void output_pointwise(struct rule *r, struct tensor *result)
{
    bool has_device = false;
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        has_device |= same_device(r->call->tensors[i]->device, r->device);
    decline_if(r, !has_device && r->device.type != DEVICE_CPU,
               "only the out argument is not on the CPU");
    output_scratch(r, result);
    offer_pointwise(r);
}

enum dtype pointwise(struct rule *r, struct operands operands, const char *steps)
{
    enum dtype common = computing_dtype(r, operands);
    enum dtype result = ROW(pointwise_row, r)->promotion == TO_BOOL ? DTYPE_BOOL : common;
    output_pointwise(r, stepwise(r, operands, common, result, steps));
    return common;
}

void unary(struct rule *r)
{
    pointwise(r, OPERANDS(tensor_arg(r, 0)), NULL);
}

void binary(struct rule *r)
{
    pointwise(r, OPERANDS(operand_arg(r, 0), operand_arg(r, 1)), NULL);
}

void unary_like_if_fake(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, parameter_at(r, 0)->type != TYPE_TENSOR);
    enum dtype dtype = computing_dtype(r, OPERANDS(self));
    output_pointwise(r,
                     elementwise(r, OPERANDS(self), follows_fake(r) ? DTYPE_NONE : dtype, dtype));
}

struct tensor *empty_like(struct rule *r, const struct tensor *input, enum dtype dtype)
{
    return follows_fake(r) ? elementwise(r, OPERANDS(input), DTYPE_NONE, dtype)
                           : scratch_like(r, input, dtype);
}

void decline_two_devices(struct rule *r)
{
    for (int i = 0; i < r->call->tensor_count; i++)
        decline_if(r, !same_device(r->call->tensors[i]->device, r->device),
                   "no rule covers arguments on two devices");
}

void require_fit(struct rule *r, int position, enum dtype dtype)
{
    if (number_fits(arg(r, position), follows_fake(r) ? opmath_dtype(dtype) : dtype))
        return;
    const char *name = parameter_at(r, position)->name;
    decline_if(r, numel(r->outputs[0]) == 0, "%s overflows %s", name, dtype_name(dtype));
    kernel_require(r, false, "%s overflows %s", name, dtype_name(dtype));
}

void decline_unfit_scalars(struct rule *r, enum dtype dtype)
{
    const struct schema *schema = r->call->op->schema;
    for (int i = 0; i < schema->parameter_count; i++)
        if (schema->parameters[i].type == TYPE_SCALAR)
            decline_if(r, arg(r, i)->kind == VALUE_COMPLEX || !number_fits(arg(r, i), dtype),
                       "%s does not fit %s", schema->parameters[i].name, dtype_name(dtype));
}
