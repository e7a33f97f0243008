/* Keeps a graph's trace, if one was asked for. */
#include "core/graph/internal.h"
#include "core/meta/local.h"

const struct trace *graph_keep_trace(struct graph *graph, int node_count)
{
    int last_stage = graph->memory.last_stage;
    graph->trace = NEW(graph->own, struct trace, 1);
    *graph->trace = (struct trace){node_count, last_stage,
                                   .stages = NEW(graph->own, struct traced_stage, last_stage + 1)};
    return graph->trace;
}

static struct tensor piece_of(struct graph *graph, struct scope *scope, const struct object *object,
                              struct spec spec)
{
    struct tensor piece = *measurable(graph, scope, object);
    if (graph->setting->mesh_count) {
        int64_t *size = NEW(scope, int64_t, piece.ndim);
        local_size(&graph->setting->meshes[spec.mesh], spec.placements, sizes_of(&piece), size);
        piece.size = size;
    }
    return piece;
}

void trace_work(struct graph *graph, struct scope *scope, const struct node *node, int output_count,
                struct object *const *outputs)
{
    if (!graph->trace)
        return;
    const struct arguments *arguments = &node->arguments;
    const struct tensor **written = NEW(scope, const struct tensor *, output_count);
    bool writes = arguments->op && (arguments->op->schema->flags & (SCHEMA_INPLACE | SCHEMA_OUT));
    for (int i = 0; i < output_count; i++) {
        if (!outputs[i])
            continue;
        struct tensor *piece = NEW(scope, struct tensor, 1);
        *piece = piece_of(graph, scope, outputs[i], outputs[i]->tensor.spec);
        written[i] = piece;
        writes |= outputs[i]->storage->lifetime.first == graph->stage;
    }
    if (!writes || (arguments->op && (arguments->op->schema->flags & SCHEMA_VIEW) &&
                    !(arguments->op->schema->flags & SCHEMA_COMPOSITE)))
        return;
    struct tensor *read = NEW(scope, struct tensor, arguments->count);
    for (int i = 0; i < arguments->count; i++) {
        const struct object *object = operand_of(arguments->tensors[i])->object;
        bool is_decided = i < node->reply.input_count;
        read[i] = piece_of(graph, scope, object,
                           is_decided ? node->reply.inputs[i] : object->tensor.spec);
    }
    graph->trace->stages[graph->stage].work = work_of(arguments, read, output_count, written);
}

void trace_traffic(struct graph *graph, const struct traffic *traffic, int64_t passing_bytes)
{
    if (!graph->trace)
        return;
    struct traced_stage *stage = &graph->trace->stages[graph->stage];
    stage->passing_bytes = passing_bytes;
    stage->traffic = *traffic;
    stage->traffic.at = NEW(graph->own, struct transfer, traffic->count);
    for (int i = 0; i < traffic->count; i++) {
        struct transfer *kept = &stage->traffic.at[i];
        *kept = traffic->at[i];
        kept->step.from = keep_placement(graph, kept->step.from);
        kept->step.to = keep_placement(graph, kept->step.to);
    }
}

int operand_storage(const struct tensor *operand)
{
    return operand_of(operand)->storage->index;
}
