#include "core/foreach/foreach.h"

#include "core/foreach/elements.h"
#include "core/foreach/lists.h"
#include "core/meta/mesh_placements.h"
#include "core/ops/pointwise/pointwise.h"

static bool is_op(const struct op *op, const char *name)
{
    return strcmp(op->schema->name, name) == 0;
}

/* DTensor derives a list op's strategy from the functional op, also where it works in place. */
static const struct op_row *sharding_row(const struct op *op)
{
    if (!op->element || is_op(op, "aten._foreach_zero_.default"))
        return op->schema->flags & SCHEMA_INPLACE ? &update_row : NULL;
    return op->element->base ? op->element->base->row : op->element->row;
}

bool foreach_covers(const struct op *op, bool sharded)
{
    if (!sharded)
        return !op->element || op->element->row;
    const struct op_row *row = sharding_row(op);
    bool returns_or_updates =
        !(op->schema->flags & SCHEMA_OUT) || (op->schema->flags & DTENSOR_STRATEGY);
    return returns_or_updates && row && (row->flags & SHARDS);
}

static int element_count(struct rule *list)
{
    const struct schema *schema = list->call->op->schema;
    int first = schema->parameters[0].type == TYPE_TENSORS ? 0 : 1;
    int count = list_arg(list, first).count;
    if (is_op(list->call->op->element, "aten.copy.default"))
        decline_if(list, !count || list_arg(list, 1).count != count,
                   "PyTorch does not check the lists' lengths");
    kernel_require(list, count > 0, "%s must have at least one tensor",
                   schema->parameters[first].name);
    for (int i = first + 1; i < list->call->given; i++)
        if (arg(list, i)->kind == VALUE_LIST)
            require_length(list, i, count);
    return count;
}

/* addcmul and addcdiv can take their numbers from a tensor. Only its dtype can matter here. */
static struct value number_from(struct rule *list, const struct tensor *scalars, int count)
{
    decline_if(list, is_sharded(list), "scalars is a sharded tensor");
    require(list, scalars->device.type == DEVICE_CPU, "scalars must be on the CPU");
    require(list, ints_equal(sizes_of(scalars), INTS(count)) && is_contiguous(scalars),
            "scalars must be contiguous and have size [%d]", count);
    decline_if(list, !dtype_in(scalars->dtype, ORDERED),
               "whether scalars fits depends on its values");
    return (struct value){.kind = VALUE_INT, .integer = 1};
}

static const struct value *element_args(struct rule *list, int count)
{
    const struct schema *schema = list->call->op->schema;
    struct value *args = NEW(list->scope, struct value, schema->parameter_count);
    for (int i = 0; i < schema->parameter_count; i++) {
        args[i] = *arg(list, i);
        if (schema->parameters[i].type != TYPE_TENSOR)
            continue;
        const struct tensor *tensor = tensor_arg(list, i);
        if (strcmp(schema->parameters[i].name, "scalars") == 0)
            args[i] = number_from(list, tensor, count);
        else
            require(list, tensor->ndim == 0, "%s must have no dimensions, but has %d",
                    name_of(list, tensor), tensor->ndim);
    }
    return args;
}

static const struct op_row *element_row(struct rule *list)
{
    const struct op *op = list->call->op;
    if (!is_sharded(list))
        return op->element->row;
    if (!is_op(op, "aten._foreach_clamp_min_.Scalar") &&
        !is_op(op, "aten._foreach_clamp_max_.Scalar"))
        return sharding_row(op);
    /* These two have partial rules that the per-tensor ops lack. */
    struct pointwise_row *row = NEW(list->scope, struct pointwise_row, 1);
    *row = (struct pointwise_row){*sharding_row(op), .partials = RISING};
    return &row->op;
}

static struct values results_of(struct rule *list, const struct element_answer *const *answers,
                                int count)
{
    struct values results = {count, NEW(list->scope, struct value, count)};
    struct tensor *tensors = NEW(list->scope, struct tensor, count);
    for (int i = 0; i < count; i++) {
        tensors[i] = *answers[i]->result;
        results.at[i] = tensor_value(&tensors[i]);
    }
    return results;
}

/* The position of a tensor beside the lists that elements want in different places, or 0. */
static int disputed_arg(struct rule *list, const struct element_answer *const *answers, int count)
{
    for (int i = 1; i < list->call->given; i++) {
        const struct tensor *shared = optional_tensor_arg(list, i);
        for (int e = 1; shared && e < count; e++)
            if (!equal_placements(answers[0]->inputs[i].placements,
                                  answers[e]->inputs[i].placements, mesh_of(list, shared)->ndim))
                return i;
    }
    return 0;
}

static void map_elements(struct rule *list, struct reply *reply)
{
    const struct op *op = list->call->op;
    int count = element_count(list);
    if (is_op(op, "aten._foreach_zero.default"))
        layout_varies_unless_plain(list);
    struct element_plan plan = {
        .schema = op->element->schema,
        .row = element_row(list),
        .args = element_args(list, count),
        .free_mesh_arg = -1,
        .keeps_offset = is_op(op->element, "aten.copy.default"),
        .refusals_are_unsure =
            fake_checks(list) && is_op(op->element, "aten.linalg_vector_norm.default"),
    };
    if (up_to(list, TORCH_2_15) && named_arg(list, "dtype")->kind != VALUE_NIL)
        plan.fault = "dtype would be taken for a dimension";
    const struct element_answer *const *answers = answer_elements(list, &plan, count);
    plan.replicated_arg = is_sharded(list) ? disputed_arg(list, answers, count) : 0;
    if (plan.replicated_arg) {
        plan.fault = "one tensor serves all elements, but they need it under different placements";
        answers = answer_elements(list, &plan, count);
    }
    if (op->schema->flags & SCHEMA_OUT)
        copy_to_outs(list, results_of(list, answers, count));
    else if (!(op->schema->flags & SCHEMA_INPLACE))
        reply->outputs = results_of(list, answers, count);
    if (is_sharded(list)) {
        list_input_specs(list, answers, reply);
        settle_output_specs(list, reply->outputs);
    }
}

void foreach_propagate(struct scope *scope, const struct setting *setting, const struct call *call,
                       struct reply *reply)
{
    struct rule list = {.scope = scope, .setting = setting, .call = call};
    if (call->tensor_count)
        list.device = call->tensors[0]->device;
    if (call->op->element)
        map_elements(&list, reply);
    else
        optimizer_propagate(&list, reply);
    reply->changed = list.changed;
    reply->correction = list.correction;
}
