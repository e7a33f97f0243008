#include "proto/graph_step.h"

#include "core/meta/local.h"
#include "core/meta/strides.h"
#include "proto/encode_explain.h"
#include "proto/graph_node.h"
#include "proto/keys.h"
#include "proto/unknown_keys.h"

#include <inttypes.h>

enum {
    DATA_DIMS,
    BATCH,
    PARAMETERS,
    BUFFERS,
    UNITS,
    CHECKPOINTED,
    CHECKPOINTING,
    OPTIMIZER,
    REDUCE_DTYPE,
    STEP_KEY_COUNT
};
static const struct text step_keys[STEP_KEY_COUNT] = {
    KEY("data_dims"),    KEY("batch"),         KEY("parameters"), KEY("buffers"),      KEY("units"),
    KEY("checkpointed"), KEY("checkpointing"), KEY("optimizer"),  KEY("reduce_dtype"),
};

enum { INPUT, STORED_DTYPE, UNIT, GRADIENT, PARAMETER_KEY_COUNT };
static const struct text parameter_keys[PARAMETER_KEY_COUNT] = {KEY("input"), KEY("dtype"),
                                                                KEY("unit"), KEY("gradient")};

enum { MODULE, FORWARD, BACKWARD, RESHARDS, UNIT_KEY_COUNT };
static const struct text unit_keys[UNIT_KEY_COUNT] = {KEY("module"), KEY("forward"),
                                                      KEY("backward"), KEY("reshards")};

enum { MODULE_INPUTS = BACKWARD + 1, RECOMPUTED_AT, RECOMPUTED_END, MODULE_KEY_COUNT };
static const struct text module_keys[MODULE_KEY_COUNT] = {
    KEY("module"), KEY("forward"),       KEY("backward"),
    KEY("inputs"), KEY("recomputed_at"), KEY("recomputed_end"),
};

enum {
    GPU_NAME,
    MEMORY,
    HALF_FLOPS,
    MEMORY_BANDWIDTH,
    LINK_BANDWIDTH,
    NETWORK_BANDWIDTH,
    GPU_KEY_COUNT
};
static const struct text gpu_keys[GPU_KEY_COUNT] = {
    KEY("name"),           KEY("memory"),
    KEY("flops"),          KEY("memory_bandwidth"),
    KEY("link_bandwidth"), KEY("network_bandwidth"),
};

static const struct text STEP = KEY("step"), GPU = KEY("gpu");
static const struct field ROOT = {0};
static const char *const optimizer_names[OPTIMIZER_KINDS] = {"none", "sgd", "adam", "adamw"};

static struct members known_members(const struct decoder *decoder, const struct field *map,
                                    const struct text *keys, int count)
{
    const msgpack_object **found = NEW(decoder->scope, const msgpack_object *, count);
    struct members members = read_members(decoder, map, keys, count, found);
    require_known_keys(decoder, &members, count);
    return members;
}

static int read_list_or_none(const struct decoder *decoder, const struct field *list)
{
    return list->object ? read_list(decoder, list) : 0;
}

static int read_within(const struct decoder *decoder, const struct field *field, int least,
                       int most)
{
    int64_t number = read_count(decoder, field);
    if (number < least || number > most)
        REJECT(decoder, field, "is %" PRId64 ", but must be from %d to %d", number, least, most);
    return (int)number;
}

/* The first if it is absent. */
static int read_choice(const struct decoder *decoder, const struct field *field,
                       const char *const *names, int count, const char *expected)
{
    for (int i = 0; i < count; i++)
        if (!field->object || text_is(read_text(decoder, field), names[i]))
            return i;
    REJECT(decoder, field, "must be %s", expected);
}

/* The GPU */

static double read_figure(const struct decoder *decoder, const struct field *field, double absent)
{
    if (!field->object)
        return absent;
    bool is_real =
        field_is(field, MSGPACK_OBJECT_FLOAT64) || field_is(field, MSGPACK_OBJECT_FLOAT32);
    double figure = is_real ? field->object->via.f64 : (double)read_count(decoder, field);
    if (!(figure >= 1 && figure < 0x1p63))
        REJECT(decoder, field, "must be from 1 to 2^63");
    return figure;
}

static struct gpu named_gpu(const struct decoder *decoder, const struct field *name)
{
    for (int i = 0; name->object && i < GPU_COUNT; i++)
        if (text_is(read_text(decoder, name), gpus[i].name))
            return gpus[i];
    if (name->object)
        REJECT(decoder, name, "must be " GPU_NAMES);
    return *usual_gpu;
}

static struct gpu read_gpu(const struct decoder *decoder, const struct field *field)
{
    if (!field_is(field, MSGPACK_OBJECT_MAP))
        return named_gpu(decoder, field);
    struct members members = known_members(decoder, field, gpu_keys, GPU_KEY_COUNT);
    struct gpu gpu = named_gpu(decoder, MEMBER(&members, GPU_NAME));
    double *const figures[GPU_KEY_COUNT] = {NULL,
                                            &gpu.memory_bytes,
                                            &gpu.half_flops,
                                            &gpu.memory_bandwidth,
                                            &gpu.link_bandwidth,
                                            &gpu.network_bandwidth};
    for (int k = MEMORY; k < GPU_KEY_COUNT; k++)
        *figures[k] = read_figure(decoder, MEMBER(&members, k), *figures[k]);
    return gpu;
}

/* Before the nodes */

static void set_entry(const struct field *list, int index, uint64_t value)
{
    if (list->object)
        list->object->via.array.ptr[index].via.u64 = value;
}

static void read_data_dims(const struct decoder *decoder, const struct field *list,
                           struct graph_step *step, const msgpack_object *meshes)
{
    const struct mesh *mesh = step->setup.meshes;
    const struct field sent = {.object = meshes->via.array.ptr};
    struct members members = known_members(decoder, &sent, mesh_keys, MESH_KEY_COUNT);
    int count = read_list_or_none(decoder, list);
    if (count > 2)
        REJECT(decoder, list, "has more than two: one to replicate over, and one to shard over");
    for (int i = 0, dim = -1; i < count; i++) {
        dim = read_within(decoder, ELEMENT(list, i), dim + 1, mesh->ndim - 1);
        step->data_dims |= DIM(dim);
        step->setup.replicate = step->setup.shard;
        step->setup.shard = process_group_of(mesh, dim);
        set_entry(MEMBER(&members, KEY_SHAPE), dim, 1);
        set_entry(MEMBER(&members, KEY_COORDINATE), dim, 0);
    }
}

/* One more than the dimension, so 0 for an input without samples. */
static int *batch_dim_after(struct scope *scope, struct graph_step *step, struct text name)
{
    return map_record(scope, &step->batch_dims, name.at, name.length, sizeof(int));
}

static void read_batch(const struct decoder *decoder, const struct field *map,
                       struct graph_step *step)
{
    if (map->object && !field_is(map, MSGPACK_OBJECT_MAP))
        field_mismatch(decoder, map, "a map");
    for (uint32_t i = 0; map->object && i < map->object->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->object->via.map.ptr[i];
        struct text name = read_text(decoder, &(struct field){&pair->key, map, NULL, i});
        *batch_dim_after(decoder->scope, step, name) =
            1 + read_within(decoder, &(struct field){&pair->val, map, &name, 0}, 0, MAX_DIMS - 1);
    }
}

void begin_step(const struct decoder *decoder, struct graph_step *step,
                const msgpack_object *meshes)
{
    const struct process_group alone = {1, 1, 0};
    step->gpu = read_gpu(decoder, &(struct field){step->gpu_value, &ROOT, &GPU, 0});
    step->setup = (struct training_setup){&step->gpu, decoder->setting->meshes, alone,
                                          alone,      CHECKPOINT_NONE,          1};
    const struct field map = {step->step_map, &ROOT, &STEP, 0};
    if (!map.object)
        return;
    struct members members = known_members(decoder, &map, step_keys, STEP_KEY_COUNT);
    if (decoder->setting->mesh_count != 1)
        REJECT(decoder, &map, "needs exactly one mesh");
    read_data_dims(decoder, MEMBER(&members, DATA_DIMS), step, meshes);
    read_batch(decoder, MEMBER(&members, BATCH), step);
}

void localize_input(struct scope *scope, struct graph_step *step, struct text name,
                    struct tensor *input)
{
    int dim = step->batch_dims.count ? *batch_dim_after(scope, step, name) - 1 : -1;
    if (dim < 0)
        return;
    if (dim >= input->ndim || input->symbolic)
        scope_fail(scope, ERROR_BAD_REQUEST,
                   "step.batch: the input '%.*s' has no fixed dimension %d", TEXT_ARGS(name), dim);

    const struct mesh *mesh = step->setup.meshes;
    struct placement *placements = NEW(scope, struct placement, mesh->ndim);
    int64_t samples = input->size[dim], ranks = 1;
    for (int m = 0; m < mesh->ndim; m++) {
        if (!has_dim(step->data_dims, m))
            placements[m] = input->spec.placements[m];
        else if (is_shard(input->spec.placements[m]))
            ranks *= mesh->shape[m];
    }
    if (samples < ranks)
        scope_fail(scope, ERROR_BAD_REQUEST,
                   "the input '%.*s' has %" PRId64 " samples, too few for %" PRId64
                   " data-parallel ranks",
                   TEXT_ARGS(name), samples, ranks);
    samples = (samples - 1) / ranks + 1;
    if (step->batch && samples != step->batch)
        scope_fail(scope, ERROR_BAD_REQUEST,
                   "a rank has %" PRId64 " samples of the input '%.*s', but %" PRId64
                   " of an earlier one",
                   samples, TEXT_ARGS(name), step->batch);
    input->size[dim] = step->batch = samples;
    input->spec.placements = placements;
    set_format(input, FORMAT_CONTIGUOUS);
}

/* After the outputs */

static struct tensor *read_input(const struct decoder *decoder, const struct field *name,
                                 const struct graph_step *step, struct graph *graph)
{
    struct fault fault;
    struct tensor *operand = graph_operand(graph, decoder->scope,
                                           (struct reference){read_text(decoder, name), 0}, &fault);
    if (!operand || operand->symbolic ||
        operand_storage(operand) >= step->trace->input_storage_count)
        REJECT(decoder, name, "names no input of fixed sizes");
    return operand;
}

static struct module_parameter read_parameter(const struct decoder *decoder,
                                              const struct field *map,
                                              const struct graph_step *step, struct graph *graph)
{
    struct members members = known_members(decoder, map, parameter_keys, PARAMETER_KEY_COUNT);
    struct tensor *piece = read_input(decoder, MEMBER(&members, INPUT), step, graph);
    struct module_parameter parameter = {operand_storage(piece), NO_UNIT,     NO_GRADIENT, 1, 1,
                                         piece->dtype,           piece->dtype};
    int64_t size[MAX_DIMS];
    local_size(decoder->setting->meshes, piece->spec.placements, sizes_of(piece), size);
    for (int d = 0; d < piece->ndim; d++)
        *(d ? &parameter.row_length : &parameter.rows) *= size[d];

    int first_output = step->trace->node_count, last_output = step->trace->last_stage - 1;
    if (members.found[STORED_DTYPE])
        parameter.stored = read_dtype(decoder, MEMBER(&members, STORED_DTYPE));
    if (members.found[UNIT])
        parameter.unit = read_within(decoder, MEMBER(&members, UNIT), 0, step->step.unit_count - 1);
    if (members.found[GRADIENT])
        parameter.gradient_stage = first_output + read_within(decoder, MEMBER(&members, GRADIENT),
                                                              0, last_output - first_output);
    return parameter;
}

static struct stage_range read_range(const struct decoder *decoder, const struct field *list,
                                     int least, int most)
{
    if (read_list(decoder, list) != 2)
        REJECT(decoder, list, "must be a first node, and the one after the last");
    int begin = read_within(decoder, ELEMENT(list, 0), least, most);
    return (struct stage_range){begin, read_within(decoder, ELEMENT(list, 1), begin, most)};
}

static struct fsdp_unit read_unit(const struct decoder *decoder, const struct field *map,
                                  int node_count)
{
    struct members members = known_members(decoder, map, unit_keys, UNIT_KEY_COUNT);
    struct fsdp_unit unit = {read_range(decoder, MEMBER(&members, FORWARD), 0, node_count),
                             .has_backward = members.found[BACKWARD],
                             .reshards = read_bool_or(decoder, MEMBER(&members, RESHARDS), true)};
    if (unit.has_backward)
        unit.backward =
            read_range(decoder, MEMBER(&members, BACKWARD), unit.forward.end, node_count);
    return unit;
}

static struct checkpointed_module read_module(const struct decoder *decoder,
                                              const struct field *map, struct graph *graph,
                                              struct stage_range nodes)
{
    struct members members = known_members(decoder, map, module_keys, MODULE_KEY_COUNT);
    struct checkpointed_module module = {
        .forward = read_range(decoder, MEMBER(&members, FORWARD), nodes.begin, nodes.end)};
    module.backward =
        read_range(decoder, MEMBER(&members, BACKWARD), module.forward.end, nodes.end);
    module.recomputed_at = read_within(decoder, MEMBER(&members, RECOMPUTED_AT),
                                       module.backward.begin, module.backward.end - 1);
    module.recomputed_end = read_within(decoder, MEMBER(&members, RECOMPUTED_END),
                                        module.forward.begin, module.forward.end);

    const struct field *inputs = MEMBER(&members, MODULE_INPUTS);
    int count = read_list_or_none(decoder, inputs);
    module.inputs = NEW(decoder->scope, int, count);
    for (int i = 0; i < count; i++) {
        const struct tensor *input = decode_reference(graph, decoder, ELEMENT(inputs, i));
        if (input)
            module.inputs[module.input_count++] = operand_storage(input);
    }
    return module;
}

void end_step(const struct decoder *decoder, struct graph_step *whole, struct graph *graph)
{
    const struct field map = {whole->step_map, &ROOT, &STEP, 0};
    if (!map.object)
        return;
    struct members members = known_members(decoder, &map, step_keys, STEP_KEY_COUNT);
    struct training_step *step = &whole->step;
    struct stage_range unclaimed = {0, whole->trace->node_count};

    const struct field *list = MEMBER(&members, UNITS);
    step->unit_count = read_list_or_none(decoder, list);
    step->units = NEW(decoder->scope, struct fsdp_unit, step->unit_count);
    for (int i = 0; i < step->unit_count; i++)
        step->units[i] = read_unit(decoder, ELEMENT(list, i), unclaimed.end);

    list = MEMBER(&members, CHECKPOINTED);
    step->module_count = read_list_or_none(decoder, list);
    step->modules = NEW(decoder->scope, struct checkpointed_module, step->module_count);
    for (int i = 0; i < step->module_count; i++) {
        step->modules[i] = read_module(decoder, ELEMENT(list, i), graph, unclaimed);
        unclaimed.begin = step->modules[i].forward.end;
    }

    list = MEMBER(&members, PARAMETERS);
    step->parameter_count = read_list_or_none(decoder, list);
    step->parameters = NEW(decoder->scope, struct module_parameter, step->parameter_count);
    for (int i = 0; i < step->parameter_count; i++)
        step->parameters[i] = read_parameter(decoder, ELEMENT(list, i), whole, graph);

    list = MEMBER(&members, BUFFERS);
    step->buffer_count = read_list_or_none(decoder, list);
    step->buffers = NEW(decoder->scope, int, step->buffer_count);
    for (int i = 0; i < step->buffer_count; i++)
        step->buffers[i] = operand_storage(read_input(decoder, ELEMENT(list, i), whole, graph));

    whole->setup.checkpointing =
        read_choice(decoder, MEMBER(&members, CHECKPOINTING), checkpointing_names,
                    CHECKPOINT_LEVELS, "none, selective or full");
    step->optimizer = read_choice(decoder, MEMBER(&members, OPTIMIZER), optimizer_names,
                                  OPTIMIZER_KINDS, "sgd, adam or adamw");
    if (members.found[REDUCE_DTYPE])
        step->reduce_dtype = read_dtype(decoder, MEMBER(&members, REDUCE_DTYPE));
}

/* The result */

static void encode_added(struct buffer *out, const struct added_collective *added)
{
    static const char *const causes[] = {"parameters", "gradients", "recomputation"};
    struct small_map map = encode_transfer(out, &added->transfer, added->cause == RECOMPUTES);
    pack_string(key(map, "cause"), causes[added->cause]);
    pack_int(key(map, "stage"), added->stage);
    if (added->unit != NO_UNIT)
        pack_int(key(map, "unit"), added->unit);
}

void encode_step(struct buffer *out, const struct graph_step *step,
                 const struct step_estimate *estimate)
{
    struct small_map map = begin_map(out);
    pack_string(key(map, "gpu"), step->gpu.name);
    pack_double(key(map, "time_us"), estimate->time_us);
    pack_double(key(map, "computing_us"), estimate->computing_us);
    pack_int(key(map, "usable_bytes"), whole_bytes(usable_bytes(&step->gpu)));
    if (!step->step_map)
        return;
    if (step->batch)
        pack_int(key(map, "batch"), step->batch);
    struct small_map memory = begin_map(key(map, "memory"));
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        pack_int(key(memory, memory_kind_names[kind]), whole_bytes(estimate->at_peak[kind]));
    pack_array(key(map, "collectives"), estimate->added_count);
    for (int i = 0; i < estimate->added_count; i++)
        encode_added(out, &estimate->added[i]);
}
