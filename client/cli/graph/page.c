#include "client/cli/graph/page.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"

#include <stdio.h>

/* Made by page/embed.py: what stands before the data, and after it. */
extern const char page_start[], page_end[];

void page_init(struct page *page, const struct model *model)
{
    *page = (struct page){model, json_array(), json_array(), json_object()};
}

void page_destroy(struct page *page)
{
    json_decref(page->plans);
    json_decref(page->pool);
    json_decref(page->pool_indexes);
}

/* Takes the value. */
static json_t *pooled(struct page *page, json_t *value)
{
    char *key = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_t *index = json_object_get(page->pool_indexes, key);
    if (!index) {
        index = json_integer((json_int_t)json_array_size(page->pool));
        json_object_set_new(page->pool_indexes, key, index);
        json_array_append(page->pool, value);
    }
    free(key);
    json_decref(value);
    return json_incref(index);
}

/* [name, op, module, phase, then each operand's source: a step, or an input's name] */
static json_t *step_data(struct page *page, const struct step *step)
{
    json_t *data =
        json_pack("[s ooo]", step->name, pooled(page, json_string(step->op ?: "")),
                  pooled(page, json_string(step->module)), pooled(page, json_string(step->phase)));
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

static json_t *plan_data(struct page *page, json_t *plan)
{
    const struct model *model = page->model;
    const json_t *error = json_object_get(plan, "error");
    if (error)
        return json_pack("{ss so}", "mesh", string_at(plan, "mesh"), "error",
                         describe_error(error));
    json_t *data = json_copy(plan), *signatures = json_array(), *live = json_array();
    json_object_del(data, "nodes");
    json_object_del(data, "outputs");
    for (int s = 0; s < model->step_count; s++) {
        json_array_append_new(signatures, pooled(page, signature(model, plan, s)));
        json_array_append(live, json_object_get(step_reply(model, plan, s), "live_bytes"));
    }
    json_object_set_new(data, "signatures", signatures);
    json_object_set_new(data, "live", live);
    return data;
}

void page_add_plan(struct page *page, json_t *plan)
{
    json_array_append_new(page->plans, plan_data(page, plan));
}

static json_t *page_data(struct page *page, const char *title)
{
    const struct model *model = page->model;
    json_t *steps = json_array();
    for (int s = 0; s < model->step_count; s++)
        json_array_append_new(steps, step_data(page, &model->steps[s]));
    int inputs = (int)json_object_size(json_object_get(model->graph, "inputs"));
    return json_pack("{ss si si sO so sO}", "title", title, "nodeCount", model->node_count,
                     "inputCount", inputs, "pool", page->pool, "steps", steps, "plans",
                     page->plans);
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

bool is_page(FILE *file)
{
    char head[512] = {0};
    return fread(head, 1, sizeof head - 1, file) &&
           strstr(head, "\n<title>shardprop</title>\n<style>");
}

bool page_write(struct page *page, const char *path, const char *title)
{
    json_auto_t *data = page_data(page, title);
    FILE *file = fopen(path, "we");
    if (!file)
        return !complain("cannot write %s: %m", path);
    fputs(page_start, file);
    json_dump_callback(data, write_escaped, file, JSON_COMPACT | JSON_REAL_PRECISION(9));
    fputs(page_end, file);
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) || !complain("cannot write %s: %m", path);
}
