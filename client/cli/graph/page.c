#include "client/cli/graph/page.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"

#include <stdio.h>

/* Made by page/embed.py: what stands before the data, and after it. */
extern const char page_start[], page_end[];

/* Layers repeat, so the page holds each value once, and its steps hold indexes. */
struct pool {
    json_t *values, *indexes;
};

/* Takes the value. */
static json_t *pooled(struct pool *pool, json_t *value)
{
    char *key = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_t *index = json_object_get(pool->indexes, key);
    if (!index) {
        index = json_integer((json_int_t)json_array_size(pool->values));
        json_object_set_new(pool->indexes, key, index);
        json_array_append(pool->values, value);
    }
    free(key);
    json_decref(value);
    return json_incref(index);
}

/* [name, op, module, phase, then each operand's source: a step, or an input's name] */
static json_t *step_data(struct pool *pool, const struct step *step)
{
    json_t *data =
        json_pack("[s ooo]", step->name, pooled(pool, json_string(step->op ?: "")),
                  pooled(pool, json_string(step->module)), pooled(pool, json_string(step->phase)));
    for (int k = 0; k < step->operand_count; k++) {
        const struct operand *operand = &step->operands[k];
        json_array_append_new(data, operand->step == NO_STEP ? json_string(operand->source)
                                                             : json_integer(operand->step));
    }
    return data;
}

/* [[[name, tensor, given, chosen]...], [[tensor, placements, local size]...]] */
static json_t *signature(const struct model *model, const json_t *result, int s)
{
    json_t *operands = json_array(), *outputs = json_array(), *output;
    for (int k = 0; k < model->steps[s].operand_count; k++) {
        const struct operand *operand = &model->steps[s].operands[k];
        const json_t *tensor = operand_tensor(result, operand);
        json_array_append_new(operands,
                              json_pack("[s ooo]", operand->name, describe_tensor(tensor),
                                        describe_list(json_object_get(tensor, "placements")),
                                        describe_list(chosen_placements(model, result, s, k))));
    }
    size_t i;
    json_array_foreach (json_object_get(step_reply(model, result, s), "outputs"), i, output)
        json_array_append_new(outputs,
                              json_pack("[ooo?]", describe_tensor(output),
                                        describe_list(json_object_get(output, "placements")),
                                        describe_sizes(json_object_get(output, "local_size"))));
    return json_pack("[oo]", operands, outputs);
}

static json_t *plan_data(struct pool *pool, const struct model *model, json_t *plan)
{
    const json_t *error = json_object_get(plan, "error");
    if (error)
        return json_pack("{ss so}", "mesh", string_at(plan, "mesh"), "error",
                         describe_error(error));
    json_t *data = json_copy(plan), *signatures = json_array(), *live = json_array();
    json_object_del(data, "nodes");
    json_object_del(data, "outputs");
    for (int s = 0; s < model->step_count; s++) {
        json_array_append_new(signatures, pooled(pool, signature(model, plan, s)));
        if (s < model->node_count)
            json_array_append_new(
                live, json_integer(integer_at(step_reply(model, plan, s), "live_bytes")));
    }
    json_object_set_new(data, "signatures", signatures);
    json_object_set_new(data, "live", live);
    return data;
}

static json_t *page_data(const char *title, const struct model *model, const json_t *plans)
{
    json_auto_t *indexes = json_object();
    struct pool pool = {json_array(), indexes};
    json_t *steps = json_array(), *plan_list = json_array();
    for (int s = 0; s < model->step_count; s++)
        json_array_append_new(steps, step_data(&pool, &model->steps[s]));
    for (size_t p = 0; p < json_array_size(plans); p++)
        json_array_append_new(plan_list, plan_data(&pool, model, json_array_get(plans, p)));
    json_int_t inputs = (json_int_t)json_object_size(json_object_get(model->graph, "inputs"));
    return json_pack("{ss si sI so so so}", "title", title, "nodeCount", model->node_count,
                     "inputCount", inputs, "pool", pool.values, "steps", steps, "plans", plan_list);
}

/* In JSON these can only be inside strings. With them escaped, no name can end the script element.
 */
static int write_escaped(const char *text, size_t length, void *file)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '<' || text[i] == '>' || text[i] == '&')
            fprintf(file, "\\u%04x", text[i]);
        else
            putc_unlocked(text[i], file);
    }
    return 0;
}

bool write_page(const char *path, const char *title, const struct model *model, const json_t *plans)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return !complain("cannot write %s: %m", path);
    json_auto_t *data = page_data(title, model, plans);
    fputs(page_start, file);
    json_dump_callback(data, write_escaped, file, JSON_COMPACT | JSON_REAL_PRECISION(9));
    fputs(page_end, file);
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) || !complain("cannot write %s: %m", path);
}
