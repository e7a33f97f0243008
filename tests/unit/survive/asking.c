#include "tests/unit/survive/asking.h"

#include "client/json.h"
#include "core/propagate.h"
#include "tests/fuzz/sound.h"
#include "tests/unit/suite.h"

#include <time.h>

struct catalog *catalog;
static struct responder responder;

static void set_up(void)
{
    catalog = catalog_create();
    ck_assert(responder_init(&responder, catalog));
}

static void tear_down(void)
{
    responder_destroy(&responder);
    catalog_destroy(catalog);
}

void pack_call(struct buffer *out, const char *method, json_t *request)
{
    json_t *call = json_pack("[iis[O]]", 0, 1, method, request);
    pack_json(out, call);
    json_decref(call);
}

void reject(json_t *request, const char *fault)
{
    ck_abort_msg("%s: %.2000s", fault, json_dumps(request, JSON_COMPACT));
}

struct outcome ask(json_t *request)
{
    struct buffer call = {0}, answer = {0};
    pack_call(&call, "propagate", request);
    clock_t start = clock();
    responder_open(&responder, text_of(call));
    struct outcome outcome = {.code = responder_answer(&responder, &answer)};
    outcome.bytes = responder.scope.reserved;
    outcome.seconds = (double)(clock() - start) / CLOCKS_PER_SEC;

    const char *fault = answer_fault(text_of(answer), 1);
    if (fault)
        reject(request, fault);
    buffer_free(&call);
    buffer_free(&answer);
    return outcome;
}

json_t *draw_accepted(struct dice *dice, int schema, bool sharded, int most_draws)
{
    if (!op_covered(catalog_at(catalog, schemas[schema].last_release, schema), sharded))
        return NULL;
    for (int draws = 0; draws < most_draws; draws++) {
        json_t *request = draw_request(dice, &schemas[schema], sharded);
        if (ask(request).code == ERROR_NONE)
            return request;
        json_decref(request);
    }
    return NULL;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("survive");
    TCase *cases[] = {huge_tests(), memory_tests()};
    for (size_t i = 0; i < COUNT(cases); i++) {
        tcase_set_timeout(cases[i], 280);
        tcase_add_checked_fixture(cases[i], set_up, tear_down);
        suite_add_tcase(suite, cases[i]);
    }
    return suite;
}
