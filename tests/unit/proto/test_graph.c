/* Graphs and explanations, where the daemon's tests cannot reach: steps, replies that no sound
 * worker gives, and running out of memory. */
#include "proto/service/graph_call.h"
#include "tests/unit/proto/allocations.h"
#include "tests/unit/proto/fixtures.h"

#define CALL(method, param) "[0, 1, '" method "', [" param "]]"
#define GRAPH(members) CALL("propagate_graph", "{" members "}")
#define MATRIX "{'size': [8, 8], 'dtype': 'float32'"
#define ON_MESH "'meshes': [{'shape': [2]}], 'inputs': {'x': " MATRIX ", 'placements': ['S(1)']}},"
#define CUSTOM_NODE "'nodes': [{'name': 'n', 'op': 'my.op.default', 'args': [{'ref': 'x'}]}]"
#define SHARDED_GRAPH                                                                             \
    GRAPH(ON_MESH "'explain': true, 'nodes': ["                                                   \
                  "{'name': 'a', 'op': 'aten.mm.default', 'args': [{'ref': 'x'}, {'ref': 'x'}]}," \
                  "{'name': 'b', 'op': 'aten.unbind.int', 'args': [{'ref': 'a'}]},"               \
                  "{'name': 'c', 'op': 'aten.ones.default', 'args': [[8]]},"                      \
                  "{'name': 'd', 'op': 'aten._foreach_add_.List',"                                \
                  " 'args': [[{'ref': 'c'}], [{'ref': 'b', 'output': 3}]]}],"                     \
                  "'outputs': [{'ref': 'a', 'placements': ['R']}]")
#define PLAIN_GRAPH                                                                         \
    GRAPH("'inputs': {'x': " MATRIX ", 'id': 4, 'storage': 0}}, 'nodes': ["                 \
          "{'name': 'a', 'op': 'aten.t_.default', 'args': [{'ref': 'x'}]},"                 \
          "{'name': 'b', 'op': 'aten.nonzero.default', 'kwargs': {'self': {'ref': 'a'}}}]," \
          "'outputs': [{'ref': 'b'}]")

static struct catalog *catalog;
static struct buffer frame, reply, out;

static void set_up(void)
{
    catalog = catalog_create();
}

static void tear_down(void)
{
    catalog_destroy(catalog);
    buffer_free(&frame);
    buffer_free(&reply);
    buffer_free(&out);
}

static int run_steps(struct graph_call *call)
{
    int steps = 0;
    for (; call->state == GRAPH_RUNNING; steps++)
        graph_call_step(call);
    return steps;
}

/* Answers every node that C rules decline with `reply`. */
static enum error_code answer_with_worker(struct buffer *answer)
{
    struct graph_call call;
    graph_call_init(&call, catalog, text_of(frame), true);
    while (run_steps(&call), call.state == GRAPH_STUCK) {
        graph_call_request(&call);
        if (call.declined.code == ERROR_LIMIT)
            graph_call_fail(&call, &call.declined, 1);
        else if (call.state == GRAPH_STUCK)
            graph_call_resume(&call, text_of(reply), TIER_FAKE);
    }
    *answer = call.answer;
    call.answer = (struct buffer){0};
    graph_call_destroy(&call);
    return call.code;
}

START_TEST(only_a_call_of_the_method_is_taken)
{
    static const char *const others[] = {
        "[2, 'propagate_graph', [{}]]",    "[1, 1, 'propagate_graph', [{}]]",
        "[0, 1, 'propagate_graph']",       "[0, 1, 'propagate_graphs', [{}]]",
        "[0, 1, ['propagate_graph'], []]", "[0, -1, 'propagate_graph', [{}]]",
    };
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        frame = packed(others[i]);
        ck_assert_msg(!is_graph_call(text_of(frame)), "%s", others[i]);
        buffer_free(&frame);
    }
    static const char shortest[] = "\x94\0\1\xaf"
                                   "propagate_graph\x90";
    static const char longest[] =
        "\xdd\0\0\0\4\xcf\0\0\0\0\0\0\0\0\xcf\0\0\0\0\0\0\0\1\xdb\0\0\0\x0f"
        "propagate_graph\x90";
    ck_assert(is_graph_call((struct text){shortest, sizeof shortest - 1}));
    ck_assert(is_graph_call((struct text){longest, sizeof longest - 1}));
}
END_TEST

START_TEST(even_what_is_ignored_is_read_in_steps)
{
    enum { VALUES = 1000000 };
    rpc_write_call(&frame, 1, "propagate_graph", TEXT("\x82\xa5_note"));
    pack_array(&frame, VALUES);
    for (int i = 0; i < VALUES; i++)
        pack_nil(&frame);
    pack_string(&frame, "nodes");
    pack_array(&frame, 0);

    struct graph_call call;
    graph_call_init(&call, catalog, text_of(frame), false);
    ck_assert_int_gt(run_steps(&call), 100);
    ck_assert_int_eq(call.code, ERROR_NONE);
    ck_assert_uint_lt(graph_call_bytes(&call), VALUES / 4);
    graph_call_destroy(&call);
}
END_TEST

START_TEST(equal_nodes_make_equal_requests)
{
    frame = packed(GRAPH("'inputs': {'w': " MATRIX "}, 'x': " MATRIX ", 'id': 9}}, 'nodes': ["
                         "{'name': 'n', 'op': 'my.op.default', 'args': [[{'ref': 'x'}], 2.5],"
                         " 'kwargs': {'again': {'ref': 'x'}}}]"));
    struct graph_call call;
    graph_call_init(&call, catalog, text_of(frame), true);
    run_steps(&call);
    ck_assert_int_eq(call.state, GRAPH_STUCK);
    ck_assert_int_eq(call.declined.code, ERROR_UNKNOWN_OP);
#define SENT MATRIX ", 'stride': [8, 1], 'device': 'cpu', 'id': 0, 'storage': 0}"
    assert_packed(graph_call_request(&call),
                  "{'op': 'my.op.default', 'default_dtype': 'float32', 'args': [[" SENT "], 2.5],"
                  " 'kwargs': {'again': " SENT "}}");
    graph_call_destroy(&call);
}
END_TEST

#define PLAIN_CUSTOM GRAPH("'inputs': {'x': " MATRIX "}}," CUSTOM_NODE)
#define SHARDED_CUSTOM GRAPH(ON_MESH CUSTOM_NODE)
#define SYMBOLIC_REPLY                                                                       \
    "{'outputs': [[{'size': [{'symbol': '2*u0', 'max': 4}], 'stride': [1], 'dtype': 'int8'," \
    " 'storage': -1}], null], 'mutated': [0], 'changed': [" MATRIX ", 'id': 0, 'storage': 0}]}"
#define SHARDED_REPLY                                                                    \
    "{'outputs': [" MATRIX ", 'placements': ['R']}], 'inputs': [{'placements': ['R']}]," \
    " 'local_call': {'op': 'my.op.default', 'args': [null]}}"

static const struct {
    const char *call, *reply;
} unsound[] = {
    {PLAIN_CUSTOM, "{}"},
    {PLAIN_CUSTOM, "{'outputs': [" MATRIX ", 'storage': 1}]}"},
    {PLAIN_CUSTOM, "{'outputs': [" MATRIX ", 'id': 1, 'storage': 0}]}"},
    {PLAIN_CUSTOM, "{'outputs': [{'size': [{'symbol': 'u0'}], 'dtype': 'int8'}]}"},
    {PLAIN_CUSTOM, "{'outputs': [], 'mutated': [7]}"},
    {SHARDED_CUSTOM, "{'outputs': [" MATRIX "}], 'inputs': []}"},
    {SHARDED_CUSTOM, "{'outputs': [], 'inputs': [{'placements': ['S(2)']}]}"},
    {SHARDED_CUSTOM, "{'outputs': [], 'inputs': [{'placements': ['R']}, {'placements': ['R']}]}"},
};

START_TEST(a_workers_reply_is_not_trusted)
{
    frame = packed(unsound[_i].call);
    reply = packed(unsound[_i].reply);
    ck_assert_int_eq(answer_with_worker(&out), ERROR_WORKER_CRASHED);
}
END_TEST

static const struct {
    const char *call, *reply; /* without a reply, by C rules alone */
    enum error_code code;
} samples[] = {
    {SHARDED_GRAPH, NULL, ERROR_NONE},
    {PLAIN_GRAPH, NULL, ERROR_NONE},
    {PLAIN_CUSTOM, NULL, ERROR_UNKNOWN_OP},
    {PLAIN_CUSTOM, SYMBOLIC_REPLY, ERROR_NONE},
    {SHARDED_CUSTOM, SHARDED_REPLY, ERROR_NONE},
    {CALL("propagate",
          "{'op': 'aten.mm.default', 'explain': true, 'meshes': [{'shape': [2]}],"
          " 'args': [" MATRIX ", 'placements': ['S(0)']}," MATRIX ", 'placements': ['S(0)']}]}"),
     NULL, ERROR_NONE},
};

static enum error_code answer(struct buffer *into)
{
    if (reply.length)
        return answer_with_worker(into);
    struct responder responder;
    if (!responder_init(&responder, catalog))
        return ERROR_LIMIT;
    enum error_code code = respond(&responder, text_of(frame), into);
    responder_destroy(&responder);
    return code;
}

static void load_sample(int index)
{
    frame = packed(samples[index].call);
    if (samples[index].reply)
        reply = packed(samples[index].reply);
    ck_assert_int_eq(answer(&out), samples[index].code);
}

static void answer_or_run_out(void)
{
    struct buffer got = {0};
    enum error_code code = answer(&got);
    bool same = got.length == out.length && !memcmp(got.data, out.data, out.length);
    if (!same && !(allocation_has_failed() && (got.failed || code == ERROR_LIMIT)))
        ck_abort_msg("a failed allocation changed the answer");
    buffer_free(&got);
}

START_TEST(every_allocation_may_fail)
{
    load_sample(_i);
    ck_assert_int_ge(fail_each_allocation(answer_or_run_out), 3);
}
END_TEST

static bool is_one_value(struct buffer bytes)
{
    struct buffer list = {0};
    pack_array(&list, 1);
    buffer_append(&list, bytes.data, bytes.length);
    size_t used;
    bool whole =
        frame_scan(&(struct frame_scanner){0}, list.data, list.length, &used) == FRAME_WHOLE &&
        used == list.length;
    buffer_free(&list);
    return whole;
}

START_TEST(damage_gets_a_well_formed_answer)
{
    load_sample(_i);
    struct buffer *victim = reply.length ? &reply : &frame;
    unsigned seed = 1;
    int answered = 0;
    for (int round = 0; round < 2000; round++) {
        enum { METHOD_END = 20 };
        size_t first = victim == &frame ? METHOD_END : 0;
        char *at = &victim->data[first + rand_r(&seed) % (victim->length - first)], sound = *at;
        *at = (char)(round % 2 ? rand_r(&seed) : sound ^ 1 << rand_r(&seed) % 4);
        if (is_one_value(*victim)) {
            buffer_free(&out);
            answer(&out);
            if (!is_one_value(out))
                ck_abort_msg("round %d has no readable answer", round);
            answered++;
        }
        *at = sound;
    }
    ck_assert_int_gt(answered, 500);
}
END_TEST

TCase *graph_tests(void)
{
    enum { SAMPLES = sizeof samples / sizeof *samples };
    TCase *tests = tcase_create("graph");
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, only_a_call_of_the_method_is_taken);
    tcase_add_test(tests, even_what_is_ignored_is_read_in_steps);
    tcase_add_test(tests, equal_nodes_make_equal_requests);
    tcase_add_loop_test(tests, a_workers_reply_is_not_trusted, 0, sizeof unsound / sizeof *unsound);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, SAMPLES);
    tcase_add_loop_test(tests, damage_gets_a_well_formed_answer, 0, SAMPLES);
    return tests;
}
