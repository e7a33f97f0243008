#include "proto/graph_node.h"

#include "proto/decode.h"
#include "proto/decode_reply.h"
#include "proto/decode_value.h"
#include "proto/encoder.h"
#include "proto/keys.h"
#include "proto/unknown_keys.h"

enum { KEY_REF, KEY_OUTPUT, KEY_REQUESTED, KEY_GRADIENT_OF, REFERENCE_KEY_COUNT = 7 };
enum { KEY_HOLDS = KEY_KWARGS + 1, KEY_LOCAL };

static const struct text reference_keys[REFERENCE_KEY_COUNT] = {
    KEY("ref"),  KEY("output"),           KEY("placements"), KEY("gradient_of"),
    KEY("mesh"), KEY("strided_as_order"), KEY("name"),
};

/* The first are a request's. The last two are for people. */
static const struct text node_keys[] = {
    [KEY_OP] = KEY("op"),
    [KEY_ARGS] = KEY("args"),
    [KEY_KWARGS] = KEY("kwargs"),
    [KEY_HOLDS] = KEY("holds"),
    [KEY_LOCAL] = KEY("local"),
    KEY("name"),
    KEY("module"),
    KEY("phase"),
};

/* A map with none of these can only be meant as a reference. */
static const struct text operand_marks[] = {
    [KEY_REF] = KEY("ref"), KEY("size"),   KEY("dtype"), KEY("float"),
    KEY("complex"),         KEY("symbol"), KEY("batch"),
};

enum {
    NODE_KEY_COUNT = sizeof node_keys / sizeof *node_keys,
    FIRST_NUMBER_MARK = 3,
    MARK_COUNT = sizeof operand_marks / sizeof *operand_marks,
    BATCH_MARK = MARK_COUNT - 1,
};

struct described decode_graph_tensor(const struct decoder *decoder, const struct field *map)
{
    struct decoder lenient = *decoder;
    lenient.replicates = true;
    struct reply holder = {0};
    struct tensor *tensor = decode_with_symbols(&lenient, map, &holder);
    return (struct described){tensor, holder.symbol_count, holder.symbols};
}

static struct spec read_requested(const struct decoder *decoder, const struct field *map,
                                  const struct tensor *operand)
{
    if (!decoder->setting->mesh_count)
        REJECT(decoder, map, "has placements, but the graph has no meshes");
    if (!operand)
        REJECT(decoder, map, "has placements, but refers to an absent tensor");
    const msgpack_object *found[TENSOR_KEY_COUNT];
    struct members members = read_members(decoder, map, tensor_keys, TENSOR_KEY_COUNT, found);
    return decode_spec(decoder, &members, operand->spec.mesh, operand->ndim);
}

static void request_as_gradient(struct graph *graph, const struct decoder *decoder,
                                const struct field *map, struct tensor *operand)
{
    const struct tensor *tensor = decode_reference(graph, decoder, map);
    if (!decoder->setting->mesh_count)
        REJECT(decoder, map, "is given, but the graph has no meshes");
    if (!operand || !tensor || tensor->ndim != operand->ndim ||
        tensor->spec.mesh != operand->spec.mesh)
        REJECT(decoder, map, "must have the gradient's dimensions and mesh");
    operand_request_as_gradient(graph, decoder->scope, operand, tensor);
}

struct tensor *decode_reference(struct graph *graph, const struct decoder *decoder,
                                const struct field *map)
{
    const msgpack_object *found[REFERENCE_KEY_COUNT];
    struct members members = read_members(decoder, map, reference_keys, REFERENCE_KEY_COUNT, found);
    require_known_keys(decoder, &members, REFERENCE_KEY_COUNT);
    struct reference to = {read_text(decoder, MEMBER(&members, KEY_REF)),
                           read_count_or(decoder, MEMBER(&members, KEY_OUTPUT), 0)};
    struct fault fault;
    struct tensor *operand = graph_operand(graph, decoder->scope, to, &fault);
    if (fault.message)
        field_fail(decoder, map, fault.code, "%s", fault.message);
    if (found[KEY_REQUESTED])
        operand_request_spec(operand, read_requested(decoder, map, operand));
    else if (found[KEY_GRADIENT_OF])
        request_as_gradient(graph, decoder, MEMBER(&members, KEY_GRADIENT_OF), operand);
    return operand;
}

struct node_decoder {
    struct decoder decoder;
    struct graph *graph;
    int64_t batch;
};

static struct value read_batch_multiple(const struct decoder *decoder, const struct field *map)
{
    const msgpack_object *found;
    struct members members = read_members(decoder, map, &operand_marks[BATCH_MARK], 1, &found);
    require_known_keys(decoder, &members, 1);
    int64_t batch = ((const struct node_decoder *)decoder)->batch;
    if (!batch)
        REJECT(decoder, map, "counts samples, but step.batch names no input");
    bool is_negative = found->type == MSGPACK_OBJECT_NEGATIVE_INTEGER;
    int64_t factor = is_negative ? found->via.i64 : read_count(decoder, MEMBER(&members, 0));
    struct value value = {.kind = VALUE_INT};
    if (__builtin_mul_overflow(factor, batch, &value.integer))
        REJECT(decoder, map, "overflows");
    return value;
}

static bool read_operand(struct decoder *decoder, const struct field *map, struct value *value)
{
    struct graph *graph = ((struct node_decoder *)decoder)->graph;
    const msgpack_object *found[MARK_COUNT];
    read_members(decoder, map, operand_marks, MARK_COUNT, found);
    int mark = 0;
    while (mark < MARK_COUNT && !found[mark])
        mark++;
    if (mark == BATCH_MARK) {
        *value = read_batch_multiple(decoder, map);
        return true;
    }
    bool refers = mark == KEY_REF || mark == MARK_COUNT;
    if (!refers && mark >= FIRST_NUMBER_MARK)
        return false;
    *value = tensor_value(
        refers ? decode_reference(graph, decoder, map)
               : graph_constant(graph, decoder->scope, decode_graph_tensor(decoder, map)));
    if (++decoder->tensor_count > MAX_TENSORS)
        field_fail(decoder, map, ERROR_LIMIT, "is over the limit of %d tensors", MAX_TENSORS);
    return true;
}

void decode_node(struct graph *graph, struct scope *scope, const struct setting *setting,
                 int64_t batch, const msgpack_object *map, struct node *node)
{
    struct node_decoder reader = {
        {.scope = scope, .setting = setting, .read_operand = read_operand, .root = "the node"},
        graph,
        batch};
    const struct field root = {.object = map};
    const msgpack_object *found[NODE_KEY_COUNT];
    struct members members = read_members(&reader.decoder, &root, node_keys, NODE_KEY_COUNT, found);
    *node = (struct node){.is_local =
                              read_bool_or(&reader.decoder, MEMBER(&members, KEY_LOCAL), false)};
    decode_op(&reader.decoder, &members, NODE_KEY_COUNT, &node->request);
    decode_arguments(&reader.decoder, &members, &node->request);
    const struct field *holds = MEMBER(&members, KEY_HOLDS);
    for (int i = 0; holds->object && i < read_list(&reader.decoder, holds); i++) {
        const struct tensor *held = decode_reference(graph, &reader.decoder, ELEMENT(holds, i));
        if (held)
            operand_hold(graph, scope, held);
    }
    graph_open_node(graph, scope, node);
}

/* For a worker */

struct packing {
    struct decoder decoder;
    struct buffer *out;
    struct node *node;
};

static void pack_operand(const struct packing *p, const struct tensor *operand)
{
    struct described described = operand_description(p->decoder.scope, operand);
    for (int i = 0; i < described.symbol_count; i++)
        naming_keep(&p->node->naming, described.symbols[i].name);
    encode_descriptor(&(struct encoder){p->out, p->decoder.setting, .symbols = described.symbols},
                      described.tensor);
}

/* What is not a tensor goes as it was sent, since the value may have lost something of it. */
static void pack_argument(const struct packing *p, const msgpack_object *sent,
                          const struct value *value)
{
    if (value->kind == VALUE_TENSOR) {
        pack_operand(p, value->tensor);
    } else if (value->kind == VALUE_NIL) {
        pack_nil(p->out);
    } else if (value->kind == VALUE_INT) {
        pack_int(p->out, value->integer);
    } else if (value->kind == VALUE_LIST) {
        pack_array(p->out, value->list.count);
        for (int i = 0; i < value->list.count; i++)
            pack_argument(p, &sent->via.array.ptr[i], &value->list.at[i]);
    } else {
        msgpack_pack_object(PACKER(p->out), *sent);
    }
    if (value->kind == VALUE_SYMBOL)
        naming_keep(&p->node->naming, value->text);
}

void encode_node_request(struct scope *scope, struct buffer *out, const msgpack_object *map,
                         const msgpack_object *meshes, struct node *node)
{
    const struct request *request = &node->request;
    struct packing p = {{.scope = scope, .setting = &request->setting}, out, node};
    const msgpack_object *found[REQUEST_KEY_COUNT];
    read_members(&p.decoder, &(struct field){.object = map}, request_keys, REQUEST_KEY_COUNT,
                 found);

    struct small_map packed = begin_map(out);
    pack_text(key(packed, "op"), request->op);
    pack_string(key(packed, "default_dtype"), dtype_name(request->setting.default_dtype));
    if (request->setting.torch.version.length)
        pack_text(key(packed, "torch"), request->setting.torch.version);
    if (request->setting.mesh_count)
        msgpack_pack_object(PACKER(key(packed, "meshes")), *meshes);
    pack_array(key(packed, "args"), request->args.count);
    for (int i = 0; i < request->args.count; i++)
        pack_argument(&p, &found[KEY_ARGS]->via.array.ptr[i], &request->args.at[i]);
    pack_map(key(packed, "kwargs"), request->keyword_count);
    for (int k = 0; k < request->keyword_count; k++) {
        pack_text(out, request->keywords[k].name);
        pack_argument(&p, &found[KEY_KWARGS]->via.map.ptr[k].val, &request->keywords[k].value);
    }
}
