/* The polling policy, on a clock of the test's own. */
#include "daemon/rpc/linger.h"
#include "tests/unit/suite.h"

#include <sys/param.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000 * 1000 };

struct history {
    struct linger_policy linger;
    int64_t now, granted, polled;
    int wake_ups;
};

static void call_after(struct history *history, int64_t pause)
{
    history->polled += MIN(pause, history->granted);
    history->wake_ups += pause > history->granted;
    history->now += pause;
    history->granted = linger_after(&history->linger, history->now, history->now);
}

static struct history steady(int64_t pause, int calls)
{
    struct history history = {0};
    while (calls--)
        call_after(&history, pause);
    return history;
}

START_TEST(long_pauses_between_pairs_of_calls_take_little_polling)
{
    struct history history = {0};
    for (int call = 0; call < 4000; call++)
        call_after(&history, call % 2 ? 10 * MICROSECOND : 1990 * MICROSECOND);
    ck_assert_int_lt(history.polled, history.now / 14);
}
END_TEST

START_TEST(a_slow_steady_stream_ends_the_polling)
{
    ck_assert_int_eq(steady(MILLISECOND, 2000).polled, steady(MILLISECOND, 20).polled);
}
END_TEST

START_TEST(a_fast_client_wakes_it_once)
{
    ck_assert_int_eq(steady(INT64_C(100) * MICROSECOND, 100000).wake_ups, 1);
}
END_TEST

static void train(struct history *history, int steps)
{
    while (steps--) {
        call_after(history, INT64_C(800) * MILLISECOND);
        for (int miss = 0; miss < 60; miss++)
            call_after(history, miss % 10 ? 150 * MICROSECOND : 3000 * MICROSECOND);
    }
}

START_TEST(each_burst_of_a_trainer_wakes_it_once)
{
    struct history history = {0};
    train(&history, 1);
    history.wake_ups = 0;
    train(&history, 50);
    ck_assert_int_eq(history.wake_ups, 50);
}
END_TEST

static void decode(struct history *history, int tokens)
{
    while (tokens--)
        for (int miss = 0; miss < 13; miss++)
            call_after(history, miss ? 50 * MICROSECOND : 20 * MILLISECOND);
}

START_TEST(dense_bursts_are_followed_by_little_polling)
{
    struct history history = {0};
    train(&history, 5);
    decode(&history, 100);
    history.wake_ups = 0;
    decode(&history, 200);
    ck_assert_int_eq(history.wake_ups, 200);
    ck_assert_int_lt(history.granted, 400 * MICROSECOND);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("policy");
    tcase_add_test(tests, long_pauses_between_pairs_of_calls_take_little_polling);
    tcase_add_test(tests, a_slow_steady_stream_ends_the_polling);
    tcase_add_test(tests, a_fast_client_wakes_it_once);
    tcase_add_test(tests, each_burst_of_a_trainer_wakes_it_once);
    tcase_add_test(tests, dense_bursts_are_followed_by_little_polling);
    Suite *suite = suite_create("linger");
    suite_add_tcase(suite, tests);
    return suite;
}
