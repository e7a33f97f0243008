/* The graph's tensors, and the names and numbers by which they are known. */
#include "core/graph/internal.h"

#include <inttypes.h>

struct definition {
    bool exists;
    int count;
    struct object **outputs;
};

static void *kept_copy(struct graph *graph, const void *from, size_t count, size_t size)
{
    void *copy = scope_alloc(graph->own, count, size);
    return count ? memcpy(copy, from, count * size) : copy;
}

struct symbol *keep_symbols(struct graph *graph, const struct symbol *symbols, int count)
{
    if (!count)
        return NULL;
    struct symbol *kept = kept_copy(graph, symbols, count, sizeof *kept);
    for (int i = 0; i < count; i++)
        kept[i].name.at = kept_copy(graph, kept[i].name.at, kept[i].name.length, 1);
    return kept;
}

struct placement keep_placement(struct graph *graph, struct placement placement)
{
    if (placement.kind == PLACE_MASK_PARTIAL)
        placement.mask_shape =
            kept_copy(graph, placement.mask_shape, placement.mask_ndim, sizeof(int64_t));
    return placement;
}

static const struct placement *keep_placements(struct graph *graph, struct spec spec)
{
    int count = graph->setting->meshes[spec.mesh].ndim;
    struct placement *kept = NEW(graph->own, struct placement, count);
    for (int m = 0; m < count; m++)
        kept[m] = keep_placement(graph, spec.placements[m]);
    return kept;
}

void set_object(struct graph *graph, struct object *object, struct described described,
                struct storage *storage)
{
    struct tensor tensor = *described.tensor;
    tensor.symbolic = tensor.symbolic || (described.symbol_count && has_symbolic_extent(&tensor));
    tensor.size = kept_copy(graph, tensor.size, tensor.ndim, sizeof(int64_t));
    if (tensor.stride)
        tensor.stride = kept_copy(graph, tensor.stride, tensor.ndim, sizeof(int64_t));
    if (graph->setting->mesh_count)
        tensor.spec.placements = keep_placements(graph, tensor.spec);
    tensor.is_input = NULL;
    tensor.local_size = NULL;
    object->tensor = tensor;
    object->symbols = described.symbols;
    object->symbol_count = described.symbol_count;
    object->storage = storage;
}

struct object *new_object(struct graph *graph)
{
    struct object *object = NEW(graph->own, struct object, 1);
    object->number = NO_ID;
    return object;
}

static void trace_storage(struct graph *graph, struct storage *storage)
{
    struct trace *trace = graph->trace;
    if (!trace)
        return;
    trace->storages = scope_grow(graph->own, trace->storages, trace->storage_count, sizeof(void *));
    storage->index = trace->storage_count++;
    trace->storages[storage->index] = &storage->lifetime;
}

static void trace_use(struct graph *graph, const struct storage *storage, int stage)
{
    struct trace *trace = graph->trace;
    if (!trace)
        return;
    trace->uses = scope_grow(graph->own, trace->uses, trace->use_count, sizeof *trace->uses);
    trace->uses[trace->use_count++] = (struct storage_use){stage, storage->index};
}

struct storage *new_storage(struct graph *graph)
{
    struct storage *storage = NEW(graph->own, struct storage, 1);
    storage->lifetime = (struct lifetime){0, graph->stage, graph->stage};
    storage->number = NO_ID;
    trace_storage(graph, storage);
    return storage;
}

void hold_storage(struct graph *graph, struct scope *scope, struct storage *storage, int64_t bytes,
                  int stage)
{
    memory_hold(scope, &graph->memory, &storage->lifetime, bytes, stage);
    trace_use(graph, storage, stage);
}

const struct tensor *measurable(struct graph *graph, struct scope *scope,
                                const struct object *object)
{
    const struct tensor *tensor = &object->tensor;
    graph->totals.has_symbols |= tensor->symbolic;
    return tensor->symbolic ? estimated_tensor(scope, tensor, object->symbols) : tensor;
}

void hold_object(struct graph *graph, struct scope *scope, const struct object *object, int stage)
{
    const struct tensor *tensor = measurable(graph, scope, object);
    hold_storage(graph, scope, object->storage, storage_bytes(graph->setting, tensor, tensor->spec),
                 stage);
}

/* Numbers */

static void **numbered(struct graph *graph, struct map *map, int64_t number)
{
    return map_record(graph->own, map, &number, sizeof number, sizeof(void *));
}

static int64_t lowest_unused(struct graph *graph, struct map *given, int64_t *next)
{
    while (given->count && *numbered(graph, given, *next))
        ++*next;
    return (*next)++;
}

int64_t id_of(struct graph *graph, struct object *object)
{
    if (object->number == NO_ID)
        object->number = lowest_unused(graph, &graph->ids, &graph->next_id);
    return object->number;
}

/* Inputs */

static struct definition *definition_of(struct graph *graph, struct text name)
{
    return map_record(graph->own, &graph->names, name.at, name.length, sizeof(struct definition));
}

void define_name(struct graph *graph, struct scope *scope, struct text name, int count,
                 struct object **outputs)
{
    struct definition *definition = definition_of(graph, name);
    if (definition->exists)
        scope_fail(scope, ERROR_BAD_REQUEST, "an input or an earlier node has the name '%.*s' too",
                   TEXT_ARGS(name));
    *definition = (struct definition){true, count, outputs};
}

static struct object *given_object(struct graph *graph, struct scope *scope, struct described given,
                                   struct storage *storage)
{
    struct naming naming = {scope, .unused = &graph->unused_symbol};
    for (int i = 0; i < given.symbol_count; i++)
        naming_keep(&naming, given.symbols[i].name);
    given.symbols = keep_symbols(graph, given.symbols, given.symbol_count);
    struct object *object = new_object(graph);
    set_object(graph, object, given, storage);
    return object;
}

static struct storage *given_storage(struct graph *graph, int64_t number)
{
    if (number == NO_ID)
        return new_storage(graph);
    void **known = numbered(graph, &graph->storages, number);
    struct storage *storage = *known ? *known : new_storage(graph);
    storage->number = number;
    return *known = storage;
}

static bool could_be(const struct graph *graph, const struct object *object, const struct tensor *b)
{
    const struct tensor *a = &object->tensor;
    if (a->spec.placements && !same_spec_placements(graph->setting, a->spec, b->spec))
        return false;
    return same_size(a, b) && a->dtype == b->dtype && same_device(a->device, b->device) &&
           (!a->stride || !b->stride || ints_equal(strides_of(a), strides_of(b))) &&
           a->storage_offset == b->storage_offset &&
           (b->storage == NO_ID || b->storage == object->storage->number);
}

void graph_add_input(struct graph *graph, struct scope *scope, struct text name,
                     struct described input)
{
    int64_t id = input.tensor->id, before = graph->memory.ever;
    void **known = id == NO_ID ? NULL : numbered(graph, &graph->ids, id);
    struct object *object = known ? *known : NULL;
    if (object && !could_be(graph, object, input.tensor))
        scope_fail(scope, ERROR_BAD_REQUEST,
                   "the input '%.*s' differs from an earlier one, but both have the id %" PRId64,
                   TEXT_ARGS(name), id);
    if (!object)
        object = given_object(graph, scope, input, given_storage(graph, input.tensor->storage));
    if (known)
        *known = object;
    object->number = id;
    hold_object(graph, scope, object, graph->memory.last_stage);
    graph->totals.input_bytes += graph->memory.ever - before;

    graph->inputs =
        scope_grow(graph->own, graph->inputs, graph->input_count, sizeof(struct object *));
    graph->inputs[graph->input_count++] = object;
    define_name(graph, scope, name, 1, kept_copy(graph, &object, 1, sizeof(struct object *)));
}

void graph_end_inputs(struct graph *graph)
{
    if (graph->trace)
        graph->trace->input_storage_count = graph->trace->storage_count;
    int64_t next_storage = 0;
    for (int i = 0; i < graph->input_count; i++) {
        struct storage *storage = graph->inputs[i]->storage;
        id_of(graph, graph->inputs[i]);
        if (storage->number == NO_ID)
            storage->number = lowest_unused(graph, &graph->storages, &next_storage);
    }
}

/* Operands */

static struct tensor *operand_for(struct scope *scope, struct object *object)
{
    struct operand *operand = NEW(scope, struct operand, 1);
    *operand = (struct operand){object->tensor, object, .storage = object->storage};
    return &operand->tensor;
}

struct tensor *graph_operand(struct graph *graph, struct scope *scope, struct reference to,
                             struct fault *fault)
{
    const struct definition *found = definition_of(graph, to.name);
    *fault = (struct fault){ERROR_BAD_REQUEST, NULL};
    if (!found->exists) {
        fault->message = scope_format(scope, "refers to '%.*s', which is no input or earlier node",
                                      TEXT_ARGS(to.name));
    } else if (to.output >= found->count) {
        fault->message = scope_format(scope, "refers to output %" PRId64 " of '%.*s', which has %d",
                                      to.output, TEXT_ARGS(to.name), found->count);
    } else if (found->outputs[to.output]) {
        return operand_for(scope, found->outputs[to.output]);
    } else if (found->count == 1) { /* as nil, it could pass for an argument that was left out */
        fault->code = ERROR_DATA_DEPENDENT;
        fault->message = scope_format(scope, "refers to '%.*s', a number whose value is not known",
                                      TEXT_ARGS(to.name));
    }
    return NULL;
}

struct tensor *graph_constant(struct graph *graph, struct scope *scope, struct described constant)
{
    struct object *object = given_object(graph, scope, constant, new_storage(graph));
    object->storage->number = --graph->last_new_storage;
    hold_object(graph, scope, object, graph->stage);
    return operand_for(scope, object);
}

void operand_request_spec(struct tensor *operand, struct spec spec)
{
    operand_of(operand)->requested = spec;
}

/* It is never made partial, but may stay so. */
void operand_request_as_gradient(struct graph *graph, struct scope *scope, struct tensor *operand,
                                 const struct tensor *tensor)
{
    struct spec spec = tensor->spec;
    int ndim = graph->setting->meshes[spec.mesh].ndim;
    struct placement *placements = NEW(scope, struct placement, ndim);
    for (int m = 0; m < ndim; m++)
        if (!is_partial(spec.placements[m]) ||
            same_placement(spec.placements[m], operand->spec.placements[m]))
            placements[m] = spec.placements[m];
    spec.placements = placements;
    operand_request_spec(operand, spec);
}

void operand_hold(struct graph *graph, struct scope *scope, const struct tensor *operand)
{
    hold_storage(graph, scope, operand_of(operand)->storage, 0, graph->stage);
}

struct described operand_description(struct scope *scope, const struct tensor *operand)
{
    const struct operand *whole = operand_of(operand);
    struct tensor *tensor = NEW(scope, struct tensor, 1);
    *tensor = whole->object->tensor;
    tensor->id = whole->id;
    tensor->storage = whole->storage_id;
    return (struct described){tensor, whole->object->symbol_count, whole->object->symbols};
}
