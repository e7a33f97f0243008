/* What a node, or an output, does to the graph's tensors, memory and totals. */
#include "core/graph/internal.h"
#include "core/propagate.h"

struct graph *graph_create(struct scope *own, const struct catalog *catalog,
                           const struct setting *setting, int node_count, int output_count)
{
    struct graph *graph = NEW(own, struct graph, 1);
    *graph = (struct graph){own, catalog, .setting = setting};
    memory_init(own, &graph->memory, node_count + output_count);
    graph->totals.mesh_bytes =
        scope_alloc(own, setting->mesh_count, sizeof *graph->totals.mesh_bytes);
    return graph;
}

/* Redistributing */

/* Gives the operand a storage of its own, if the plan makes one. */
static void copy_operand(struct graph *graph, struct scope *scope, struct operand *operand,
                         const struct plan *plan)
{
    if (!plan->count)
        return;
    struct footprint footprint =
        footprint_of(graph->setting, measurable(graph, scope, operand->object), plan);
    if (!footprint.copies)
        return;
    int64_t reached = saturating_add(graph->memory.ever, footprint.peak);
    if (reached > graph->passing_peak)
        graph->passing_peak = reached;
    operand->storage = new_storage(graph);
    hold_storage(graph, scope, operand->storage, footprint.result, graph->stage);
}

/* Unlike an op, a user may make no partial but a sum of shards. */
static void check_requested(const struct graph *graph, struct scope *scope, struct spec from,
                            struct spec to)
{
    for (int m = 0; from.mesh == to.mesh && m < graph->setting->meshes[to.mesh].ndim; m++) {
        struct placement a = from.placements[m], b = to.placements[m];
        if (is_partial(b) && !same_placement(a, b) &&
            !(a.kind == PLACE_SHARD && same_placement(b, partial(REDUCE_SUM))))
            scope_fail(scope, ERROR_NO_SHARDING,
                       "DTensor cannot make the partial placement on mesh dimension %d", m);
    }
}

/* Keeps it until this stage, and makes it a new tensor if other placements are requested. */
static void use_operand(struct graph *graph, struct scope *scope, struct operand *operand,
                        int position, struct traffic *traffic)
{
    operand_hold(graph, scope, &operand->tensor);
    struct spec from = operand->tensor.spec, to = operand->requested;
    if (!to.placements || same_spec_placements(graph->setting, from, to))
        return;
    check_requested(graph, scope, from, to);
    struct planner planner = new_planner(scope);
    struct redistribution move = redistribute(
        &planner, graph->setting, measurable(graph, scope, operand->object), to, position, traffic);
    copy_operand(graph, scope, operand, &move.plan);

    operand->tensor.spec = to;
    struct described moved = {&operand->tensor, operand->object->symbol_count,
                              operand->object->symbols};
    operand->object = new_object(graph);
    set_object(graph, operand->object, moved, operand->storage);
}

void count_traffic(struct totals *totals, const struct traffic *traffic)
{
    for (int i = 0; i < traffic->count; i++) {
        const struct transfer *transfer = &traffic->at[i];
        int64_t *bytes = &totals->mesh_bytes[transfer->mesh][transfer->step.mesh_dim];
        *bytes = saturating_add(*bytes, transfer->step.bytes);
        totals->collectives[transfer->step.collective]++;
    }
    totals->cost += traffic->cost;
}

/* When all that the stage keeps has been allocated. */
static void end_stage(struct graph *graph, struct scope *scope, const struct traffic *traffic)
{
    count_traffic(&graph->totals, traffic);
    struct lifetime excess = {0, graph->stage, graph->stage};
    memory_hold(scope, &graph->memory, &excess, graph->passing_peak - graph->memory.ever,
                graph->stage);
    trace_traffic(graph, traffic, excess.bytes);
    graph->stage++;
}

/* Opening a node */

static int first_position(const struct graph *graph, struct mark *mark, int position)
{
    if (mark->stage_after != graph->stage + 1)
        *mark = (struct mark){graph->stage + 1, position};
    return mark->position;
}

static struct setting metadata_only(const struct graph *graph)
{
    return (struct setting){.torch = graph->setting->torch,
                            .default_dtype = graph->setting->default_dtype};
}

void graph_open_node(struct graph *graph, struct scope *scope, struct node *node)
{
    node->naming = (struct naming){scope, .unused = &graph->unused_symbol};
    list_arguments(scope, graph->catalog, &node->request, &node->arguments);
    node->request.setting = node->arguments.count ? *graph->setting : metadata_only(graph);
    for (int i = 0; i < node->arguments.count; i++) {
        struct operand *operand = operand_of(node->arguments.tensors[i]);
        use_operand(graph, scope, operand, i, &node->traffic);
        operand->tensor.id = operand->id = first_position(graph, &operand->object->mark, i);
        operand->tensor.storage = operand->storage_id =
            first_position(graph, &operand->storage->mark, i);
    }
}

/* A node that is being closed. Its outputs are taken flat. */
struct closing {
    struct graph *graph;
    struct scope *scope;
    struct node *node;
    struct symbol *symbols; /* the reply's, in the graph's own scope */
    int count;
    struct tensor **outputs;
    struct storage **made; /* by -1 - the reply's number for a new storage */
};

static int flatten(struct scope *scope, struct values values, struct tensor ***tensors)
{
    int count = 0;
    for (int i = 0; i < values.count; i++) {
        struct values elements = elements_of(&values.at[i]);
        for (int e = 0; e < elements.count; e++) {
            *tensors = scope_grow(scope, *tensors, count, sizeof(struct tensor *));
            (*tensors)[count++] =
                elements.at[e].kind == VALUE_TENSOR ? elements.at[e].tensor : NULL;
        }
    }
    return count;
}

static struct operand *operand_at(const struct closing *c, int64_t position)
{
    if (position < 0 || position >= c->node->arguments.count)
        scope_fail(c->scope, ERROR_WORKER_CRASHED, "the reply names an input that there is not");
    return operand_of(c->node->arguments.tensors[position]);
}

static struct storage *storage_for(struct closing *c, int64_t number)
{
    if (number >= 0)
        return operand_at(c, number)->storage;
    bool may_repeat = number >= -(int64_t)c->count;
    if (may_repeat && c->made[-1 - number])
        return c->made[-1 - number];
    struct storage *storage = new_storage(c->graph);
    storage->number = --c->graph->last_new_storage;
    if (may_repeat)
        c->made[-1 - number] = storage;
    return storage;
}

/* Takes a tensor whose id and storage are as in a reply for metadata only. */
static struct object *adopt(struct closing *c, struct tensor *tensor)
{
    struct graph *graph = c->graph;
    bool is_input = tensor->id != NO_ID, is_view = tensor->storage >= 0;
    struct object *object = is_input ? operand_at(c, tensor->id)->object : new_object(graph);
    struct storage *storage = storage_for(c, tensor->storage);
    set_object(graph, object, (struct described){tensor, c->node->reply.symbol_count, c->symbols},
               storage);
    bool may_be_resized = is_input && !graph->setting->mesh_count;
    if (!is_view || may_be_resized)
        hold_object(graph, c->scope, object, graph->stage);
    tensor->id = is_input ? id_of(graph, object) : NO_ID;
    tensor->storage = storage->number;
    return object;
}

/* Sharding */

static void redistribute_inputs(struct closing *c)
{
    struct node *node = c->node;
    const struct redistribution *inputs =
        dispatch_call(c->scope, &node->arguments, &node->reply, &node->traffic);
    if (node->is_local && node->traffic.count)
        scope_fail(c->scope, ERROR_NO_SHARDING,
                   "each rank runs it on a plain tensor, but it needs %s: heads or other sizes do "
                   "not divide among the ranks, or tp_plan lacks a style",
                   collective_name(node->traffic.at->step.collective));
    for (int i = 0; i < node->reply.input_count; i++)
        copy_operand(c->graph, c->scope, operand_at(c, i), &inputs[i].plan);
}

static void replicate_on(struct closing *c, struct tensor *tensor, int mesh)
{
    int ndim = c->graph->setting->meshes[mesh].ndim;
    tensor->spec = (struct spec){NEW(c->scope, struct placement, ndim), mesh, true};
    tensor->local_size = tensor->size;
}

static void replicate_made_tensors(struct closing *c)
{
    struct device device = c->graph->setting->meshes[0].device;
    for (int i = 0; i < c->count; i++) {
        if (!c->outputs[i])
            continue;
        replicate_on(c, c->outputs[i], 0);
        if (c->outputs[i]->device.type != device.type)
            c->outputs[i]->device = device;
    }
}

struct shadow {
    struct closing *closing;
    struct reply reply;
};

static void ask_for_metadata(struct scope *scope, void *context)
{
    struct shadow *shadow = context;
    const struct closing *c = shadow->closing;
    for (int i = 0; i < c->node->arguments.count; i++) {
        struct tensor *operand = c->node->arguments.tensors[i];
        *operand = *operand_description(scope, operand).tensor;
        operand->spec = (struct spec){0};
    }
    struct request request = c->node->request;
    request.setting = metadata_only(c->graph);
    propagate(scope, c->graph->catalog, &request, &shadow->reply);
}

/* A sharded reply tells nothing of memory, nor of outputs that DTensor leaves as plain tensors,
 * which later nodes take as replicated. The same call for metadata only tells both. */
static void learn_from_metadata(struct closing *c)
{
    int mesh = operand_at(c, 0)->object->tensor.spec.mesh;
    struct shadow shadow = {.closing = c};
    if (!scope_try(c->scope, ask_for_metadata, &shadow)) {
        if (c->scope->error.code == ERROR_LIMIT)
            scope_refail(c->scope, "%s", "");
        return;
    }
    struct tensor **plain = NULL;
    if (flatten(c->scope, shadow.reply.outputs, &plain) != c->count)
        return;
    for (int i = 0; i < c->count; i++) {
        if (plain[i] && c->outputs[i]) {
            c->outputs[i]->storage = plain[i]->storage < 0 ? -1 - i : plain[i]->storage;
        } else if (plain[i] && !shadow.reply.symbol_count) {
            c->outputs[i] = plain[i];
            plain[i]->id = NO_ID;
            plain[i]->storage = -1 - i;
            replicate_on(c, plain[i], mesh);
        }
    }
}

/* Gives the outputs the ids and storages that they would have in a reply for metadata only. */
static void find_aliases(struct closing *c)
{
    const struct arguments *arguments = &c->node->arguments;
    unsigned flags = arguments->op ? arguments->op->schema->flags : 0;
    int first_target = flags & SCHEMA_INPLACE ? 0 : arguments->first_out;
    for (int i = 0; i < c->count; i++) {
        bool is_target = flags & SCHEMA_INPLACE ? i == 0 : first_target + i < arguments->count;
        if (!c->outputs[i])
            continue;
        c->outputs[i]->id = is_target ? first_target + i : NO_ID;
        c->outputs[i]->storage = is_target ? first_target + i : -1 - i;
        if (is_target) { /* even if the op ran on a copy */
            struct operand *target = operand_at(c, first_target + i);
            target->storage = target->object->storage;
        }
    }
    if (arguments->op && !(flags & (SCHEMA_INPLACE | SCHEMA_OUT | SCHEMA_LIST)))
        learn_from_metadata(c);
}

/* Nodes and outputs */

void graph_close_node(struct graph *graph, struct scope *scope, struct text name, struct node *node)
{
    struct reply *reply = &node->reply;
    naming_rename(&node->naming, reply->symbols, reply->symbol_count);
    struct closing c = {graph, scope, node,
                        .symbols = keep_symbols(graph, reply->symbols, reply->symbol_count)};
    c.count = flatten(scope, reply->outputs, &c.outputs);
    c.made = NEW(scope, struct storage *, c.count);

    if (node->request.setting.mesh_count) {
        redistribute_inputs(&c);
        find_aliases(&c);
    } else if (graph->setting->mesh_count) {
        replicate_made_tensors(&c);
    }

    struct object **objects = NEW(graph->own, struct object *, c.count);
    for (int i = 0; i < c.count; i++)
        objects[i] = c.outputs[i] ? adopt(&c, c.outputs[i]) : NULL;
    for (int i = 0; i < reply->changed.count; i++)
        if (reply->changed.at[i].kind == VALUE_TENSOR)
            adopt(&c, reply->changed.at[i].tensor);
    for (int i = 0; i < reply->mutated_count; i++)
        reply->mutated[i] = id_of(graph, operand_at(&c, reply->mutated[i])->object);
    trace_work(graph, scope, node, c.count, objects);
    define_name(graph, scope, name, c.count, objects);
    end_stage(graph, scope, &node->traffic);
}

void graph_add_output(struct graph *graph, struct scope *scope, struct tensor *operand,
                      struct traffic *traffic)
{
    if (operand) {
        struct operand *output = operand_of(operand);
        use_operand(graph, scope, output, -1, traffic);
        hold_storage(graph, scope, output->storage, 0, graph->memory.last_stage);
    }
    end_stage(graph, scope, traffic);
}

struct totals *graph_finish(struct graph *graph)
{
    struct totals *totals = &graph->totals;
    totals->live_bytes = memory_settle(&graph->memory);
    int peak = 0;
    for (int stage = 1; stage <= graph->stage; stage++)
        if (totals->live_bytes[stage] > totals->live_bytes[peak])
            peak = stage;
    totals->peak_bytes = totals->live_bytes[peak];
    totals->peak_stage = peak;
    return totals;
}
