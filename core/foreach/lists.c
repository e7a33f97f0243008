#include "core/foreach/lists.h"

#include "core/ops/pointwise/elementwise.h"

void require_length(struct rule *list, int position, int count)
{
    int length = list_arg(list, position).count;
    require(list, length == count, "%s has %d entries, but must have %d",
            parameter_at(list, position)->name, length, count);
}

static void copy_to_out(struct rule *list, const struct tensor *result, const struct tensor *out)
{
    require(list, result->dtype == out->dtype, "%s is %s, but its result is %s", name_of(list, out),
            dtype_name(out->dtype), dtype_name(result->dtype));
    decline_if(list, !same_device(result->device, out->device),
               "%s is on another device than its result", name_of(list, out));
    decline_if(list, out->is_conj || out->is_neg,
               "%s is a conjugate or negative view, and is written", name_of(list, out));
    if (same_size(result, out)) {
        kernel_require(list, !overlaps_itself(out),
                       "%s is written, but several of its elements share memory",
                       name_of(list, out));
        return;
    }
    struct tensor *resized = changed_input(list, out);
    set_sizes(list, resized, sizes_of(result), strides_of(result));
    set_format(resized, FORMAT_CONTIGUOUS);
}

void copy_to_outs(struct rule *list, struct values results)
{
    int position = list->call->op->schema->parameter_count - 1;
    require_length(list, position, results.count);
    struct values outs = list_arg(list, position);
    for (int i = 0; i < outs.count; i++)
        copy_to_out(list, results.at[i].tensor, outs.at[i].tensor);
    for (int i = 0; i < outs.count && list->changed.count; i++)
        decline_if(list, outs.at[i].tensor->is_input != outs.at[i].tensor,
                   "%s is also another argument, and outs are resized",
                   name_of(list, outs.at[i].tensor));
}

static void update(struct rule *r)
{
    output_input(r, tensor_arg(r, 0));
    offer_broadcast_splits(r);
    r->sharding.takes_empty_shards = true;
    for (int i = 1; i < r->call->given; i++) {
        const struct parameter *parameter = parameter_at(r, i);
        if (parameter->type == TYPE_TENSORS && (parameter->flags & PARAMETER_WRITTEN) &&
            strcmp(parameter->name, "grads") != 0)
            untrue_unless(r, optional_tensor_arg(r, i), STAYS, 0,
                          "a redistributed copy of the optimizer's state would be updated");
    }
}

const struct op_row update_row = {"update", update, .flags = SHARDS | RARE_DTYPES | MIXED_DEVICES};
