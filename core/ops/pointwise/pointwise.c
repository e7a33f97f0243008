#include "core/ops/pointwise/pointwise.h"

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
    holds_for_symbols(r);
    bool has_device = false;
    for (int i = 0; i < r->call->positional_tensor_count; i++)
        has_device |= same_device(r->call->tensors[i]->device, r->device);
    decline_if(r, !has_device && r->device.type != DEVICE_CPU,
               "only the out argument is not on the CPU");
    output_scratch(r, result);
    note_operand_orders(r, result);
    offer_pointwise(r);
}

enum dtype pointwise(struct rule *r, struct operands operands)
{
    enum dtype common = computing_dtype(r, operands);
    enum dtype result = ROW(pointwise_row, r)->promotion == TO_BOOL ? DTYPE_BOOL : common;
    output_pointwise(r, elementwise(r, operands, common, result));
    return common;
}

void unary(struct rule *r)
{
    pointwise(r, OPERANDS(tensor_arg(r, 0)));
}

void binary(struct rule *r)
{
    pointwise(r, OPERANDS(operand_arg(r, 0), operand_arg(r, 1)));
}

void decline_two_devices(struct rule *r)
{
    for (int i = 0; i < r->call->tensor_count; i++)
        decline_if(r, !same_device(r->call->tensors[i]->device, r->device),
                   "no rule covers arguments on two devices");
}

void require_fit(struct rule *r, int position, enum dtype dtype)
{
    if (number_fits(arg(r, position), fake_checks(r) ? opmath_dtype(dtype) : dtype))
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
