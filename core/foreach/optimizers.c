/* The fused optimizers, and unscaling gradients. */
#include "core/foreach/elements.h"
#include "core/foreach/lists.h"
#include "core/ops/pointwise/pointwise.h"

static bool is_named(const struct rule *list, int position, const char *name)
{
    return strcmp(parameter_at(list, position)->name, name) == 0;
}

static int list_count(const struct rule *list)
{
    int count = 0;
    while (parameter_at(list, count)->type == TYPE_TENSORS)
        count++;
    return count;
}

/* A step returns at once if found_inf holds 1, so with that given its refusals depend on values. */
#define step_require(list, condition, ...)                                             \
    (decline_if(list, !(condition) && named_arg(list, "found_inf")->kind != VALUE_NIL, \
                __VA_ARGS__),                                                          \
     kernel_require(list, condition, __VA_ARGS__))

static void check_factor(struct rule *list, const char *name, bool must_be_float32)
{
    const struct value *value = named_arg(list, name);
    if (value->kind != VALUE_TENSOR)
        return;
    decline_if(list, numel(value->tensor) != 1 || !dtype_in(value->tensor->dtype, ORDERED),
               "%s is not one real number", name);
    decline_if(list,
               value->tensor->device.type != DEVICE_CPU &&
                   !same_device(value->tensor->device, list->device),
               "%s is on another device than self", name);
    if (is_sharded_along(list, value->tensor, ~(dim_set)0) || has_partial(list, value->tensor))
        refuse_untrue(list, "each rank would use its own part of a factor",
                      scope_format(list->scope,
                                   "%s is not replicated; redistribute it to Replicate first",
                                   name));
    kernel_require(list, !must_be_float32 || value->tensor->dtype == DTYPE_FLOAT32,
                   "%s is %s, not float32", name, dtype_name(value->tensor->dtype));
}

static void check_state(struct rule *list, const struct tensor *state, const struct tensor *self)
{
    /* The kernel does not look, and would read out of bounds. */
    decline_if(list, !same_size(state, self) || !same_device(state->device, self->device),
               "%s has another size or device than %s", name_of(list, state), name_of(list, self));
    if (self->device.type == DEVICE_CPU)
        step_require(list, state->dtype == self->dtype, "%s is %s, but %s is %s",
                     name_of(list, state), dtype_name(state->dtype), name_of(list, self),
                     dtype_name(self->dtype));
}

static bool is_unused(const struct rule *list, int position)
{
    if (is_named(list, position, "max_exp_avg_sqs"))
        return !named_arg(list, "amsgrad")->integer;
    return is_named(list, position, "momentum_buffer_list") &&
           named_arg(list, "momentum")->real == 0;
}

static void check_step(struct rule *list)
{
    check_factor(list, "grad_scale", true);
    check_factor(list, "found_inf", true);
    check_factor(list, "lr", false);
    struct values selves = list_arg(list, 0);
    for (int position = 1; position < list_count(list); position++) {
        struct values states = list_arg(list, position);
        int count = is_unused(list, position) ? 0 : selves.count;
        step_require(list, states.count == count, "%s has %d entries, but must have %d",
                     parameter_at(list, position)->name, states.count, count);
        bool steps = is_named(list, position, "state_steps");
        for (int i = 0; i < count; i++) {
            const struct tensor *state = states.at[i].tensor;
            if (steps)
                step_require(list, numel(state) == 1, "%s must have one element",
                             name_of(list, state));
            else
                check_state(list, state, selves.at[i].tensor);
        }
    }
    for (int i = 0; i < selves.count; i++) {
        const struct tensor *self = selves.at[i].tensor;
        step_require(list, dtype_in(self->dtype, FLOATS), "%s is %s, not floating",
                     name_of(list, self), dtype_name(self->dtype));
    }
}

static void check_unscaling(struct rule *list)
{
    struct values grads = list_arg(list, 0);
    for (int position = 1; position <= 2; position++) {
        const struct tensor *factor = tensor_arg(list, position);
        if (!grads.count && factor->device.type == DEVICE_CPU)
            continue;
        require(list, numel(factor) == 1, "%s must have one element", name_of(list, factor));
        kernel_require(list, factor->dtype == DTYPE_FLOAT32, "%s is %s, not float32",
                       name_of(list, factor), dtype_name(factor->dtype));
        check_factor(list, parameter_at(list, position)->name, true);
    }
    bool in_place = schema_has(list, SCHEMA_INPLACE);
    for (int i = 0; i < grads.count; i++) {
        const struct tensor *grad = grads.at[i].tensor;
        decline_if(list, !same_device(grad->device, list->device),
                   "%s is on another device than self[0]", name_of(list, grad));
        kernel_require(list, dtype_in(grad->dtype, FLOATS), "%s is %s, not floating",
                       name_of(list, grad), dtype_name(grad->dtype));
        kernel_require(list, !in_place || !overlaps_itself(grad),
                       "%s is written, but several of its elements share memory",
                       name_of(list, grad));
    }
}

/* The functional forms update clones. */
static struct value cloned(struct rule *list, const struct value *value)
{
    if (value->kind == VALUE_TENSOR) {
        const struct tensor *input = value->tensor;
        struct tensor *clone = scratch_like(list, input, input->dtype);
        clone->device = input->device;
        return tensor_value(clone);
    }
    struct values clones = {value->list.count, NEW(list->scope, struct value, value->list.count)};
    for (int i = 0; i < clones.count; i++)
        clones.at[i] = cloned(list, &value->list.at[i]);
    return (struct value){.kind = VALUE_LIST, .list = clones};
}

static void shard_updates(struct rule *list, struct reply *reply)
{
    struct element_plan plan = {list->call->op->schema, &update_row, list->call->args,
                                .free_mesh_arg = -1};
    int last = list_count(list) - 1, count = list_arg(list, 0).count;
    if (is_named(list, last, "state_steps"))
        plan.free_mesh_arg = last;
    decline_if(list, count == 0, "self is empty");
    list_input_specs(list, answer_elements(list, &plan, count), reply);
}

void optimizer_propagate(struct rule *list, struct reply *reply)
{
    const struct schema *schema = list->call->op->schema;
    for (int i = 0; i < list->call->tensor_count; i++) {
        const struct tensor *input = list->call->tensors[i];
        decline_if(list,
                   input->is_conj || input->is_neg ||
                       ((schema->flags & SCHEMA_OUT) && overlaps_itself(input)),
                   "no rule covers a view such as %s", name_of(list, input));
    }
    if (list_count(list) == 1)
        check_unscaling(list);
    else
        check_step(list);

    if (is_sharded(list))
        shard_updates(list, reply);
    else if (schema->return_count)
        layout_varies_unless_plain(list);
    if (schema->flags & SCHEMA_OUT)
        copy_to_outs(list, list_arg(list, 0));
    reply->outputs =
        (struct values){schema->return_count, NEW(list->scope, struct value, schema->return_count)};
    for (int i = 0; i < schema->return_count; i++)
        reply->outputs.at[i] = cloned(list, arg(list, i));
}
