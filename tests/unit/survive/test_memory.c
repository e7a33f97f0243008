/* Fails every allocation of a call in turn. Here the scope takes a block for each, so this reaches
 * every one in the rules, the search and the lists. */
#include "tests/unit/proto/allocations.h"
#include "tests/unit/survive/asking.h"

enum { MOST_DRAWS = 10, GRAPHS = 100 };

static json_t *asked;
static struct buffer call, right_answer;

static bool answer_afresh(struct buffer *answer)
{
    struct responder responder;
    if (!responder_init(&responder, catalog))
        return false;
    respond(&responder, text_of(call), answer);
    responder_destroy(&responder);
    return !answer->failed;
}

static void answer_or_run_out(void)
{
    static const char cause[] = "out of memory";
    struct buffer got = {0};
    bool written = answer_afresh(&got);
    bool right = got.length == right_answer.length && got.length &&
                 !memcmp(got.data, right_answer.data, got.length);
    bool ran_out = !written || memmem(got.data, got.length, cause, strlen(cause));
    if (!right && !(ran_out && allocation_has_failed()))
        reject(asked, "a failed allocation changes the answer");
    buffer_free(&got);
}

/* Returns how many allocations there were. */
static int starve(const char *method, json_t *request)
{
    if (!request)
        return 0;
    pack_call(&call, method, asked = request);
    ck_assert(answer_afresh(&right_answer));
    int count = fail_each_allocation(answer_or_run_out);
    buffer_free(&call);
    buffer_free(&right_answer);
    json_decref(request);
    return count;
}

START_TEST(in_the_rules)
{
    bool sharded = _i;
    int failed = 0;
    for (int op = 0; op < schema_count; op++) {
        /* The ops of a row share their code, and so do many rows. */
        struct dice dice = {op};
        if (sharded && !one_in(&dice, 4))
            continue;
        json_t *request = draw_accepted(&dice, op, sharded, MOST_DRAWS);
        json_object_set_new(request, "explain", json_boolean(one_in(&dice, 4)));
        failed += starve("propagate", request);
    }
    ck_assert_int_gt(failed, 5000);
}
END_TEST

START_TEST(in_refusals)
{
    struct dice dice = {1};
    int failed = 0;
    for (int op = 0; op < schema_count; op += 8)
        failed += starve("propagate", draw_request(&dice, &schemas[op], one_in(&dice, 2)));
    ck_assert_int_gt(failed, 3000);
}
END_TEST

START_TEST(in_graphs)
{
    struct dice dice = {1};
    int failed = 0;
    for (int i = 0; i < GRAPHS; i++)
        failed += starve("propagate_graph", draw_graph(&dice, catalog));
    ck_assert_int_gt(failed, GRAPHS);
}
END_TEST

#define STRIDED(placements) "{'size': [48, 48], 'dtype': 'float32', 'placements': [" placements "]}"

/* Strided shards make DTensor search for the cheapest series of collectives. */
START_TEST(in_the_search)
{
    json_t *request = parsed(
        "{'op': 'aten.mm.default', 'explain': true, 'meshes': [{'shape': [2, 2, 3]}], 'args': "
        "[" STRIDED("'_S(0,2)', 'S(0)', 'S(1)'") ", " STRIDED("'S(1)', 'P(sum)', 'S(1)'") "]}");
    ck_assert_int_eq(ask(request).code, ERROR_NONE);
    ck_assert_int_gt(starve("propagate", request), 30);
}
END_TEST

static void create_catalog(void)
{
    struct catalog *own = catalog_create();
    if (!own != allocation_has_failed())
        ck_abort_msg("the catalog hides a failure");
    catalog_destroy(own);
}

START_TEST(in_the_catalog)
{
    ck_assert_int_ge(fail_each_allocation(create_catalog), 1);
}
END_TEST

TCase *memory_tests(void)
{
    TCase *tests = tcase_create("allocations");
    tcase_add_loop_test(tests, in_the_rules, 0, 2);
    tcase_add_test(tests, in_refusals);
    tcase_add_test(tests, in_graphs);
    tcase_add_test(tests, in_the_search);
    tcase_add_test(tests, in_the_catalog);
    return tests;
}
