#include "proto/service/graph_call.h"

#include "core/propagate.h"
#include "proto/decode_reply.h"
#include "proto/encode_explain.h"
#include "proto/encoder.h"
#include "proto/frame.h"
#include "proto/graph_node.h"
#include "proto/keys.h"
#include "proto/rpc.h"
#include "proto/unknown_keys.h"

#include <endian.h>
#include <stdio.h>

enum { SKIPPED_PER_STEP = 4096 };

static const char METHOD[] = "propagate_graph";
static const struct text INPUTS = KEY("inputs"), NODES = KEY("nodes"), OUTPUTS = KEY("outputs");
static const struct text STEP = KEY("step"), GPU = KEY("gpu");
static const struct text NAME[] = {KEY("name")};
static const struct field ROOT = {0};

_Static_assert(sizeof((struct graph_call){0}.settings) >= SETTINGS_END * sizeof(void *),
               "a request has more keys");

static struct decoder decoder_for(struct scope *scope, const struct graph_call *call)
{
    return (struct decoder){.scope = scope, .setting = &call->setting};
}

/* Outputs and totals */

/* The number is filled in at the end, when lifetimes are known. */
static void reserve_live_bytes(struct graph_call *call, struct small_map map, uint32_t stage)
{
    msgpack_pack_fix_uint64(PACKER(key(map, "live_bytes")), 0);
    call->live_bytes_at[stage] = (uint32_t)(call->answer.length - sizeof(uint64_t));
}

static struct small_map encode_totals(struct graph_call *call, const struct totals *totals)
{
    struct buffer *out = &call->answer;
    const struct setting *setting = &call->setting;
    struct small_map map = begin_map(out);
    struct small_map counts = begin_map(key(map, "collectives"));
    for (enum collective kind = COLLECTIVE_NONE + 1; kind < COLLECTIVE_COUNT; kind++)
        if (totals->collectives[kind])
            pack_int(key(counts, collective_name(kind)), totals->collectives[kind]);
    pack_double(key(map, "time_us"), totals->cost);
    pack_array(key(map, "mesh_bytes"), setting->mesh_count);
    for (int i = 0; i < setting->mesh_count; i++)
        encode_ints(out, (struct ints){setting->meshes[i].ndim, totals->mesh_bytes[i]});
    pack_int(key(map, "input_bytes"), totals->input_bytes);
    pack_int(key(map, "peak_bytes"), totals->peak_bytes);
    int64_t peak_output = (int64_t)totals->peak_stage - call->nodes.count;
    if (peak_output < 0)
        pack_int(key(map, "peak_node"), totals->peak_stage);
    else if (peak_output < call->outputs.count)
        pack_int(key(map, "peak_output"), peak_output);
    if (totals->has_symbols)
        pack_bool(key(map, "symbolic"), true);
    return map;
}

static void finish(struct scope *scratch, struct graph_call *call)
{
    struct totals *totals = graph_finish(call->graph);
    struct graph_step *training = &call->training;
    struct step_estimate estimate = {0};
    if (training->trace) {
        struct decoder decoder = decoder_for(&call->own, call);
        end_step(&decoder, training, call->graph);
        estimate = estimate_step(scratch, training->trace, &training->step, &training->setup);
    }
    if (training->step_map)
        add_to_totals(scratch, training->setup.meshes, &estimate, training->trace->last_stage,
                      totals);
    for (uint32_t i = 0; i < call->nodes.count + call->outputs.count; i++) {
        uint64_t bytes = htobe64((uint64_t)totals->live_bytes[i]);
        memcpy(call->answer.data + call->live_bytes_at[i], &bytes, sizeof bytes);
    }
    pack_string(&call->answer, "totals");
    struct small_map map = encode_totals(call, totals);
    if (training->trace)
        encode_step(key(map, "step"), training, &estimate);
    call->state = GRAPH_DONE;
}

struct last_move {
    struct graph *graph;
    struct tensor *operand;
    struct traffic traffic;
};

static void add_output(struct scope *scratch, void *context)
{
    struct last_move *move = context;
    graph_add_output(move->graph, scratch, move->operand, &move->traffic);
}

static void take_output(struct scope *scratch, struct graph_call *call)
{
    if (call->outputs.taken == call->outputs.count) {
        call->step = finish;
        return;
    }
    struct decoder decoder = decoder_for(scratch, call);
    msgpack_object object = frame_take(scratch, &call->outputs.bytes);
    const struct field list = {NULL, &ROOT, &OUTPUTS, 0};
    const struct field map = {&object, &list, NULL, call->outputs.taken++};
    struct last_move move = {call->graph, .operand = decode_reference(call->graph, &decoder, &map)};
    if (!scope_try(scratch, add_output, &move))
        scope_refail(scratch, "outputs[%u]: ", map.index);

    struct small_map packed = begin_map(&call->answer);
    if (move.operand && call->setting.mesh_count)
        encode_spec(&(struct encoder){&call->answer, .setting = &call->setting}, packed,
                    move.operand->spec);
    encode_traffic(key(packed, "collectives"), &move.traffic);
    reserve_live_bytes(call, packed, call->nodes.count + map.index);
}

/* Nodes */

static void close_node(struct scope *scratch, struct graph_call *call, enum tier tier)
{
    struct node *node = &call->node;
    struct buffer *out = &call->answer;
    graph_close_node(call->graph, scratch, call->node_name, node);
    struct small_map map = encode_tier_reply(out, &call->setting, &node->reply, tier_names[tier]);
    if (node->traffic.count)
        encode_traffic(key(map, "collectives"), &node->traffic);
    reserve_live_bytes(call, map, call->nodes.taken++);
    call->answered[tier]++;
    call->node_name.at = NULL;
}

static void apply_rules(struct scope *scratch, void *context)
{
    struct graph_call *call = context;
    propagate(scratch, call->catalog, &call->node.request, &call->node.reply);
}

/* Without workers, the tiers before it are passed over. */
static bool is_native_first(const struct graph_call *call)
{
    for (int i = 0; i < (call->has_workers ? 1 : call->tiers.count); i++)
        if (call->tiers.at[i] == TIER_NATIVE)
            return true;
    return false;
}

static void take_node(struct scope *scratch, struct graph_call *call)
{
    if (call->nodes.taken == call->nodes.count) {
        pack_string(&call->answer, "outputs");
        pack_array(&call->answer, call->outputs.count);
        call->step = take_output;
        return;
    }
    struct decoder decoder = decoder_for(scratch, call);
    call->node_map = frame_take(scratch, &call->nodes.bytes);
    const struct field list = {NULL, &ROOT, &NODES, 0};
    const struct field map = {&call->node_map, &list, NULL, call->nodes.taken};
    const msgpack_object *name;
    struct members members = read_members(&decoder, &map, NAME, 1, &name);
    call->node_name = read_text(&decoder, MEMBER(&members, 0));
    decode_node(call->graph, scratch, &call->setting, call->training.batch, &call->node_map,
                &call->node);

    bool tried = is_native_first(call);
    if (tried && scope_try(scratch, apply_rules, call)) {
        close_node(scratch, call, TIER_NATIVE);
    } else if (call->has_workers) {
        call->declined = tried ? scratch->error : (struct error){0};
        call->state = GRAPH_STUCK;
    } else if (tried) {
        scope_refail(scratch, "%s", "");
    } else {
        scope_fail(scratch, ERROR_UNSUPPORTED, "tiers leaves out native, and there are no workers");
    }
}

/* Inputs */

static void take_input(struct scope *scratch, struct graph_call *call)
{
    if (call->inputs.taken++ == call->inputs.count) {
        graph_end_inputs(call->graph);
        call->step = take_node;
        return;
    }
    struct decoder decoder = decoder_for(scratch, call);
    msgpack_object key = frame_take(scratch, &call->inputs.bytes);
    msgpack_object tensor = frame_take(scratch, &call->inputs.bytes);
    const struct field inputs = {NULL, &ROOT, &INPUTS, 0};
    if (key.type != MSGPACK_OBJECT_STR)
        REJECT(&decoder, &inputs, "has a key that is not a string");
    struct text name = {key.via.str.ptr, key.via.str.size};
    struct described input =
        decode_graph_tensor(&decoder, &(struct field){&tensor, &inputs, &name, 0});
    localize_input(&call->own, &call->training, name, input.tensor);
    graph_add_input(call->graph, scratch, name, input);
}

/* The graph's own keys, which may come in any order */

static void begin_graph(struct scope *scratch, struct graph_call *call)
{
    if (!call->nodes.bytes.at)
        scope_fail(scratch, ERROR_BAD_REQUEST, "nodes is missing");
    struct decoder decoder = decoder_for(&call->own, call);
    struct members members = {&ROOT, request_keys, call->settings, false};
    decode_setting(&decoder, &members, &call->setting, &call->tiers);
    begin_step(&decoder, &call->training, call->settings[KEY_MESHES]);
    if (call->training.step_map)
        decode_setting(&decoder, &members, &call->setting, &call->tiers);
    call->graph = graph_create(&call->own, call->catalog, &call->setting, (int)call->nodes.count,
                               (int)call->outputs.count);
    if (call->training.step_map || call->training.gpu_value)
        call->training.trace = graph_keep_trace(call->graph, (int)call->nodes.count);
    call->live_bytes_at = NEW(&call->own, uint32_t, call->nodes.count + call->outputs.count);

    rpc_begin_result(&call->answer, call->id);
    pack_map(&call->answer, 3);
    pack_string(&call->answer, "nodes");
    pack_array(&call->answer, call->nodes.count);
    call->step = take_input;
}

static void open_part(struct scope *scratch, struct text bytes, const struct text *key,
                      msgpack_object_type type, struct graph_part *part)
{
    *part = (struct graph_part){.bytes = bytes};
    if (frame_enter(&part->bytes, type, &part->count))
        return;
    *part = (struct graph_part){0};
    msgpack_object object = frame_take(scratch, &bytes);
    if (object.type != MSGPACK_OBJECT_NIL)
        field_mismatch(&(struct decoder){.scope = scratch}, &(struct field){&object, &ROOT, key, 0},
                       type == MSGPACK_OBJECT_MAP ? "a map" : "a list");
}

static const msgpack_object *keep_value(struct graph_call *call, struct text bytes)
{
    msgpack_object *value = NEW(&call->own, msgpack_object, 1);
    *value = frame_take(&call->own, &bytes);
    return value->type == MSGPACK_OBJECT_NIL ? NULL : value;
}

static void note_member(struct scope *scratch, struct graph_call *call, struct text name,
                        struct text bytes)
{
    if (text_is(name, INPUTS.at))
        open_part(scratch, bytes, &INPUTS, MSGPACK_OBJECT_MAP, &call->inputs);
    else if (text_is(name, NODES.at))
        open_part(scratch, bytes, &NODES, MSGPACK_OBJECT_ARRAY, &call->nodes);
    else if (text_is(name, OUTPUTS.at))
        open_part(scratch, bytes, &OUTPUTS, MSGPACK_OBJECT_ARRAY, &call->outputs);
    else if (text_is(name, STEP.at))
        call->training.step_map = keep_value(call, bytes);
    else if (text_is(name, GPU.at))
        call->training.gpu_value = keep_value(call, bytes);
    for (int k = KEY_MESHES; k < SETTINGS_END; k++)
        if (text_is(name, request_keys[k].at))
            call->settings[k] = keep_value(call, bytes);
}

static void require_graph_key(struct scope *scratch, const msgpack_object *key)
{
    struct text keys[] = {INPUTS, NODES, OUTPUTS, [SETTINGS_END] = STEP, GPU};
    _Static_assert(KEY_MESHES == 3, "they stand in place of a request's op and arguments");
    for (int k = KEY_MESHES; k < SETTINGS_END; k++)
        keys[k] = request_keys[k];
    require_known_key(&(struct decoder){.scope = scratch, .root = "the graph"}, &ROOT, key, keys,
                      sizeof keys / sizeof *keys);
}

static void survey(struct scope *scratch, struct graph_call *call)
{
    struct graph_part *top = &call->top;
    if (call->unskipped) {
        frame_skip(&top->bytes, &call->unskipped, SKIPPED_PER_STEP);
    } else if (top->taken++ < top->count) {
        msgpack_object key = frame_take(scratch, &top->bytes);
        require_graph_key(scratch, &key);
        note_member(scratch, call, (struct text){key.via.str.ptr, key.via.str.size}, top->bytes);
        call->unskipped = top->taken < top->count;
    } else {
        call->step = begin_graph;
    }
}

static void open_params(struct scope *scratch, struct graph_call *call)
{
    struct graph_part *top = &call->top;
    if (!frame_enter(&top->bytes, MSGPACK_OBJECT_ARRAY, &top->count) || top->count != 1 ||
        !frame_enter(&top->bytes, MSGPACK_OBJECT_MAP, &top->count))
        scope_fail(scratch, ERROR_BAD_REQUEST, "%s takes one parameter, the graph's map", METHOD);
    call->step = survey;
}

/* The call */

bool is_graph_call(struct text frame)
{
    /* Where the shortest and the longest envelope have the name's underscore. */
    enum { FIRST = 4 + sizeof "propagate" - 1, LAST = 28 + sizeof "propagate" - 1 };
    uint64_t id;
    return frame.length > FIRST &&
           memchr(frame.at + FIRST, '_', (frame.length > LAST ? LAST + 1 : frame.length) - FIRST) &&
           rpc_peek_call(&frame, METHOD, &id);
}

void graph_call_init(struct graph_call *call, const struct catalog *catalog, struct text frame,
                     bool has_workers)
{
    *call = (struct graph_call){
        .catalog = catalog, .has_workers = has_workers, .step = open_params, .top.bytes = frame};
    rpc_peek_call(&call->top.bytes, METHOD, &call->id);
}

void graph_call_destroy(struct graph_call *call)
{
    scope_destroy(&call->own);
    scope_destroy(&call->scratch);
    buffer_free(&call->answer);
    buffer_free(&call->worker_request);
}

size_t graph_call_bytes(const struct graph_call *call)
{
    return call->own.reserved + call->scratch.reserved + call->answer.capacity +
           call->worker_request.capacity;
}

void graph_call_fail(struct graph_call *call, const struct error *errors, int count)
{
    struct error named[TIER_COUNT];
    count = count < TIER_COUNT ? count : TIER_COUNT;
    memcpy(named, errors, count * sizeof *errors);
    struct text name = call->node_name;
    if (name.at)
        snprintf(named->message, sizeof named->message, "node '%.*s': %.400s", TEXT_ARGS(name),
                 errors->message);

    struct buffer *out = &call->answer;
    buffer_free(out);
    rpc_begin_error(out, call->id);
    struct small_map map = {out, out->length};
    pack_errors(out, named, count);
    if (name.at)
        pack_text(key(map, "node"), name);
    pack_nil(out);
    call->code = errors->code;
    call->state = GRAPH_DONE;
}

struct attempt {
    struct graph_call *call;
    void (*step)(struct scope *scratch, struct graph_call *call);
    const struct error *error;
};

static void in_both_scopes(struct scope *scratch, void *context)
{
    struct attempt *attempt = context;
    struct graph_call *call = attempt->call;
    attempt->step(scratch, call);
    if (call->answer.failed || call->worker_request.failed)
        scope_fail(scratch, ERROR_LIMIT, "out of memory");
    if (call->own.reserved + call->answer.length > MAX_GRAPH_BYTES)
        scope_fail(scratch, ERROR_LIMIT, "the graph and its answer need over %d MiB",
                   MAX_GRAPH_BYTES >> 20);
}

static void in_own_scope(struct scope *own, void *context)
{
    (void)own;
    struct attempt *attempt = context;
    struct scope *scratch = &attempt->call->scratch;
    attempt->error = scope_try(scratch, in_both_scopes, attempt) ? NULL : &scratch->error;
}

/* A failure of either scope ends the call. */
static void run(struct graph_call *call, void (*step)(struct scope *, struct graph_call *))
{
    struct attempt attempt = {call, step, &call->own.error};
    scope_try(&call->own, in_own_scope, &attempt);
    if (attempt.error)
        graph_call_fail(call, attempt.error, 1);
}

void graph_call_step(struct graph_call *call)
{
    scope_reset(&call->scratch);
    run(call, call->step);
}

static void pack_request(struct scope *scratch, struct graph_call *call)
{
    call->worker_request.length = 0;
    encode_node_request(scratch, &call->worker_request, &call->node_map, call->settings[KEY_MESHES],
                        &call->node);
    if (call->worker_request.length > MAX_FRAME_BYTES)
        scope_fail(scratch, ERROR_LIMIT, "as a request for a worker, it is larger than 16 MiB");
}

struct text graph_call_request(struct graph_call *call)
{
    run(call, pack_request);
    return (struct text){call->worker_request.data, call->worker_request.length};
}

static void take_reply(struct scope *scratch, struct graph_call *call)
{
    struct node *node = &call->node;
    for (int i = 0; i < node->arguments.count; i++) /* a rule may have edited it */
        *node->arguments.tensors[i] =
            *operand_description(scratch, node->arguments.tensors[i]).tensor;
    decode_reply(scratch, &node->arguments, call->worker_reply, &node->reply);
    if (node->request.setting.explain)
        explain(scratch, call->catalog, &node->request, &node->reply);
    close_node(scratch, call, call->worker_tier);
    call->state = GRAPH_RUNNING;
}

void graph_call_resume(struct graph_call *call, struct text reply, enum tier tier)
{
    call->worker_reply = reply;
    call->worker_tier = tier;
    run(call, take_reply);
}

enum error_code respond_to_graph(const struct catalog *catalog, struct text frame,
                                 struct buffer *out)
{
    struct graph_call call;
    graph_call_init(&call, catalog, frame, false);
    while (call.state == GRAPH_RUNNING)
        graph_call_step(&call);
    buffer_append(out, call.answer.data, call.answer.length);
    out->failed |= call.answer.failed;
    enum error_code code = call.code;
    graph_call_destroy(&call);
    return code;
}
