/* Mirrors expanded_foreach_strategy. */
#include "core/foreach/elements.h"

#include "core/base/budget.h"
#include "core/foreach/memo.h"
#include "core/meta/mesh_placements.h"
#include "core/rule/apply.h"
#include "core/shard/choose.h"

enum { DTENSOR_FACTS = DTENSOR_STRATEGY | DTENSOR_DECOMPOSES | DTENSOR_UNEVEN | DTENSOR_FILTERED };

/* The searches of all elements share one budget, which grows with the list. */
enum { LIST_BUDGET = 4 * SEARCH_BUDGET, BUDGET_PER_ELEMENT = 1000 };

struct element_loop {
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

static void prepare(struct element_loop *loop)
{
    const struct schema *list = loop->list->call->op->schema;
    loop->schema = *loop->plan->schema;
    loop->schema.flags &= ~(DTENSOR_FACTS | SCHEMA_LIST);
    loop->schema.flags |= list->flags & DTENSOR_FACTS;
    loop->op = (struct op){.schema = &loop->schema, .row = loop->plan->row};
    loop->position_of = NEW(loop->list->scope, int, list->parameter_count);
    for (int i = 0; i < list->parameter_count; i++)
        loop->position_of[i] = element_position(list, i, &loop->schema);
}

static const struct value *entry(const struct element_loop *loop, int position)
{
    static const struct value nil;
    const struct value *value = &loop->plan->args[position];
    if (loop->position_of[position] < 0)
        return &nil;
    if (value->kind != VALUE_LIST)
        return value;
    return value->list.count ? &value->list.at[loop->index] : &nil;
}

static bool lies_apart(struct element_loop *loop, int position)
{
    const struct tensor *tensor = entry(loop, position)->tensor;
    if (position != loop->plan->free_mesh_arg ||
        tensor->spec.mesh == entry(loop, 0)->tensor->spec.mesh)
        return false;
    for (int m = 0; m < mesh_of(loop->list, tensor)->ndim; m++)
        if (tensor->spec.placements[m].kind != PLACE_REPLICATE)
            scope_fail(&loop->work, ERROR_NO_SHARDING, "%s is on another mesh, and not replicated",
                       loop->schema.parameters[position].name);
    return true;
}

static void bind_element(struct element_loop *loop)
{
    struct value *args = NEW(&loop->work, struct value, loop->schema.parameter_count);
    loop->call = (struct call){.op = &loop->op, .args = args};
    for (int i = 0; i < loop->schema.parameter_count; i++)
        if (loop->schema.parameters[i].default_value)
            args[i] = *loop->schema.parameters[i].default_value;

    for (int i = 0; i < loop->list->call->op->schema->parameter_count; i++) {
        int position = loop->position_of[i];
        const struct value *value = entry(loop, i);
        if (position < 0 || (value->kind == VALUE_TENSOR && lies_apart(loop, i)))
            continue;
        args[position] = *value;
        if (value->kind == VALUE_TENSOR) {
            args[position].tensor = NEW(&loop->work, struct tensor, 1);
            *args[position].tensor = *value->tensor;
        }
        if (i < loop->list->call->given &&
            !(loop->schema.parameters[position].flags & PARAMETER_KEYWORD))
            loop->call.given = position + 1;
    }
    call_index_tensors(&loop->work, &loop->call);
}

static void run_element(struct scope *work, void *context)
{
    struct element_loop *loop = context;
    bind_element(loop);
    rule_apply(&loop->rule, work, loop->list->setting, &loop->call);
    if (is_sharded(&loop->rule)) {
        const struct element_plan *plan = loop->plan;
        if (plan->fault)
            depart(&loop->rule, DTENSOR_ERRS, plan->fault);
        if (plan->replicated_arg)
            untrue_unless(&loop->rule,
                          tensor_arg(&loop->rule, loop->position_of[plan->replicated_arg]),
                          REPLICATED_ONLY, 0, plan->fault);
        shard_choose(&loop->rule, FIRST_CHEAPEST, &loop->choice);
        add_correction(&loop->list->correction, loop->rule.correction);
    }
    decline_if(&loop->rule, !loop->rule.outputs[0], "there is no result");
}

static void *kept(struct element_loop *loop, const void *array, size_t count, size_t size)
{
    void *copy = scope_alloc(loop->list->scope, count, size);
    return count ? memcpy(copy, array, count * size) : copy;
}

/* No element op makes a MaskP of its own, so a mask's shape is the request's, and outlives `work`.
 */
static struct spec kept_spec(struct element_loop *loop, struct spec spec)
{
    int ndim = loop->list->setting->meshes[spec.mesh].ndim;
    spec.placements = kept(loop, spec.placements, ndim, sizeof(struct placement));
    return spec;
}

static const struct tensor *kept_result(struct element_loop *loop)
{
    struct tensor *result = kept(loop, loop->rule.outputs[0], 1, sizeof *result);
    result->size = kept(loop, result->size, result->ndim, sizeof(int64_t));
    result->stride = kept(loop, result->stride, result->ndim, sizeof(int64_t));
    if (is_sharded(loop->list)) {
        result->spec = kept_spec(loop, result->spec);
        result->local_size = kept(loop, result->local_size, result->ndim, sizeof(int64_t));
    }
    return result;
}

static const struct spec *kept_inputs(struct element_loop *loop)
{
    int count = loop->list->call->given;
    struct spec *specs = NEW(loop->list->scope, struct spec, count);
    for (int i = 0; i < count; i++) {
        if (entry(loop, i)->kind != VALUE_TENSOR)
            continue;
        const struct tensor *bound = optional_tensor_arg(&loop->rule, loop->position_of[i]);
        specs[i] = bound ? kept_spec(loop, loop->choice.inputs[bound->slot])
                         : entry(loop, i)->tensor->spec;
    }
    return specs;
}

static const struct element_answer *answer_element(struct element_loop *loop)
{
    scope_reset(&loop->work);
    if (!scope_try(&loop->work, run_element, loop)) {
        struct error *error = &loop->list->scope->error;
        *error = loop->work.error;
        if (error->code == ERROR_OP && loop->plan->refusals_are_unsure)
            error->code = ERROR_UNSUPPORTED;
        scope_refail(loop->list->scope, "element %d, as %s: ", loop->index, loop->schema.name);
    }
    struct element_answer *answer = NEW(loop->list->scope, struct element_answer, 1);
    if (!(loop->schema.flags & SCHEMA_INPLACE))
        answer->result = kept_result(loop);
    if (is_sharded(loop->list))
        answer->inputs = kept_inputs(loop);
    loop->spent += loop->choice.spent;
    if (loop->spent > LIST_BUDGET + (int64_t)BUDGET_PER_ELEMENT * loop->count)
        scope_fail(loop->list->scope, ERROR_LIMIT,
                   "the elements up to %d exhaust the search budget", loop->index);
    return answer;
}

/* Where a written tensor shares memory with another, the answer depends on more than its key. */
static bool writes_shared_memory(const struct element_loop *loop)
{
    if (!(loop->schema.flags & SCHEMA_INPLACE) || is_sharded(loop->list))
        return false;
    for (int i = 1; i < loop->list->call->given; i++)
        if (entry(loop, i)->kind == VALUE_TENSOR &&
            entry(loop, i)->tensor->storage == entry(loop, 0)->tensor->storage)
            return true;
    return false;
}

static void answer_each(struct scope *scope, void *context)
{
    struct element_loop *loop = context;
    struct memo memo;
    memo_init(&memo, scope, loop->list->setting, loop->list->call->given);
    for (loop->index = 0; loop->index < loop->count; loop->index++) {
        if (loop->plan->keeps_offset || writes_shared_memory(loop)) {
            loop->answers[loop->index] = answer_element(loop);
            continue;
        }
        for (int i = 0; i < loop->list->call->given; i++)
            if (loop->plan->args[i].kind == VALUE_LIST)
                memo_add_to_key(&memo, entry(loop, i));
        const void **known = memo_find(&memo);
        if (!*known)
            *known = answer_element(loop);
        loop->answers[loop->index] = *known;
    }
}

const struct element_answer *const *answer_elements(struct rule *list,
                                                    const struct element_plan *plan, int count)
{
    struct element_loop loop = {.list = list, .plan = plan, .count = count};
    loop.answers = NEW(list->scope, const struct element_answer *, count);
    prepare(&loop);
    bool answered = scope_try(list->scope, answer_each, &loop);
    scope_destroy(&loop.work);
    if (!answered)
        scope_refail(list->scope, "%s", "");
    return loop.answers;
}

static void apply_meaning(const struct rule *list, enum strided_meaning meaning, struct spec *spec)
{
    if (meaning != NO_STRIDED_INPUT &&
        has_strided_shard(spec->placements, list->setting->meshes[spec->mesh].ndim))
        spec->strided_as_order = meaning == STRIDED_AS_ORDER;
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
    enum strided_meaning meaning = strided_meaning(list->setting, call);
    for (int slot = 0; slot < reply->input_count; slot++) {
        if (moves)
            apply_meaning(list, meaning, &reply->inputs[slot]);
        else
            reply->inputs[slot] = call->tensors[slot]->spec;
    }
}

void settle_output_specs(struct rule *list, struct values outputs)
{
    enum strided_meaning meaning = strided_meaning(list->setting, list->call);
    for (int i = 0; i < outputs.count; i++)
        apply_meaning(list, meaning, &outputs.at[i].tensor->spec);
}
