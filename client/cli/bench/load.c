#include "client/cli/bench/load.h"

#include "client/cli/command.h"
#include "client/connect.h"
#include "client/json.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { READ_BYTES = 16 * 1024, MOST_EVENTS = 256, MOST_SHOWN = 3, STATS_TIMEOUT_MS = 2000 };
enum { TICKS_A_SECOND = 4, TICKS_BETWEEN_LOG_LINES = 5 * TICKS_A_SECOND };

/* Times are seconds since the start. */
struct slot {
    bool in_flight;
    uint32_t id; /* its place in the connection, plus a multiple of the depth */
    uint64_t number;
    double due, sent;
};

struct connection {
    int fd;
    bool waits_to_write;
    struct buffer out, in;
    struct frame_scanner scanner;
    struct slot *slots;
    uint32_t *free_slots, free_count;
};

struct load {
    const struct load_plan *plan;
    struct workload *workload;
    struct tally *tally;
    struct timespec start;
    int epoll, timer;
    struct connection *connections;
    uint32_t *hungry, first_hungry, hungry_count; /* a ring of those that have a free slot */
    struct shardprop *control;                    /* for `stats` */
    bool asked_stats;
    uint64_t ticks;
};

static volatile sig_atomic_t interrupted;

static void interrupt(int number)
{
    interrupted = number;
}

static double elapsed(const struct load *load)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(now.tv_sec - load->start.tv_sec) +
           (double)(now.tv_nsec - load->start.tv_nsec) * 1e-9;
}

/* Sending */

static void add_hungry(struct load *load, const struct connection *connection)
{
    uint32_t last = (load->first_hungry + load->hungry_count++) % load->plan->connections;
    load->hungry[last] = (uint32_t)(connection - load->connections);
}

static void release(struct load *load, struct connection *connection, struct slot *slot)
{
    slot->in_flight = false;
    if (!connection->free_count)
        add_hungry(load, connection);
    connection->free_slots[connection->free_count++] = (uint32_t)(slot - connection->slots);
}

static void watch(struct load *load, struct connection *connection, int operation)
{
    uint32_t events = EPOLLIN | (connection->waits_to_write ? EPOLLOUT : 0);
    epoll_ctl(load->epoll, operation, connection->fd, &(struct epoll_event){events, {connection}});
}

/* A failure shows when the connection is read. */
static void flush(struct load *load, struct connection *connection)
{
    struct buffer *out = &connection->out;
    ssize_t count = send(connection->fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    buffer_drop(out, MAX(count, 0));
    if (connection->waits_to_write != (out->length > 0)) {
        connection->waits_to_write = out->length > 0;
        watch(load, connection, EPOLL_CTL_MOD);
    }
}

static bool has_more(const struct load *load, double now)
{
    return !interrupted && (double)load->tally->sent < load->plan->count &&
           now < load->plan->seconds;
}

static double next_due(const struct load *load, double now)
{
    return load->plan->rate > 0 ? (double)load->tally->sent / load->plan->rate : now;
}

static bool is_due(const struct load *load, double now)
{
    return has_more(load, now) && next_due(load, now) <= now;
}

static void queue_request(struct load *load, struct connection *connection, double now)
{
    uint32_t place = connection->free_slots[--connection->free_count], depth = load->plan->depth;
    struct slot *slot = &connection->slots[place];
    /* Never 0, which marks an error about the connection. */
    uint32_t id = slot->id && slot->id <= UINT32_MAX - depth ? slot->id + depth : place + depth;
    *slot = (struct slot){true, id, load->tally->sent, next_due(load, now), now};
    workload_write_call(load->workload, load->tally->sent++, id, &connection->out);
}

/* The connections take turns, and each turn is one write. */
static void send_due(struct load *load)
{
    for (uint32_t turns = load->hungry_count; turns; turns--) {
        double now = elapsed(load);
        if (!is_due(load, now))
            return;
        struct connection *connection = &load->connections[load->hungry[load->first_hungry]];
        load->first_hungry = (load->first_hungry + 1) % load->plan->connections;
        load->hungry_count--;
        while (connection->free_count && is_due(load, now))
            queue_request(load, connection, now);
        if (connection->free_count)
            add_hungry(load, connection);
        flush(load, connection);
    }
}

/* Receiving */

/* Counts it. Returns whether it is among the first few, which are worth a message. */
static bool note_wrong(struct load *load)
{
    if (load->tally->verdicts[VERDICT_WRONG]++ >= MOST_SHOWN)
        return false;
    tally_clear_progress();
    return true;
}

static void judge(struct load *load, uint64_t number, const struct rpc_answer *answer)
{
    enum error_code code = answer->is_error ? code_of_error(answer->body) : ERROR_NONE;
    load->tally->errors[code]++;
    enum verdict verdict = VERDICT_UNCHECKED;
    if (answer->is_error && !code)
        verdict = VERDICT_WRONG;
    else if (is_picked(~number, load->plan->check_share))
        verdict = check_answer(load->workload, number, answer);
    if (verdict != VERDICT_WRONG)
        load->tally->verdicts[verdict]++;
    else if (note_wrong(load))
        show_wrong_answer(load->workload, number, answer);
}

static void take_answer(struct load *load, struct connection *connection,
                        const struct rpc_answer *answer, double now)
{
    struct slot *slot = &connection->slots[answer->id % load->plan->depth];
    if (!slot->in_flight || slot->id != answer->id) {
        if (note_wrong(load))
            complain("an answer has the id %" PRIu64 ", which no request in flight has",
                     answer->id);
        return;
    }
    struct tally *tally = load->tally;
    uint64_t nanoseconds = (uint64_t)((now - slot->due) * 1e9);
    bool by_workers = workload_goes_to_workers(load->workload, slot->number);
    histogram_add(&tally->nanoseconds[LATENCY_ALL], nanoseconds);
    histogram_add(&tally->nanoseconds[by_workers ? LATENCY_WORKERS : LATENCY_NATIVE], nanoseconds);
    tally->answered++;
    judge(load, slot->number, answer);
    release(load, connection, slot);
}

/* Returns NULL, or why the connection is of no more use. */
static const char *receive(struct load *load, struct connection *connection)
{
    struct buffer *in = &connection->in;
    if (!buffer_reserve(in, READ_BYTES))
        out_of_memory();
    ssize_t count =
        recv(connection->fd, in->data + in->length, in->capacity - in->length, MSG_DONTWAIT);
    if (count <= 0)
        return count && errno == EAGAIN ? NULL : "the daemon closed a connection";
    double now = elapsed(load);
    in->length += count;

    size_t start = 0;
    while (start < in->length) {
        struct text frame = {in->data + start, 0};
        enum frame_status status =
            frame_scan(&connection->scanner, frame.at, in->length - start, &frame.length);
        if (status == FRAME_PARTIAL)
            break;
        struct rpc_answer answer;
        if (status != FRAME_WHOLE || !rpc_read_answer(frame, &answer))
            return "the daemon's answer is not MessagePack-RPC";
        take_answer(load, connection, &answer, now);
        start += frame.length;
    }
    buffer_drop(in, start);
    return NULL;
}

/* Watching */

/* With no timeout, it leaves the question in flight and takes its answer the next time. */
static void sample_memory(struct load *load, int timeout_ms)
{
    uint32_t id;
    if (!load->asked_stats && shardprop_send(load->control, "stats", NULL, 0, &id) != SHARDPROP_OK)
        return;
    struct shardprop_answer answer;
    enum shardprop_status status = shardprop_receive(load->control, timeout_ms, &answer);
    load->asked_stats = status == SHARDPROP_TIMEOUT;
    json_t *stats = answer.data ? unpack_json((struct text){answer.data, answer.size}) : NULL;
    json_int_t bytes;
    if (json_unpack(stats, "{s{sI}}", "memory", "resident_bytes", &bytes) == 0) {
        load->tally->daemon_bytes.start = load->tally->daemon_bytes.start ?: bytes;
        load->tally->daemon_bytes.peak = MAX(load->tally->daemon_bytes.peak, bytes);
        load->tally->daemon_bytes.end = bytes;
    }
    json_decref(stats);
}

static void give_up_on_those_sent_before(struct load *load, double time)
{
    for (uint32_t c = 0; c < load->plan->connections; c++) {
        struct connection *connection = &load->connections[c];
        for (uint32_t s = 0; s < load->plan->depth; s++) {
            if (connection->slots[s].in_flight && connection->slots[s].sent < time) {
                load->tally->lost++;
                release(load, connection, &connection->slots[s]);
            }
        }
    }
}

static double next_tick(const struct load *load)
{
    return (double)(load->ticks + 1) / TICKS_A_SECOND;
}

static void tick(struct load *load, double now)
{
    const struct load_plan *plan = load->plan;
    load->ticks = (uint64_t)(now * TICKS_A_SECOND);
    load->tally->seconds = now;
    give_up_on_those_sent_before(load, now - plan->timeout);
    sample_memory(load, 0);
    if (isatty(STDERR_FILENO) || load->ticks % TICKS_BETWEEN_LOG_LINES == 0)
        tally_show_progress(load->tally,
                            fmax(now / plan->seconds, (double)load->tally->answered / plan->count));
}

/* The loop */

/* epoll's own timeout is in milliseconds, which is too coarse for a schedule. */
static void wake_at(struct load *load, double time)
{
    int64_t nanoseconds = load->start.tv_nsec + (int64_t)ceil(time * 1e9);
    struct timespec at = {load->start.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    timerfd_settime(load->timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = at}, NULL);
}

static const char *drive(struct load *load)
{
    const struct tally *tally = load->tally;
    for (double alarm = 0;;) {
        send_due(load);
        double now = elapsed(load);
        if (!has_more(load, now) && tally->answered + tally->lost == tally->sent)
            return NULL;
        double wanted = next_tick(load);
        if (load->hungry_count && has_more(load, now))
            wanted = fmin(wanted, fmin(next_due(load, now), load->plan->seconds));
        if (wanted != alarm)
            wake_at(load, alarm = wanted);

        struct epoll_event events[MOST_EVENTS];
        int count = epoll_wait(load->epoll, events, MOST_EVENTS, -1);
        for (int i = 0; i < count; i++) {
            struct connection *connection = events[i].data.ptr;
            if (connection && events[i].events & EPOLLOUT)
                flush(load, connection);
            const char *problem = connection ? receive(load, connection) : NULL;
            if (problem)
                return problem;
        }
        if ((now = elapsed(load)) >= next_tick(load))
            tick(load, now);
    }
}

static bool open_connections(struct load *load)
{
    const struct load_plan *plan = load->plan;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (shardprop_open(&load->control, plan->socket) != SHARDPROP_OK)
        return !complain("%s", shardprop_error(load->control));
    sample_memory(load, STATS_TIMEOUT_MS);

    load->epoll = epoll_create1(EPOLL_CLOEXEC);
    load->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (epoll_ctl(load->epoll, EPOLL_CTL_ADD, load->timer,
                  &(struct epoll_event){.events = EPOLLIN}))
        return !complain("cannot wait for connections: %m");
    for (uint32_t c = 0; c < plan->connections; c++) {
        struct connection *connection = &load->connections[c];
        char problem[PROBLEM_BYTES];
        if (connect_to_daemon(plan->socket, &connection->fd, problem) != SHARDPROP_OK)
            return !complain("connection %" PRIu32 ": %s", c + 1, problem);
        connection->scanner.reads_answers = true;
        connection->slots = allocate_zeroed(plan->depth, sizeof *connection->slots);
        connection->free_slots = allocate_zeroed(plan->depth, sizeof *connection->free_slots);
        for (uint32_t s = 0; s < plan->depth; s++)
            release(load, connection, &connection->slots[s]);
        watch(load, connection, EPOLL_CTL_ADD);
    }
    return true;
}

static void close_connections(struct load *load)
{
    for (uint32_t c = 0; c < load->plan->connections && load->connections[c].slots; c++) {
        struct connection *connection = &load->connections[c];
        close(connection->fd);
        buffer_free(&connection->out);
        buffer_free(&connection->in);
        free(connection->slots);
        free(connection->free_slots);
    }
    free(load->connections);
    free(load->hungry);
    close(load->epoll);
    close(load->timer);
    shardprop_close(load->control);
}

static enum load_end measure(struct load *load)
{
    const struct load_plan *plan = load->plan;
    struct tally *tally = load->tally;
    /* A second signal ends the wait for the answers in flight. */
    struct sigaction once = {.sa_handler = interrupt, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);

    clock_gettime(CLOCK_MONOTONIC, &load->start);
    const char *problem = drive(load);
    tally->seconds = elapsed(load);
    tally_clear_progress();
    if (problem) {
        give_up_on_those_sent_before(load, INFINITY);
        complain("%s", problem);
        return LOAD_CUT_SHORT;
    }
    if (plan->rate > 0 && !interrupted)
        tally->unsent = (uint64_t)fdim(fmin(floor(plan->rate * plan->seconds), plan->count),
                                       (double)tally->sent);
    if (load->asked_stats)
        sample_memory(load, STATS_TIMEOUT_MS);
    sample_memory(load, STATS_TIMEOUT_MS);
    return LOAD_FINISHED;
}

enum load_end load_run(const struct load_plan *plan, struct workload *workload, struct tally *tally)
{
    struct load load = {
        .plan = plan,
        .workload = workload,
        .tally = tally,
        .epoll = -1,
        .timer = -1,
        .connections = allocate_zeroed(plan->connections, sizeof *load.connections),
        .hungry = allocate_zeroed(plan->connections, sizeof *load.hungry),
    };
    enum load_end end = open_connections(&load) ? measure(&load) : LOAD_NOT_STARTED;
    close_connections(&load);
    return end;
}
