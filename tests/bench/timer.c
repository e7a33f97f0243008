/* Times each request in FILE, PASSES times over, and prints a line of nanoseconds for each call.
 *
 *   timer core|same FILE PASSES        the core's time, and the error's code or 0
 *   timer trip FILE PASSES DAEMON ECHO a round trip to each of these sockets
 *
 * Each pass has new sizes, except under `same`. */
#include "client/cli/bench/workload.h"
#include "client/cli/command.h"
#include "client/connect.h"

#include <inttypes.h>
#include <unistd.h>
#include <uv.h>

static struct buffer call, answer;

static void write_call(const struct workload *workload, uint64_t number)
{
    call.length = answer.length = 0;
    workload_write_call(workload, number, 1, &call);
}

static void time_core(struct workload *workload, uint64_t first, int64_t (*results)[2])
{
    for (size_t i = 0; i < workload->count; i++) {
        write_call(workload, first + i);
        struct text frame = {call.data, 0};
        uint64_t start = uv_hrtime();
        frame_scan(&(struct frame_scanner){0}, call.data, call.length, &frame.length);
        results[i][1] = respond(&workload->tidier.responder, frame, &answer);
        results[i][0] = (int64_t)(uv_hrtime() - start);
    }
}

/* The clock stops before the answer is scanned, which is the client's work. */
static int64_t time_trip(int fd, bool is_echo)
{
    struct frame_scanner scanner = {.reads_answers = !is_echo};
    uint64_t start = uv_hrtime(), end;
    if (write(fd, call.data, call.length) != (ssize_t)call.length)
        exit(complain("cannot send: %m"));
    size_t used;
    do {
        if (!buffer_reserve(&answer, 1 << 20))
            out_of_memory();
        ssize_t count = read(fd, answer.data + answer.length, answer.capacity - answer.length);
        end = uv_hrtime();
        if (count <= 0)
            exit(complain("the server left"));
        answer.length += count;
    } while (frame_scan(&scanner, answer.data, answer.length, &used) == FRAME_PARTIAL);
    return (int64_t)(end - start);
}

static void time_trips(struct workload *workload, uint64_t first, const int sockets[2],
                       int64_t (*results)[2])
{
    for (int server = 0; server < 2; server++) {
        for (size_t i = 0; i < workload->count; i++) {
            write_call(workload, first + i);
            results[i][server] = time_trip(sockets[server], server == 1);
        }
    }
}

int main(int argc, char **argv)
{
    bool trips = argc == 6 && !strcmp(argv[1], "trip");
    if (argc != 4 && !trips)
        return complain(
            "usage: timer core|same FILE PASSES, or timer trip FILE PASSES DAEMON ECHO");
    int sockets[2] = {0};
    char problem[PROBLEM_BYTES];
    for (int i = 0; trips && i < 2; i++)
        if (connect_to_daemon(argv[4 + i], &sockets[i], problem) != SHARDPROP_OK)
            return complain("%s", problem);
    struct workload workload = {.varies = strcmp(argv[1], "same") != 0};
    if (!workload_load(&workload, argv[2]))
        return EXIT_FAILURE;

    size_t count = workload.count * strtoul(argv[3], NULL, 10);
    int64_t(*results)[2] = calloc(count, sizeof *results);
    if (!results)
        out_of_memory();
    for (size_t first = 0; first < count; first += workload.count) {
        if (trips)
            time_trips(&workload, first, sockets, results + first);
        else
            time_core(&workload, first, results + first);
    }
    for (size_t i = 0; i < count; i++)
        printf("%" PRId64 " %" PRId64 "\n", results[i][0], results[i][1]);
    free(results);
    workload_destroy(&workload);
    return EXIT_SUCCESS;
}
