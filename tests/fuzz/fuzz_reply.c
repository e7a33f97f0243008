/* From a client's bytes to the answers. Most inputs are whole calls, drawn and edited as trees. */
#include "client/json.h"
#include "proto/service/graph_call.h"
#include "proto/service/responder.h"
#include "tests/fuzz/draw.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/sound.h"

static struct catalog *catalog;
static struct responder responder;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    json_object_seed(1);
    EXPECT((catalog = catalog_create()) && responder_init(&responder, catalog));
    return 0;
}

static void check(struct buffer *answer, uint64_t id)
{
    const char *fault = answer_fault((struct text){answer->data, answer->length}, id);
    if (fault)
        fprintf(stderr, "the answer %s\n", fault);
    EXPECT(!fault);
    buffer_free(answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct frame_scanner scanner = {0};
    struct text rest = {(const char *)data, size};
    for (enum frame_status status = FRAME_WHOLE; status != FRAME_PARTIAL && status != FRAME_JUNK;) {
        size_t used;
        struct buffer answer = {0};
        status = frame_scan(&scanner, rest.at, rest.length, &used);
        EXPECT(used <= rest.length);
        if (status == FRAME_WHOLE) {
            struct text frame = {rest.at, used};
            respond(&responder, frame, &answer);
            if (is_graph_call(frame))
                check(&answer, rpc_peek_id(frame));
            else if (!responder.call.is_notification)
                check(&answer, responder.call.id);
        } else if (status == FRAME_REFUSED || status == FRAME_JUNK) {
            respond_to_refused(&scanner, rest, &answer);
            check(&answer, rpc_peek_id(rest));
        }
        EXPECT(!answer.length);
        rest = (struct text){rest.at + used, rest.length - used};
    }
    return 0;
}

static json_t *draw_call(struct dice *dice)
{
    if (one_in(dice, 6))
        return json_pack("[iis[o]]", 0, 1, "propagate_graph", draw_graph(dice, catalog));
    bool sharded = one_in(dice, 2);
    json_t *request = draw_request(dice, draw_schema(dice, catalog, sharded), sharded);
    return json_pack("[iis[o]]", 0, 1, "propagate", request);
}

/* NULL if the bytes are no call with a map for its parameter. */
static json_t *edit_call(struct dice *dice, const char *bytes, size_t length)
{
    size_t used;
    if (frame_scan(&(struct frame_scanner){0}, bytes, length, &used) != FRAME_WHOLE)
        return NULL;
    json_t *call = unpack_json((struct text){bytes, used});
    json_t *request = json_array_get(json_array_get(call, 3), 0);
    if (!json_is_object(request)) {
        json_decref(call);
        return NULL;
    }
    do
        mutate(dice, request);
    while (one_in(dice, 3));
    return call;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    struct dice dice = {seed};
    bool is_slow = size > 1024 && !one_in(&dice, 8); /* long calls get fewer turns */
    if (!is_slow && one_in(&dice, 8))
        return LLVMFuzzerMutate(data, size, room);
    json_t *call = is_slow || one_in(&dice, 6) ? NULL : edit_call(&dice, (const char *)data, size);
    if (!call)
        call = draw_call(&dice);
    struct buffer packed = {0};
    pack_json(&packed, call);
    size = packed.length < room ? packed.length : room;
    memcpy(data, packed.data, size);
    buffer_free(&packed);
    json_decref(call);
    return size;
}
