/* Takes a call that an op accepts, and makes some part of it huge. Under UBSan this also finds the
 * sums and products that overflow. */
#include "core/propagate.h"
#include "tests/fuzz/mutate.h"
#include "tests/unit/survive/asking.h"

enum { MOST_DRAWS = 200, MOST_REFUSAL_BYTES = 32 << 20, LONG_LIST = 2000 };

/* Work that grew with a size would take hours. This is wide enough for a sanitized build. */
static const double most_seconds = 10;

static void expect_bounded(json_t *request)
{
    struct outcome outcome = ask(request);
    if (outcome.seconds > most_seconds)
        reject(request, "takes too long");
    if (outcome.code && outcome.bytes > MOST_REFUSAL_BYTES)
        reject(request, "takes too much memory to refuse");
    json_decref(request);
}

static void inflate(struct dice *dice, const json_t *request, bool sharded)
{
    json_t *copy;
    for (int round = 0; round < 6; round++) {
        copy = json_deep_copy(request);
        do
            inflate_integer(dice, copy);
        while (one_in(dice, 2));
        expect_bounded(copy);
    }
    inflate_dims(dice, copy = json_deep_copy(request));
    expect_bounded(copy);

    /* These two are slow, and the ops share most of their code for them. */
    if (sharded && one_in(dice, 16)) {
        inflate_meshes(dice, copy = json_deep_copy(request));
        expect_bounded(copy);
    }
    if (one_in(dice, 16)) {
        inflate_lists(copy = json_deep_copy(request), LONG_LIST);
        expect_bounded(copy);
    }
}

START_TEST(every_op_answers_or_refuses_huge_calls_in_bounds)
{
    bool sharded = _i;
    int covered = 0, reached = 0;
    for (int op = 0; op < schema_count; op++) {
        struct dice dice = {op};
        json_t *request = draw_accepted(&dice, op, sharded, MOST_DRAWS);
        covered += op_covered(catalog_at(catalog, schemas[op].last_release, op), sharded);
        reached += request != NULL;
        if (request)
            inflate(&dice, request, sharded);
        json_decref(request);
    }
    ck_assert_int_gt(reached, covered * 0.85);
}
END_TEST

#define TENSOR(size) "{'size': [" size "], 'dtype': 'float32'}"
#define CALL(op, args) "{'op': 'aten." op "', 'args': [" args "]}"
#define TO_THE_40 "1099511627776"

static const struct {
    const char *request;
    enum error_code code;
} refused[] = {
    {CALL("split.Tensor", TENSOR(TO_THE_40) ", 1"), ERROR_LIMIT},
    {CALL("unsafe_split.Tensor", TENSOR(TO_THE_40) ", 1"), ERROR_LIMIT},
    {CALL("split_copy.Tensor", TENSOR(TO_THE_40) ", 1"), ERROR_LIMIT},
    {CALL("unbind.int", TENSOR(TO_THE_40)), ERROR_LIMIT},
    {CALL("unbind_copy.int", TENSOR("262145")), ERROR_LIMIT},
    {CALL("split.Tensor", TENSOR("262144, 1, 1, 1, 1, 1, 1, 1") ", 1"), ERROR_LIMIT},
    {CALL("chunk.default", TENSOR("0") ", " TO_THE_40), ERROR_LIMIT},
    {CALL("repeat.default", TENSOR(TO_THE_40) ", [" TO_THE_40 "]"), ERROR_OP},
    {CALL("expand.default", TENSOR("1, 1") ", [" TO_THE_40 ", " TO_THE_40 "]"), ERROR_OP},
    {CALL("add.Tensor", TENSOR(TO_THE_40 ", 1") ", " TENSOR(TO_THE_40)), ERROR_OP},
    {CALL("mm.default", TENSOR(TO_THE_40 ", 1") ", " TENSOR("1, " TO_THE_40)), ERROR_OP},
    {CALL("diag_embed.default", TENSOR(TO_THE_40)), ERROR_OP},
    {CALL("constant_pad_nd.default", TENSOR("4") ", [9223372036854775807, 1]"), ERROR_OP},
    {CALL("_chunk_cat.default", "[" TENSOR("2, " TO_THE_40) "], 0, " TO_THE_40), ERROR_OP},
};

START_TEST(a_huge_result_is_refused_before_it_is_made)
{
    json_t *request = parsed(refused[_i].request);
    struct outcome outcome = ask(request);
    ck_assert_str_eq(error_code_name(outcome.code), error_code_name(refused[_i].code));
    ck_assert_uint_lt(outcome.bytes, 64 << 10);
    json_decref(request);
}
END_TEST

TCase *huge_tests(void)
{
    TCase *tests = tcase_create("huge");
    tcase_add_loop_test(tests, every_op_answers_or_refuses_huge_calls_in_bounds, 0, 2);
    tcase_add_loop_test(tests, a_huge_result_is_refused_before_it_is_made, 0, COUNT(refused));
    return tests;
}
