#include "core/foreach/elements.h"

#include "core/foreach/memo.h"
#include "core/meta/apply.h"
#include "core/shard/budget.h"
#include "core/shard/choose.h"
#include "core/shard/placements.h"

enum { DTENSOR_FACTS = DTENSOR_STRATEGY | DTENSOR_DECOMPOSES | DTENSOR_UNEVEN | DTENSOR_FILTERED };

/* The searches of all elements share one budget, which grows with the list. */
enum { LIST_BUDGET = 4 * SEARCH_BUDGET, BUDGET_PER_ELEMENT = 1000 };

struct walk {
    struct rule *list;
    const struct element_plan *plan;
    int count, index;
    int64_t spent;
    const struct element_answer **answers;

    struct schema schema;
    struct op op;
    int *position_of; /* of each of the list op's arguments in the element's call, or -1 */

    struct scope work; /* for one element, so that memory does not grow with the rules' needs */
    struct call call;
    struct rule rule;
    struct choice choice;
};

/* A parameter goes to the one of the same name, or else to the one in the same place. */
static int element_position(const struct schema *list, int position, const struct schema *element)
{
    const struct parameter *parameter = &list->parameters[position];
    bool keyword_tensor = (parameter->flags & PARAMETER_KEYWORD) && parameter->type == TYPE_TENSOR;
    if ((parameter->flags & PARAMETER_OUT) || keyword_tensor)
        return -1;
    for (int i = 0; i < element->parameter_count; i++)
        if (strcmp(element->parameters[i].name, parameter->name) == 0)
            return i;
    return position;
}

static void prepare(struct walk *w)
{
    const struct schema *list = w->list->call->op->schema;
    w->schema = *w->plan->schema;
    w->schema.flags &= ~(DTENSOR_FACTS | SCHEMA_LIST);
    w->schema.flags |= list->flags & DTENSOR_FACTS;
    w->op = (struct op){.schema = &w->schema, .row = w->plan->row};
    w->position_of = NEW(w->list->scope, int, list->parameter_count);
    for (int i = 0; i < list->parameter_count; i++)
        w->position_of[i] = element_position(list, i, &w->schema);
}

static const struct value *entry(const struct walk *w, int position)
{
    static const struct value nil;
    const struct value *value = &w->plan->args[position];
    if (w->position_of[position] < 0)
        return &nil;
    if (value->kind != VALUE_LIST)
        return value;
    return value->list.count ? &value->list.at[w->index] : &nil;
}

static bool lies_apart(struct walk *w, int position)
{
    const struct tensor *tensor = entry(w, position)->tensor;
    if (position != w->plan->free_mesh_arg || tensor->spec.mesh == entry(w, 0)->tensor->spec.mesh)
        return false;
    for (int m = 0; m < mesh_of(w->list, tensor)->ndim; m++)
        if (tensor->spec.placements[m].kind != PLACE_REPLICATE)
            scope_fail(&w->work, ERROR_NO_SHARDING, "%s is on another mesh, and not replicated",
                       w->schema.parameters[position].name);
    return true;
}

static void bind_element(struct walk *w)
{
    struct value *args = NEW(&w->work, struct value, w->schema.parameter_count);
    w->call = (struct call){.op = &w->op, .args = args};
    for (int i = 0; i < w->schema.parameter_count; i++)
        if (w->schema.parameters[i].default_value)
            args[i] = *w->schema.parameters[i].default_value;

    for (int i = 0; i < w->list->call->op->schema->parameter_count; i++) {
        int position = w->position_of[i];
        const struct value *value = entry(w, i);
        if (position < 0 || (value->kind == VALUE_TENSOR && lies_apart(w, i)))
            continue;
        args[position] = *value;
        if (value->kind == VALUE_TENSOR) {
            args[position].tensor = NEW(&w->work, struct tensor, 1);
            *args[position].tensor = *value->tensor;
        }
        if (i < w->list->call->given && !(w->schema.parameters[position].flags & PARAMETER_KEYWORD))
            w->call.given = position + 1;
    }
    call_index_tensors(&w->work, &w->call);
}

static void run_element(struct scope *work, void *context)
{
    struct walk *w = context;
    bind_element(w);
    rule_apply(&w->rule, work, w->list->setting, &w->call);
    if (is_sharded(&w->rule))
        shard_choose(&w->rule, FIRST_CHEAPEST, &w->choice);
    decline_if(&w->rule, !w->rule.outputs[0], "there is no result");
}

static void *kept(struct walk *w, const void *array, size_t count, size_t size)
{
    void *copy = scope_alloc(w->list->scope, count, size);
    return count ? memcpy(copy, array, count * size) : copy;
}

/* No element op makes a MaskP of its own, so a mask's shape is the request's, and outlives `work`.
 */
static struct spec kept_spec(struct walk *w, struct spec spec)
{
    int ndim = w->list->setting->meshes[spec.mesh].ndim;
    spec.placements = kept(w, spec.placements, ndim, sizeof(struct placement));
    return spec;
}

static const struct tensor *kept_result(struct walk *w)
{
    struct tensor *result = kept(w, w->rule.outputs[0], 1, sizeof *result);
    result->size = kept(w, result->size, result->ndim, sizeof(int64_t));
    result->stride = kept(w, result->stride, result->ndim, sizeof(int64_t));
    if (is_sharded(w->list)) {
        result->spec = kept_spec(w, result->spec);
        result->local_size = kept(w, result->local_size, result->ndim, sizeof(int64_t));
    }
    return result;
}

static const struct spec *kept_inputs(struct walk *w)
{
    int count = w->list->call->given;
    struct spec *specs = NEW(w->list->scope, struct spec, count);
    for (int i = 0; i < count; i++) {
        if (entry(w, i)->kind != VALUE_TENSOR)
            continue;
        const struct tensor *bound = optional_tensor_arg(&w->rule, w->position_of[i]);
        specs[i] = bound ? kept_spec(w, w->choice.inputs[bound->slot]) : entry(w, i)->tensor->spec;
    }
    return specs;
}

static const struct element_answer *answer_element(struct walk *w)
{
    scope_reset(&w->work);
    if (!scope_try(&w->work, run_element, w)) {
        enum error_code code = w->work.error.code;
        scope_fail(w->list->scope,
                   code == ERROR_OP && w->plan->refusals_are_unsure ? ERROR_UNSUPPORTED : code,
                   "element %d, as %s: %s", w->index, w->schema.name, w->work.error.message);
    }
    struct element_answer *answer = NEW(w->list->scope, struct element_answer, 1);
    if (!(w->schema.flags & SCHEMA_INPLACE))
        answer->result = kept_result(w);
    if (is_sharded(w->list))
        answer->inputs = kept_inputs(w);
    w->spent += w->choice.spent;
    if (w->spent > LIST_BUDGET + (int64_t)BUDGET_PER_ELEMENT * w->count)
        scope_fail(w->list->scope, ERROR_LIMIT, "the elements up to %d exhaust the search budget",
                   w->index);
    return answer;
}

/* Where a written tensor shares memory with another, the answer depends on more than its key. */
static bool writes_shared_memory(const struct walk *w)
{
    if (!(w->schema.flags & SCHEMA_INPLACE) || is_sharded(w->list))
        return false;
    for (int i = 1; i < w->list->call->given; i++)
        if (entry(w, i)->kind == VALUE_TENSOR &&
            entry(w, i)->tensor->storage == entry(w, 0)->tensor->storage)
            return true;
    return false;
}

static void walk_elements(struct scope *scope, void *context)
{
    struct walk *w = context;
    struct memo memo;
    memo_init(&memo, scope, w->list->setting, w->count, w->list->call->given);
    for (w->index = 0; w->index < w->count; w->index++) {
        if (w->plan->keeps_offset || writes_shared_memory(w)) {
            w->answers[w->index] = answer_element(w);
            continue;
        }
        for (int i = 0; i < w->list->call->given; i++)
            if (w->plan->args[i].kind == VALUE_LIST)
                memo_add_to_key(&memo, entry(w, i));
        const void **known = memo_find(&memo);
        if (!*known)
            *known = answer_element(w);
        w->answers[w->index] = *known;
    }
}

const struct element_answer *const *answer_elements(struct rule *list,
                                                    const struct element_plan *plan, int count)
{
    struct walk w = {.list = list, .plan = plan, .count = count};
    w.answers = NEW(list->scope, const struct element_answer *, count);
    prepare(&w);
    bool answered = scope_try(list->scope, walk_elements, &w);
    scope_destroy(&w.work);
    if (!answered)
        scope_refail(list->scope, "%s", "");
    return w.answers;
}

static void apply_vote(const struct rule *list, enum strided_vote vote, struct spec *spec)
{
    if (vote != NO_STRIDED_INPUT &&
        has_strided_shard(spec->placements, list->setting->meshes[spec->mesh].ndim))
        spec->strided_as_order = vote == STRIDED_AS_ORDER;
}

void list_input_specs(struct rule *list, const struct element_answer *const *answers,
                      struct reply *reply)
{
    const struct call *call = list->call;
    reply->input_count = call->positional_tensor_count;
    reply->inputs = NEW(list->scope, struct spec, reply->input_count);
    bool moves = false;
    for (int i = 0; i < call->given; i++) {
        /* A tensor outside the lists goes where the first element wants it. */
        struct values entries = elements_of(&call->args[i]);
        for (int e = 0; e < entries.count && entries.at[e].kind == VALUE_TENSOR; e++) {
            const struct tensor *input = entries.at[e].tensor;
            reply->inputs[input->slot] = answers[e]->inputs[i];
            moves =
                moves || !equal_placements(input->spec.placements, answers[e]->inputs[i].placements,
                                           mesh_of(list, input)->ndim);
        }
    }
    enum strided_vote vote = strided_vote(list->setting, call);
    for (int slot = 0; slot < reply->input_count; slot++) {
        if (moves)
            apply_vote(list, vote, &reply->inputs[slot]);
        else
            reply->inputs[slot] = call->tensors[slot]->spec;
    }
}

void settle_output_specs(struct rule *list, struct values outputs)
{
    enum strided_vote vote = strided_vote(list->setting, list->call);
    for (int i = 0; i < outputs.count; i++)
        apply_vote(list, vote, &outputs.at[i].tensor->spec);
}
