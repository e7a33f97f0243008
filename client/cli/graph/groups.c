#include "client/cli/graph/groups.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"
#include "client/cli/graph/origins.h"
#include "client/cli/meshes.h"

#include <ctype.h>
#include <sys/param.h>

/* The fields in which a group's members may differ by their layers' numbers. */
static const char *const numbered[] = {"module", "argument", "output", "origin"};
enum { NUMBERED_COUNT = sizeof numbered / sizeof *numbered };

/* The length of a layer's number, or of the * in its place: "blocks.12.mlp", "expert_3", "self[7]"
 */
static size_t number_length(const char *start, const char *at)
{
    size_t length = *at == '*' ? 1 : strspn(at, "0123456789");
    return (at == start || strchr("._[ ", at[-1])) && strchr(".]", at[length]) ? length : 0;
}

/* Puts * for each number in which the names differ, or for every number if `other` is NULL. The
 * names are the same but for their numbers. */
static json_t *blur(const char *name, const char *other)
{
    char *pattern = allocate_zeroed(strlen(name) + 1, 1), *next = pattern;
    for (const char *at = name, *beside = other; *at;) {
        size_t length = number_length(name, at);
        size_t other_length = other && length ? number_length(other, beside) : 1;
        if (length && (!other || length != other_length || strncmp(at, beside, length) != 0))
            *next++ = '*';
        else
            next = mempcpy(next, at, length ?: 1);
        at += length ?: 1;
        beside = other ? beside + other_length : NULL;
    }
    json_t *string = json_string(pattern);
    free(pattern);
    return string;
}

static void blur_fields(json_t *group, const json_t *other)
{
    for (int i = 0; i < NUMBERED_COUNT; i++)
        if (json_object_get(group, numbered[i]))
            json_object_set_new(
                group, numbered[i],
                blur(string_at(group, numbered[i]), other ? string_at(other, numbered[i]) : NULL));
}

struct grouper {
    const struct model *model;
    const json_t *meshes, *result;
    struct origins *origins;
    json_t *groups; /* by their fields, blurred */
};

static json_t *describe_origin(const struct grouper *grouper, const struct operand *operand,
                               int dimension)
{
    const struct operand *origin = origin_of(grouper->origins, operand, dimension);
    if (!origin || !*origin->source)
        return NULL;
    const json_t *placements =
        json_object_get(operand_tensor(grouper->result, operand), "placements");
    const char *state = is_partial_on(placements, dimension) ? "partial" : "sharded";
    if (origin->step == NO_STEP)
        return json_sprintf("%s since the input %s", state, origin->source);
    const struct step *step = &grouper->model->steps[origin->step];
    bool by_plan =
        step->operand_count == 1 && (step->operands[0].asked || step->operands[0].is_gradient);
    json_auto_t *op = by_plan ? json_string("the plan placed it") : short_op_name(step->op);
    return json_sprintf("%s since %s%s%s", state, json_string_value(op),
                        *step->module ? " in " : "", step->module);
}

static json_t *describe_collective(const struct grouper *grouper, int s, const json_t *collective)
{
    static const struct operand unknown = {.name = "an argument", .source = "", .step = NO_STEP};
    const struct step *step = &grouper->model->steps[s];
    int k = (int)integer_at(collective, "input"), m = (int)integer_at(collective, "mesh_dim");
    const struct operand *operand =
        k >= 0 && k < step->operand_count ? &step->operands[k] : &unknown;
    const json_t *tensor = operand_tensor(grouper->result, operand);
    const json_t *chosen = chosen_placements(grouper->model, grouper->result, s, k);
    json_t *group = json_object();
    for (const char *const *key = (const char *const[]){"kind", "from", "to", NULL}; *key; key++)
        json_object_set(group, *key, json_object_get(collective, *key));
    json_object_set_new(
        group, "over", describe_mesh_dimension(grouper->meshes, integer_at(collective, "mesh"), m));
    json_object_set_new(group, "module", json_string(step->module));
    json_object_set_new(group, "phase", json_string(step->phase));
    if (step->op)
        json_object_update_new(group,
                               json_pack("{ss ss}", "op", step->op, "argument", operand->name));
    else
        json_object_set_new(group, "output", json_string(step->name));
    json_object_set_new(group, "tensor", describe_tensor(tensor));
    json_object_set_new(group, "given", describe_list(json_object_get(tensor, "placements")));
    json_object_set_new(group, "chosen", describe_list(chosen));
    json_object_set_new(group, "asked",
                        json_boolean(operand->is_gradient || json_equal(operand->asked, chosen)));
    json_object_set_new(group, "origin", describe_origin(grouper, operand, m));
    return group;
}

/* One of those that `totals.step` adds. */
static json_t *describe_added(const struct grouper *grouper, int s, const json_t *collective)
{
    const char *cause = string_at(collective, "cause");
    if (!strcmp(cause, "recomputation")) {
        json_t *group = describe_collective(grouper, s, collective);
        json_object_set_new(group, "phase", json_string(cause));
        return group;
    }
    const json_t *units = json_object_get(json_object_get(grouper->model->graph, "step"), "units");
    bool has_unit = json_object_get(collective, "unit"), gathers = !strcmp(cause, "parameters");
    const char *module =
        has_unit ? string_at(json_array_get(units, integer_at(collective, "unit")), "module") : "";
    return json_pack(
        "{sO so ss ss ss ss}", "kind", json_object_get(collective, "kind"), "over",
        describe_mesh_dimension(grouper->meshes, 0, integer_at(collective, "mesh_dim")), "module",
        module, "phase", gathers ? grouper->model->steps[s].phase : "backward", "tensor", cause,
        "why",
        gathers    ? "FSDP2 gathers the unit's parameters"
        : has_unit ? "FSDP2 averages the unit's gradients"
                   : "data parallelism averages each gradient");
}

/* Takes the fields. */
static void add_collective(struct grouper *grouper, int step, const json_t *collective,
                           json_t *described)
{
    json_auto_t *fields = described, *blurred = json_copy(fields);
    blur_fields(blurred, NULL);
    char *key = json_dumps(blurred, JSON_COMPACT);
    json_t *group = json_object_get(grouper->groups, key);
    if (group) {
        blur_fields(group, fields);
    } else {
        json_object_set(grouper->groups, key, group = fields);
        json_object_set_new(group, "steps", json_array());
    }
    free(key);
    json_object_set_new(group, "count", json_integer(integer_at(group, "count") + 1));
    json_int_t bytes;
    if (__builtin_add_overflow(integer_at(group, "bytes"), integer_at(collective, "bytes"), &bytes))
        bytes = INT64_MAX;
    json_object_set_new(group, "bytes", json_integer(bytes));
    json_object_set_new(group, "time_us",
                        json_real(number_at(group, "time_us") + number_at(collective, "time_us")));
    json_array_append_new(json_object_get(group, "steps"), json_integer(step));
}

static json_t *describe_need(const json_t *group)
{
    if (!json_object_get(group, "op"))
        return json_sprintf("%s must end", string_at(group, "output"));
    if (json_is_true(json_object_get(group, "asked")))
        return json_string("the plan asks for it");
    json_auto_t *op = short_op_name(string_at(group, "op"));
    return json_sprintf("%s needs %s", json_string_value(op), string_at(group, "argument"));
}

static json_t *describe_reason(const json_t *group)
{
    json_auto_t *need = describe_need(group);
    const char *given = string_at(group, "given");
    return json_sprintf("%s as %s, but it is %s", json_string_value(need),
                        string_at(group, "chosen"), *given ? given : "replicated");
}

struct ranked {
    json_t *group;
    double time_us;
    size_t order;
};

static int by_cost(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->time_us != b->time_us)
        return a->time_us > b->time_us ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static json_t *costliest_first(json_t *groups)
{
    struct ranked *ranked = allocate_zeroed(json_object_size(groups), sizeof *ranked);
    size_t count = 0;
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at), count++) {
        json_t *group = json_object_iter_value(at);
        if (!json_object_get(group, "why"))
            json_object_set_new(group, "why", describe_reason(group));
        ranked[count] = (struct ranked){group, number_at(group, "time_us"), count};
    }
    qsort(ranked, count, sizeof *ranked, by_cost);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(list, ranked[i].group);
    free(ranked);
    return list;
}

json_t *group_collectives(const struct model *model, const json_t *meshes, const json_t *result)
{
    json_auto_t *groups = json_object();
    struct grouper grouper = {model, meshes, result, trace_origins(model, result), groups};
    size_t i;
    json_t *collective;
    for (int step = 0; step < model->step_count; step++) {
        const json_t *collectives = json_object_get(step_reply(model, result, step), "collectives");
        json_array_foreach (collectives, i, collective)
            add_collective(&grouper, step, collective,
                           describe_collective(&grouper, step, collective));
    }
    const json_t *training = json_object_get(json_object_get(result, "totals"), "step");
    json_array_foreach (json_object_get(training, "collectives"), i, collective) {
        int step = (int)MIN(integer_at(collective, "stage"), model->step_count - 1);
        if (step >= 0)
            add_collective(&grouper, step, collective, describe_added(&grouper, step, collective));
    }
    free(grouper.origins);
    return costliest_first(groups);
}
