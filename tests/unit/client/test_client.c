#include "client/handle.h"
#include "proto/paths/socket_path.h"
#include "tests/unit/proto/allocations.h"
#include "tests/unit/proto/fixtures.h"
#include "tests/unit/suite.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* The test plays the daemon, on a socket of its own. */
static char folder[] = "/tmp/sp-XXXXXX";
static struct socket_path path;
static int listener, server;
static struct shardprop *client;
static struct shardprop_answer answer;

static void set_up(void)
{
    strcpy(folder, "/tmp/sp-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    unsetenv("SHARDPROP_SOCKET");
    setenv("XDG_RUNTIME_DIR", folder, 1);
    ck_assert(socket_path_resolve(NULL, &path));
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert(!bind(listener, (struct sockaddr *)&path.address, sizeof path.address));
    ck_assert(!listen(listener, 8));
    ck_assert_int_eq(shardprop_open(&client, NULL), SHARDPROP_OK);
    server = accept(listener, NULL, NULL);
}

static void tear_down(void)
{
    shardprop_close(client);
    close(server);
    close(listener);
    unlink(path.address.sun_path);
    rmdir(folder);
}

static void serve(const char *json)
{
    struct buffer bytes = packed(json);
    ck_assert_int_eq(write(server, bytes.data, bytes.length), bytes.length);
    buffer_free(&bytes);
}

static enum shardprop_status hello(int timeout_ms)
{
    return shardprop_call(client, "hello", NULL, 0, timeout_ms, &answer);
}

static void assert_answer(const char *json)
{
    assert_packed((struct text){answer.data, answer.size}, json);
}

static void assert_problem(const struct shardprop *handle, const char *part)
{
    ck_assert_msg(strstr(shardprop_error(handle), part), "%s", shardprop_error(handle));
}

START_TEST(a_late_answer_is_not_taken_for_the_next)
{
    ck_assert_int_eq(hello(1), SHARDPROP_TIMEOUT);
    serve("[1, 1, null, 'late']");
    serve("[1, 2, null, 'wanted']");
    ck_assert_int_eq(hello(SHARDPROP_FOREVER), SHARDPROP_OK);
    assert_answer("'wanted'");
}
END_TEST

START_TEST(pipelined_answers_may_overtake)
{
    uint32_t first, second;
    shardprop_send(client, "hello", NULL, 0, &first);
    shardprop_send(client, "hello", NULL, 0, &second);
    serve("[1, 2, {'code': 'busy', 'message': 'later'}, null]");
    serve("[1, 1, null, null]");
    ck_assert_int_eq(shardprop_receive(client, SHARDPROP_FOREVER, &answer), SHARDPROP_REFUSED);
    ck_assert_uint_eq(answer.id, second);
    ck_assert_str_eq(shardprop_error(client), "busy: later");
    ck_assert_int_eq(shardprop_receive(client, SHARDPROP_FOREVER, &answer), SHARDPROP_OK);
    ck_assert_uint_eq(answer.id, first);
    ck_assert_int_eq(shardprop_receive(client, SHARDPROP_FOREVER, &answer), SHARDPROP_FAILED);
    assert_problem(client, "no call is in flight");
}
END_TEST

START_TEST(a_lost_daemon_is_an_error_and_no_signal)
{
    ck_assert(fcntl(client->fd, F_GETFD) & FD_CLOEXEC);
    serve("[1, 1, null, 'last words']");
    shutdown(server, SHUT_RDWR);
    ck_assert_int_eq(hello(SHARDPROP_FOREVER), SHARDPROP_OK);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(hello(SHARDPROP_FOREVER), SHARDPROP_FAILED);
        assert_problem(client, "closed the connection");
    }
}
END_TEST

START_TEST(a_garbled_answer_ends_the_connection)
{
    static const char *const garbled[] = {"'hello'", "[1, 1]", "[0, 1, null, 2]", "[1, 1, 2, 3]"};
    serve(garbled[_i]);
    ck_assert_int_eq(hello(SHARDPROP_FOREVER), SHARDPROP_FAILED);
    assert_problem(client, "not MessagePack-RPC");
}
END_TEST

START_TEST(a_daemon_that_does_not_read_cannot_hold_a_call_past_its_deadline)
{
    struct buffer large = {0};
    pack_array(&large, 1 << 20);
    for (int i = 0; i < 1 << 20; i++)
        pack_int(&large, 1000);
    ck_assert_int_eq(shardprop_call(client, "propagate", large.data, large.length, 5, &answer),
                     SHARDPROP_TIMEOUT);
    buffer_free(&large);
}
END_TEST

START_TEST(a_bad_parameter_never_reaches_the_stream)
{
    ck_assert_int_eq(shardprop_call(client, "f", "\x92\x01", 2, 0, &answer), SHARDPROP_FAILED);
    ck_assert_int_eq(shardprop_call(client, "f", "\x01\x01", 2, 0, &answer), SHARDPROP_FAILED);
    ck_assert_int_eq(shardprop_call(client, "f", "\xdd\xff\xff\xff\xff", 5, 0, &answer),
                     SHARDPROP_REFUSED);
    assert_problem(client, "limit: ");
    serve("[1, 4, null, true]");
    ck_assert_int_eq(hello(SHARDPROP_FOREVER), SHARDPROP_OK);
    char bytes[64];
    ssize_t count = read(server, bytes, sizeof bytes);
    assert_packed((struct text){bytes, count}, "[0, 4, 'hello', []]");
}
END_TEST

static void assert_open(const char *named, enum shardprop_status status, const char *problem)
{
    struct shardprop *other;
    ck_assert_int_eq(shardprop_open(&other, named), status);
    ck_assert_int_eq(shardprop_call(other, "hello", NULL, 0, 0, &answer), SHARDPROP_FAILED);
    assert_problem(other, problem);
    shardprop_close(other);
}

START_TEST(opening_says_why_it_failed)
{
    char name[200];
    snprintf(name, sizeof name, "%s/none", folder);
    assert_open(name, SHARDPROP_NO_DAEMON, "no daemon listens");
    snprintf(name, sizeof name, "%s/%0120d", folder, 0);
    assert_open(name, SHARDPROP_FAILED, "too long");
    assert_open(folder, SHARDPROP_FAILED, "is not a socket");
    shutdown(listener, SHUT_RDWR);
    assert_open(NULL, SHARDPROP_NO_DAEMON, "no daemon listens");
}
END_TEST

START_TEST(the_path_comes_from_the_flag_then_the_environment)
{
    struct socket_path found;
    setenv("SHARDPROP_SOCKET", "variable", 1);
    ck_assert(socket_path_resolve("flag", &found) && !strcmp(found.address.sun_path, "flag"));
    ck_assert(socket_path_resolve(NULL, &found) && !strcmp(found.address.sun_path, "variable"));
    ck_assert(!socket_path_resolve("", &found));
    setenv("SHARDPROP_SOCKET", "", 1);
    ck_assert(socket_path_resolve(NULL, &found) && found.origin == SOCKET_RUNTIME_DIR);
    unsetenv("XDG_RUNTIME_DIR");
    ck_assert(socket_path_resolve(NULL, &found) && found.origin == SOCKET_TMP);
}
END_TEST

START_TEST(a_strangers_socket_needs_a_shared_group)
{
    enum { STRANGER = 1999999999 };
    ck_assert(socket_is_trusted(&(struct stat){.st_uid = geteuid()}, false));
    ck_assert(socket_is_trusted(&(struct stat){.st_uid = 0}, false));
    struct stat file = {.st_uid = STRANGER, .st_gid = getegid(), .st_mode = 0660};
    ck_assert(socket_is_trusted(&file, true) && !socket_is_trusted(&file, false));
    file.st_mode = 0600;
    ck_assert(!socket_is_trusted(&file, true));
    file.st_mode = 0666;
    ck_assert(!socket_is_trusted(&file, true));
    file = (struct stat){.st_uid = STRANGER, .st_gid = STRANGER, .st_mode = 0660};
    ck_assert(!socket_is_trusted(&file, true));
}
END_TEST

static void ask_embedded(void)
{
    struct shardprop *embedded;
    const char *json = NULL;
    enum shardprop_status status = shardprop_open_embedded(&embedded);
    if (status == SHARDPROP_OK)
        status = shardprop_call_json(embedded, "hello", NULL, SHARDPROP_FOREVER, &json);
    bool right = status == SHARDPROP_OK && strstr(json, "{\"protocol\":1,") == json;
    if (!right &&
        !(allocation_has_failed() && status != SHARDPROP_OK && *shardprop_error(embedded)))
        ck_abort_msg("status %d: %s", status, shardprop_error(embedded));
    shardprop_close(embedded);
}

static void ask_daemon(void)
{
    static const char refusal[] = "\x94\x01\x01\x81\xa4"
                                  "code\xa4"
                                  "busy\xc0";
    struct shardprop *other;
    if (shardprop_open(&other, NULL) == SHARDPROP_OK) {
        int peer = accept(listener, NULL, NULL);
        const char *json;
        bool sent = write(peer, refusal, sizeof refusal - 1) > 0;
        enum shardprop_status status = shardprop_call_json(other, "f", "[1, 2]", 60000, &json);
        bool right = status == SHARDPROP_REFUSED && !strcmp(json, "{\"code\":\"busy\"}");
        if (!sent || !(right || (allocation_has_failed() && status == SHARDPROP_FAILED)))
            ck_abort_msg("status %d: %s", status, shardprop_error(other));
        close(peer);
    }
    shardprop_close(other);
}

START_TEST(every_allocation_may_fail)
{
    ck_assert_int_gt(fail_each_allocation(_i ? ask_daemon : ask_embedded), 10);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("client");
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_late_answer_is_not_taken_for_the_next);
    tcase_add_test(tests, pipelined_answers_may_overtake);
    tcase_add_test(tests, a_lost_daemon_is_an_error_and_no_signal);
    tcase_add_loop_test(tests, a_garbled_answer_ends_the_connection, 0, 4);
    tcase_add_test(tests, a_daemon_that_does_not_read_cannot_hold_a_call_past_its_deadline);
    tcase_add_test(tests, a_bad_parameter_never_reaches_the_stream);
    tcase_add_test(tests, opening_says_why_it_failed);
    tcase_add_test(tests, the_path_comes_from_the_flag_then_the_environment);
    tcase_add_test(tests, a_strangers_socket_needs_a_shared_group);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 2);
    Suite *suite = suite_create("client");
    suite_add_tcase(suite, tests);
    return suite;
}
