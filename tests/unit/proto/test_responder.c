#include "client/json.h"
#include "tests/unit/proto/allocations.h"
#include "tests/unit/proto/fixtures.h"
#include "tests/unit/suite.h"

static struct catalog *catalog;
static struct responder responder;
static struct buffer frame, out;

static void set_up(void)
{
    catalog = catalog_create();
    ck_assert(responder_init(&responder, catalog));
}

static void tear_down(void)
{
    responder_destroy(&responder);
    catalog_destroy(catalog);
    buffer_free(&frame);
    buffer_free(&out);
}

static const struct {
    const char *call;
    enum error_code code;
    uint64_t id;
} envelopes[] = {
    {"[0, 4294967295, 'hello', []]", ERROR_NONE, 4294967295},
    {"[0, 1, 'hello', null]", ERROR_NONE, 1},
    {"[0, 2, 'ops', []]", ERROR_NONE, 2},
    {"[]", ERROR_BAD_REQUEST, 0},
    {"[0, 'x', 'hello', []]", ERROR_BAD_REQUEST, 0},
    {"[1, 3, 'hello', []]", ERROR_BAD_REQUEST, 3},
    {"[0, 4, 'hello']", ERROR_BAD_REQUEST, 4},
    {"[0, 5, 5, []]", ERROR_BAD_REQUEST, 5},
    {"[0, 6, '', [1]]", ERROR_BAD_REQUEST, 6},
    {"[0, 7, 'propagate', {}]", ERROR_BAD_REQUEST, 7},
    {"[0, 8, 'propagate', []]", ERROR_BAD_REQUEST, 8},
    {"[0, 9, 'propagate', [{'op': 'aten.no_such.default'}]]", ERROR_UNKNOWN_OP, 9},
    {"[0, 10, 'propagate', [{'op': 'aten.mm.default', 'tiers': ['fake']}]]", ERROR_UNSUPPORTED, 10},
};

START_TEST(every_call_is_answered_under_its_id)
{
    frame = packed(envelopes[_i].call);
    ck_assert_int_eq(respond(&responder, text_of(frame), &out), envelopes[_i].code);
    struct rpc_answer answer;
    ck_assert(rpc_read_answer(text_of(out), &answer));
    ck_assert_uint_eq(answer.id, envelopes[_i].id);
    ck_assert(answer.is_error == (envelopes[_i].code != ERROR_NONE));
}
END_TEST

START_TEST(a_notification_gets_no_answer)
{
    frame = packed("[2, 'hello', []]");
    respond(&responder, text_of(frame), &out);
    ck_assert_uint_eq(out.length, 0);
}
END_TEST

#ifndef BLOCK_PER_ALLOCATION
START_TEST(a_warm_responder_allocates_nothing)
{
    frame = packed("[0, 1, 'propagate', [" MM_REQUEST "]]");
    respond(&responder, text_of(frame), &out);
    long before = allocations_made();
    enum error_code code = respond(&responder, text_of(frame), &out);
    long made = allocations_made() - before;
    ck_assert_int_eq(code, ERROR_NONE);
    ck_assert_int_eq(made, 0);
}
END_TEST
#endif

START_TEST(damaged_calls_get_well_formed_answers)
{
    frame = packed("[0, 1, 'propagate', [" MM_REQUEST "]]");
    unsigned seed = 1;
    int answered = 0;
    for (int round = 0; round < 20000; round++) {
        char damaged[256];
        memcpy(damaged, frame.data, frame.length);
        for (int i = rand_r(&seed) % 3; i >= 0; i--)
            damaged[rand_r(&seed) % frame.length] = (char)rand_r(&seed);
        size_t used;
        if (frame_scan(&(struct frame_scanner){0}, damaged, frame.length, &used) != FRAME_WHOLE)
            continue;
        out.length = 0;
        respond(&responder, (struct text){damaged, used}, &out);
        json_t *answer = unpack_json(text_of(out));
        if (json_array_size(answer) != 4 && !responder.call.is_notification)
            ck_abort_msg("round %d has no readable answer", round);
        json_decref(answer);
        answered++;
    }
    ck_assert_int_gt(answered, 5000);
}
END_TEST

static void answer_or_run_out(void)
{
    struct responder own;
    struct buffer got = {0};
    if (!responder_init(&own, catalog))
        return;
    enum error_code code = respond(&own, text_of(frame), &got);
    bool same = got.length == out.length && !memcmp(got.data, out.data, out.length);
    if (!same && !(allocation_has_failed() && (got.failed || code == ERROR_LIMIT)))
        ck_abort_msg("a failed allocation changed the answer");
    responder_destroy(&own);
    buffer_free(&got);
}

START_TEST(every_allocation_may_fail)
{
    static const char *const calls[] = {
        "[0, 1, 'propagate', [" MM_REQUEST "]]",
        "[0, 1, 'propagate', [{'op': 'aten.mm.default', 'args': [{'size': [-1]}]}]]",
        "[0, 1, 'ops', []]",
    };
    frame = packed(calls[_i]);
    respond(&responder, text_of(frame), &out);
    ck_assert_int_ge(fail_each_allocation(answer_or_run_out), 3);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("responder");
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, every_call_is_answered_under_its_id, 0,
                        sizeof envelopes / sizeof *envelopes);
    tcase_add_test(tests, a_notification_gets_no_answer);
#ifndef BLOCK_PER_ALLOCATION
    tcase_add_test(tests, a_warm_responder_allocates_nothing);
#endif
    tcase_add_test(tests, damaged_calls_get_well_formed_answers);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 3);

    Suite *suite = suite_create("proto");
    suite_add_tcase(suite, frame_tests());
    suite_add_tcase(suite, decode_tests());
    suite_add_tcase(suite, encode_tests());
    suite_add_tcase(suite, graph_tests());
    suite_add_tcase(suite, tests);
    return suite;
}
