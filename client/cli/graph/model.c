#include "client/cli/graph/model.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"
#include "client/cli/overload.h"
#include "client/cli/spelling.h"

#include <stdio.h>

static void tidy_node(struct tidier *tidier, json_t *node)
{
    respell_op(json_object_get(node, "op"));
    const char *name = string_at(node, "op");
    if (strchr(name, '.') == strrchr(name, '.')) {
        /* Any tensor tells the overloads apart as well as the one that a reference stands for. */
        json_auto_t *call = json_deep_copy(node);
        json_object_del(call, "name"); /* a request has none of these */
        json_object_del(call, "module");
        json_object_del(call, "phase");
        json_object_del(call, "holds");
        json_object_del(call, "local");
        json_auto_t *arguments = tensor_arguments(tidier, call);
        json_auto_t *stand_in = json_pack("{s[] ss}", "size", "dtype", "float32");
        for (size_t i = 0; i < json_array_size(arguments); i++) {
            json_t *tensor = json_object_get(json_array_get(arguments, i), "tensor");
            json_object_clear(tensor);
            json_object_update(tensor, stand_in);
        }
        char hint[NOTE_BYTES];
        resolve_op(tidier, call, hint);
        json_object_set(node, "op", json_object_get(call, "op"));
        name = string_at(node, "op");
    }
    const struct op *op = tidier_find(tidier, name);
    if (op)
        respell_arguments(op->schema, node);
}

static struct operand follow(const struct model *model, const json_t *steps_by_name,
                             const char *name, const json_t *value)
{
    const json_t *placements = json_object_get(value, "placements");
    for (size_t i = 0; i < json_array_size(placements); i++)
        respell_placement(json_array_get(placements, i));
    struct operand operand = {name, string_at(value, "ref"), NO_STEP, .tensor = value};
    if (!json_object_get(value, "ref"))
        return operand;
    operand.asked = placements;
    operand.is_gradient = json_object_get(value, "gradient_of");
    const json_t *step = json_object_get(steps_by_name, operand.source);
    operand.step = step ? (int)json_integer_value(step) : NO_STEP;
    operand.output = (int)integer_at(value, "output");
    operand.tensor = json_object_get(json_object_get(model->graph, "inputs"), operand.source);
    return operand;
}

static void add_node(struct model *model, struct tidier *tidier, json_t *steps_by_name,
                     json_t *node)
{
    tidy_node(tidier, node);
    json_t *arguments = tensor_arguments(tidier, node);
    json_array_append_new(model->arguments, arguments);
    struct step step = {
        .name = string_at(node, "name"),
        .op = string_at(node, "op"),
        .module = string_at(node, "module"),
        .phase = string_at(node, "phase"),
        .operand_count = (int)json_array_size(arguments),
        .operands = allocate_zeroed(json_array_size(arguments), sizeof(struct operand)),
    };
    for (int i = 0; i < step.operand_count; i++) {
        const json_t *argument = json_array_get(arguments, i);
        step.operands[i] = follow(model, steps_by_name, string_at(argument, "name"),
                                  json_object_get(argument, "tensor"));
    }
    json_object_set_new(steps_by_name, step.name, json_integer(model->step_count));
    model->steps[model->step_count++] = step;
}

static void add_output(struct model *model, const json_t *steps_by_name, const json_t *output)
{
    struct operand *operand = allocate_zeroed(1, sizeof *operand);
    *operand = follow(model, steps_by_name, "", output);
    model->steps[model->step_count++] = (struct step){
        .name = json_string_value(json_object_get(output, "name")) ?: operand->source,
        .module = operand->step == NO_STEP ? "" : model->steps[operand->step].module,
        .phase = "outputs",
        .operand_count = 1,
        .operands = operand,
    };
}

bool model_init(struct model *model, json_t *graph, char note[NOTE_BYTES])
{
    *model = (struct model){.graph = json_incref(graph), .arguments = json_array()};
    const json_t *nodes = json_object_get(graph, "nodes"),
                 *outputs = json_object_get(graph, "outputs");
    if (!json_is_array(nodes)) {
        snprintf(note, NOTE_BYTES, "%s",
                 json_object_get(graph, "op")
                     ? "this is a request, which `shardprop explain` takes, and not a graph"
                     : "a graph is a JSON object with a list of \"nodes\", such as "
                       "shardprop.torch.capture() returns");
        return false;
    }
    struct tidier tidier;
    tidier_init(&tidier);
    tidier_follow(&tidier, graph);
    tidy_parts(graph, "inputs");
    json_auto_t *steps_by_name = json_object();
    model->node_count = (int)json_array_size(nodes);
    model->steps =
        allocate_zeroed(model->node_count + json_array_size(outputs), sizeof(struct step));
    for (int i = 0; i < model->node_count; i++)
        add_node(model, &tidier, steps_by_name, json_array_get(nodes, i));
    for (size_t i = 0; i < json_array_size(outputs); i++)
        add_output(model, steps_by_name, json_array_get(outputs, i));
    tidier_destroy(&tidier);
    return true;
}

void model_destroy(struct model *model)
{
    for (int i = 0; i < model->step_count; i++)
        free(model->steps[i].operands);
    free(model->steps);
    json_decref(model->arguments);
    json_decref(model->graph);
}

const json_t *step_reply(const struct model *model, const json_t *result, int step)
{
    return step < model->node_count
               ? json_array_get(json_object_get(result, "nodes"), step)
               : json_array_get(json_object_get(result, "outputs"), step - model->node_count);
}

const json_t *operand_tensor(const json_t *result, const struct operand *operand)
{
    if (operand->step == NO_STEP)
        return operand->tensor;
    const json_t *reply = json_array_get(json_object_get(result, "nodes"), operand->step);
    return json_array_get(json_object_get(reply, "outputs"), operand->output);
}

const json_t *chosen_placements(const struct model *model, const json_t *result, int step,
                                int operand)
{
    const json_t *reply = step_reply(model, result, step);
    if (step < model->node_count)
        reply = json_array_get(json_object_get(reply, "inputs"), operand);
    return json_object_get(reply, "placements");
}

json_t *describe_node_error(const struct model *model, const json_t *error)
{
    json_auto_t *message = describe_error(error);
    for (int i = 0; i < model->node_count; i++) {
        const struct step *node = &model->steps[i];
        if (*node->module && !strcmp(node->name, string_at(error, "node")))
            return json_sprintf("in %s, %s", node->module, json_string_value(message));
    }
    return json_incref(message);
}

json_t *short_op_name(const char *op)
{
    const char *overload = strrchr(op, '.');
    struct text name = {op, overload ? (size_t)(overload - op) : strlen(op)};
    text_skip(&name, "aten.");
    return json_stringn(name.at, name.length);
}
