/* The server with handlers of our own, on a loop that the test turns by hand. A call's method says
 * what to do with it, and its answer is one byte: its id. */
#include "daemon/rpc/server.h"
#include "proto/rpc.h"
#include "tests/unit/suite.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { BUFFER_LIMIT = 1 << 20, MAX_DEFERRED = 4096, BUSY = 255, LONG_GRACE_MS = 600000 };

static uv_loop_t loop;
static struct rpc_server *server;
static struct sockaddr_un address;
static socklen_t address_size;
static struct rpc_deferred *deferred[MAX_DEFERRED];
static int deferred_count, slow_calls, drops;
static bool stopped;

static void finish_last(void)
{
    struct rpc_deferred *last = deferred[--deferred_count];
    char id = (char)rpc_peek_id(last->frame);
    rpc_finish(last, &(struct buffer){.data = &id, .length = 1});
}

static bool mentions(struct text frame, const char *word)
{
    return memmem(frame.at, frame.length, word, strlen(word));
}

static void on_call(void *context, const struct rpc_exchange *exchange)
{
    (void)context;
    unsigned char answer = (unsigned char)rpc_peek_id(exchange->frame);
    if (mentions(exchange->frame, "defer")) {
        ck_assert_int_lt(deferred_count, MAX_DEFERRED);
        deferred[deferred_count] = NULL;
        rpc_defer(exchange, 0, &deferred[deferred_count]);
        if (deferred[deferred_count]) {
            deferred_count++;
            return;
        }
        answer = BUSY;
    } else if (mentions(exchange->frame, "finish")) {
        finish_last();
    } else if (mentions(exchange->frame, "slow")) {
        slow_calls++;
        usleep(1000); /* longer than a turn */
    }
    buffer_append(exchange->out, &answer, 1);
}

static void on_dropped(void *context, pid_t pid, size_t bytes_held)
{
    (void)context;
    ck_assert_int_eq(pid, getpid());
    ck_assert_uint_gt(bytes_held, 0);
    drops++;
}

static void on_stopped(void *context)
{
    (void)context;
    stopped = true;
}

static void start(void)
{
    signal(SIGPIPE, SIG_IGN);
    deferred_count = slow_calls = drops = 0;
    stopped = false;

    /* Binding to no name makes the kernel pick one, which needs no file. */
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    address = (struct sockaddr_un){.sun_family = AF_UNIX};
    address_size = sizeof address;
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof address.sun_family), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &address_size), 0);

    struct rpc_handlers handlers = {.call = on_call, .dropped = on_dropped, .stopped = on_stopped};
    ck_assert_int_eq(uv_loop_init(&loop), 0);
    server = rpc_server_create(&loop, &handlers, BUFFER_LIMIT);
    ck_assert_int_eq(rpc_server_listen(server, fd), 0);
}

static void stop(void)
{
    rpc_server_stop(server, 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert(stopped);
    while (deferred_count)
        finish_last();
    ck_assert_uint_eq(rpc_server_counters(server)->buffered, 0);
    rpc_server_destroy(server);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
}

static void turn(int times)
{
    while (times--)
        uv_run(&loop, UV_RUN_NOWAIT);
}

static int new_client(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, address_size), 0);
    turn(2);
    return fd;
}

static void send_call(int client, uint64_t id, const char *method)
{
    struct buffer call = {0};
    rpc_write_call(&call, id, method, (struct text){0});
    ck_assert_int_eq(write(client, call.data, call.length), call.length);
    buffer_free(&call);
}

enum { NOTHING_YET = -1, HUNG_UP = -2 };

static int next_answer(int client)
{
    turn(4);
    unsigned char id;
    ssize_t length = read(client, &id, 1);
    return length == 1 ? id : length < 0 && errno == EAGAIN ? NOTHING_YET : HUNG_UP;
}

#define ASSERT_NEXT(client, answer) ck_assert_int_eq(next_answer(client), answer)

START_TEST(later_calls_overtake_a_deferred_one)
{
    int client = new_client();
    send_call(client, 1, "defer");
    send_call(client, 2, "now");
    ASSERT_NEXT(client, 2);
    ASSERT_NEXT(client, NOTHING_YET);
    ck_assert_int_eq(deferred[0]->pid, getpid());
    finish_last();
    ASSERT_NEXT(client, 1);
}
END_TEST

START_TEST(a_handler_may_finish_a_deferred_call)
{
    int client = new_client(), other = new_client();
    send_call(other, 1, "defer");
    turn(4);
    send_call(client, 2, "defer");
    send_call(client, 3, "finish");
    send_call(client, 4, "finish");
    ASSERT_NEXT(client, 2);
    ASSERT_NEXT(client, 3);
    ASSERT_NEXT(client, 4);
    ASSERT_NEXT(other, 1);
}
END_TEST

START_TEST(a_client_that_has_only_stopped_sending_is_still_answered)
{
    int client = new_client();
    send_call(client, 1, "defer");
    shutdown(client, SHUT_WR);
    ASSERT_NEXT(client, NOTHING_YET);
    ck_assert(!rpc_abandoned(deferred[0]));
    finish_last();
    ASSERT_NEXT(client, 1);
    ASSERT_NEXT(client, HUNG_UP);
}
END_TEST

START_TEST(deferred_calls_outlive_their_client)
{
    int client = new_client();
    send_call(client, 1, "defer");
    send_call(client, 2, "defer");
    close(client);
    while (turn(4), deferred_count) {
        ck_assert(rpc_abandoned(deferred[0]));
        finish_last();
    }
    ck_assert_uint_eq(rpc_server_counters(server)->open, 0);
}
END_TEST

START_TEST(one_client_cannot_use_up_the_room_for_deferring)
{
    int greedy = new_client(), other = new_client();
    int answer;
    do
        send_call(greedy, 1, "defer");
    while ((answer = next_answer(greedy)) == NOTHING_YET);
    ck_assert_int_eq(answer, BUSY);
    send_call(other, 2, "defer");
    ASSERT_NEXT(other, NOTHING_YET);
    finish_last();
    ASSERT_NEXT(other, 2);
}
END_TEST

START_TEST(a_long_pipeline_takes_turns_with_other_clients)
{
    enum { PIPELINE = 40 };
    int greedy = new_client(), other = new_client();
    for (int i = 0; i < PIPELINE; i++)
        send_call(greedy, i, "slow");
    turn(1);
    send_call(other, 100, "now");
    ASSERT_NEXT(other, 100);
    ck_assert_int_le(slow_calls, 5);
    for (int i = 0; i < PIPELINE; i++)
        ASSERT_NEXT(greedy, i);
}
END_TEST

/* Sends this much of a call that never ends. */
static int new_hoarder(size_t bytes)
{
    char start_of_call[4096] = "\x94\x00\x01\xdb";
    memcpy(start_of_call + 4, &(uint32_t){htonl(BUFFER_LIMIT / 2 - 64)}, sizeof(uint32_t));
    int client = new_client();
    for (size_t sent = 0; sent < bytes; sent += sizeof start_of_call) {
        ck_assert_int_eq(write(client, start_of_call, sizeof start_of_call), sizeof start_of_call);
        turn(1);
    }
    return client;
}

START_TEST(the_client_that_holds_most_for_longest_is_dropped)
{
    int stalled = new_hoarder(BUFFER_LIMIT / 3);
    usleep(2000); /* the loop's clock counts milliseconds */
    int small = new_hoarder(1), newcomer = new_hoarder(BUFFER_LIMIT / 3);
    ck_assert_int_eq(drops, 1);
    ASSERT_NEXT(stalled, HUNG_UP);
    ASSERT_NEXT(small, NOTHING_YET);
    ASSERT_NEXT(newcomer, NOTHING_YET);
}
END_TEST

START_TEST(stopping_waits_for_unread_and_deferred_calls)
{
    int client = new_client();
    send_call(client, 1, "defer");
    send_call(client, 2, "now");
    rpc_server_stop(server, LONG_GRACE_MS);
    ASSERT_NEXT(client, 2);
    ck_assert(!stopped);
    finish_last();
    ASSERT_NEXT(client, 1);
    ASSERT_NEXT(client, HUNG_UP);
    ck_assert(stopped);
}
END_TEST

START_TEST(stopping_gives_up_after_the_grace_period)
{
    int client = new_client();
    send_call(client, 1, "defer");
    turn(4);
    rpc_server_stop(server, 1);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert(stopped && rpc_abandoned(deferred[0]));
    ASSERT_NEXT(client, HUNG_UP);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("server");
    tcase_add_checked_fixture(tests, start, stop);
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, later_calls_overtake_a_deferred_one);
    tcase_add_test(tests, a_handler_may_finish_a_deferred_call);
    tcase_add_test(tests, a_client_that_has_only_stopped_sending_is_still_answered);
    tcase_add_test(tests, deferred_calls_outlive_their_client);
    tcase_add_test(tests, one_client_cannot_use_up_the_room_for_deferring);
    tcase_add_test(tests, a_long_pipeline_takes_turns_with_other_clients);
    tcase_add_test(tests, the_client_that_holds_most_for_longest_is_dropped);
    tcase_add_test(tests, stopping_waits_for_unread_and_deferred_calls);
    tcase_add_test(tests, stopping_gives_up_after_the_grace_period);
    Suite *suite = suite_create("rpc");
    suite_add_tcase(suite, tests);
    return suite;
}
