#include "core/explain/explain.h"

#include "core/meta/local.h"

struct explaining {
    struct arguments arguments;
    const struct reply *reply;
    struct explanation *explanation;
    const struct redistribution *moves;
};

static void dispatch(struct scope *scope, void *context)
{
    struct explaining *e = context;
    struct traffic traffic = {0};
    e->moves = dispatch_call(scope, &e->arguments, e->reply, &traffic);
    e->explanation->traffic = traffic;
}

static void explain_sharding(struct scope *scope, struct explaining *e)
{
    const struct reply *reply = e->reply;
    if (!scope_try(scope, dispatch, e)) {
        if (scope->error.code != ERROR_NO_SHARDING)
            scope_refail(scope, "%s", "");
        e->explanation->problem = scope_format(scope, "%s", scope->error.message);
    }
    e->explanation->local_sizes = NEW(scope, struct ints, reply->input_count);
    for (int i = 0; i < reply->input_count; i++) {
        const struct tensor *tensor = e->arguments.tensors[i];
        struct spec spec = e->moves ? e->moves[i].target : reply->inputs[i];
        int64_t *local = NEW(scope, int64_t, tensor->ndim);
        local_size(&e->arguments.request->setting.meshes[spec.mesh], spec.placements,
                   sizes_of(tensor), local);
        e->explanation->local_sizes[i] = (struct ints){tensor->ndim, local};
    }
}

static void explain_fusion(struct scope *scope, void *context)
{
    struct explaining *e = context;
    const struct ints *local_sizes = e->explanation->local_sizes;
    struct call call;
    call_bind(scope, e->arguments.op, e->arguments.request, &call);
    for (int slot = 0; slot < call.tensor_count; slot++)
        if (call.tensors[slot]->symbolic)
            return;
    if (!local_sizes || e->reply->input_count == call.positional_tensor_count)
        e->explanation->fusion = find_fusion(scope, &call, local_sizes);
}

void explain(struct scope *scope, const struct catalog *catalog, const struct request *request,
             struct reply *reply)
{
    struct explaining e = {.reply = reply, .explanation = NEW(scope, struct explanation, 1)};
    list_arguments(scope, catalog, request, &e.arguments);
    if (request->setting.mesh_count)
        explain_sharding(scope, &e);
    /* A worker may have answered a call that C cannot bind. */
    if (e.arguments.op && e.arguments.op->element && !scope_try(scope, explain_fusion, &e) &&
        scope->error.code == ERROR_LIMIT)
        scope_refail(scope, "%s", "");
    reply->explanation = e.explanation;
}
