#include "core/propagate.h"

#include "core/explain/explain.h"
#include "core/foreach/foreach.h"
#include "core/rule/apply.h"
#include "core/shard/choose.h"
#include "core/symbolic/symbolic.h"

struct question {
    const struct catalog *catalog;
    const struct request *request;
    const struct op *op;
    struct reply *reply;
};

bool op_covered(const struct op *op, bool sharded)
{
    if (op->schema->flags & SCHEMA_LIST)
        return foreach_covers(op, sharded);
    return sharded ? op_shards(op) : op->row != NULL;
}

static void admit_tensors(struct scope *scope, const struct setting *setting,
                          const struct call *call)
{
    for (int i = 0; i < call->tensor_count; i++) {
        struct tensor *tensor = call->tensors[i];
        if (tensor->symbolic || tensor->layout != LAYOUT_STRIDED)
            scope_fail(scope, ERROR_UNSUPPORTED, "%s is %s, which no rule covers",
                       call_tensor_name(scope, call, tensor),
                       tensor->symbolic ? "symbolic" : layout_name(tensor->layout));
        if (setting->mesh_count) {
            /* DTensor knows none of these. */
            tensor->id = tensor->storage = NO_ID;
            tensor->storage_offset = 0;
            tensor->is_conj = tensor->is_neg = false;
        }
    }
    if (!setting->mesh_count)
        call_number_tensors(scope, call);
    else if (!call->tensor_count)
        scope_fail(scope, ERROR_NO_SHARDING, "no argument is a tensor on a mesh");
}

static void propagate_one(struct scope *scope, const struct setting *setting,
                          const struct call *call, struct reply *reply)
{
    struct rule r;
    rule_apply(&r, scope, setting, call);
    reply->holds_for_symbols =
        (r.flags & SYMBOLIC) && !schema_has(&r, SCHEMA_OUT) && !r.symbol_count;
    decline_if(&r, setting->codes && !reply->holds_for_symbols, "the sizes are symbolic");
    if (is_sharded(&r)) {
        struct choice choice = {0};
        shard_choose(&r, PREFER_STAYING, &choice);
        reply->inputs = choice.inputs;
        reply->input_count = call->positional_tensor_count;
        reply->local_call = choice.local_call;
        reply->correction = r.correction;
        if (setting->explain)
            reply->rejections = list_rejected(&r, &choice);
    }
    reply->outputs = (struct values){r.output_count, NEW(scope, struct value, r.output_count)};
    for (int i = 0; i < r.output_count; i++)
        reply->outputs.at[i] = tensor_value(r.outputs[i]);
    reply->symbol_count = r.symbol_count;
    reply->symbols = r.symbols;
    reply->changed = r.changed;
}

static void number_new_storages(struct values outputs)
{
    int64_t next = -1;
    for (int i = 0; i < outputs.count; i++) {
        struct values elements = elements_of(&outputs.at[i]);
        for (int e = 0; e < elements.count; e++)
            if (elements.at[e].kind == VALUE_TENSOR && elements.at[e].tensor->storage < 0)
                elements.at[e].tensor->storage = next--;
    }
}

/* Before the rule runs, while each input still points at the first one with its id. */
static void list_mutated(struct scope *scope, const struct call *call, struct reply *reply)
{
    const struct schema *schema = call->op->schema;
    bool *listed = NULL;
    for (int i = 0; i < schema->parameter_count; i++) {
        if (!(schema->parameters[i].flags & PARAMETER_WRITTEN))
            continue;
        if (!listed) {
            listed = NEW(scope, bool, call->tensor_count);
            reply->mutated = NEW(scope, int64_t, call->tensor_count);
        }
        struct values elements = elements_of(&call->args[i]);
        for (int e = 0; e < elements.count; e++) {
            if (elements.at[e].kind != VALUE_TENSOR)
                continue;
            const struct tensor *first = elements.at[e].tensor->is_input;
            if (!listed[first->slot])
                reply->mutated[reply->mutated_count++] = first->id;
            listed[first->slot] = true;
        }
    }
}

static void answer_plain(struct scope *scope, const void *context, const struct request *request,
                         struct reply *reply)
{
    const struct question *q = context;
    const struct setting *setting = &request->setting;
    bool sharded = setting->mesh_count > 0;

    struct call call;
    call_bind(scope, q->op, request, &call);
    bool covered = op_covered(q->op, sharded);
    if (!covered && sharded && !(q->op->schema->flags & (DTENSOR_STRATEGY | DTENSOR_DECOMPOSES)))
        scope_fail(scope, ERROR_NO_SHARDING, "DTensor has no strategy for this op");
    if (!covered)
        scope_fail(scope, ERROR_UNSUPPORTED, "no C rule gives this op's %s",
                   sharded ? "sharding" : "metadata");
    admit_tensors(scope, setting, &call);

    *reply = (struct reply){0};
    if (!sharded)
        list_mutated(scope, &call, reply);
    if (q->op->schema->flags & SCHEMA_LIST)
        foreach_propagate(scope, setting, &call, reply);
    else
        propagate_one(scope, setting, &call, reply);
    if (!sharded)
        number_new_storages(reply->outputs);
    if (setting->explain)
        explain(scope, q->catalog, request, reply);
}

static void answer(struct scope *scope, void *context)
{
    const struct question *q = context;
    if (q->request->has_symbols)
        answer_symbolic(scope, q->request, answer_plain, q, q->reply);
    else
        answer_plain(scope, q, q->request, q->reply);
}

void propagate(struct scope *scope, const struct catalog *catalog, const struct request *request,
               struct reply *reply)
{
    const struct torch_build *torch = &request->setting.torch;
    if (torch->lacks_rules)
        scope_fail(scope, ERROR_UNSUPPORTED,
                   "%.*s: the C rules are for the releases of PyTorch from %s to %s, not %.*s",
                   TEXT_ARGS(request->op), release_versions[OLDEST_RELEASE],
                   release_versions[NEWEST_RELEASE], TEXT_ARGS(torch->version));
    const struct op *op = catalog_find(catalog, torch->release, request->op);
    if (!op)
        scope_fail(scope, ERROR_UNKNOWN_OP, "%.*s: no such op among PyTorch %s's aten ops",
                   TEXT_ARGS(request->op), release_versions[torch->release]);
    struct question question = {catalog, request, op, reply};
    if (!scope_try(scope, answer, &question))
        scope_refail(scope, "%s: ", question.op->schema->name);
}
