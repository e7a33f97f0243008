/* One worker process, as the daemon sees it: a socket that carries one job at a time. */
#include "daemon/log.h"
#include "daemon/pool/internal.h"
#include "daemon/pool/resident.h"
#include "daemon/worker/sandbox.h"
#include "proto/rpc.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 64 * 1024, REAP_MS = 30 * 1000, WATCH_MS = 10, INTEREST_MS = 50 };

/* shardprop_worker/serve.py reads this, and then the request. */
struct job_header {
    uint32_t serial, length;
    char tiers[16]; /* their names, each followed by a space */
};

struct job_message {
    uv_write_t write;
    struct job_header header;
    char request[];
};

static void on_closed(uv_handle_t *handle)
{
    struct worker *worker = handle->data;
    if (--worker->open_handles)
        return;
    buffer_free(&worker->input);
    free(worker);
}

static struct job *release_job(struct worker *worker)
{
    struct job *job = worker->job;
    worker->job = NULL;
    uv_timer_stop(&worker->interest);
    pool_schedule(worker->pool);
    return job;
}

static void on_not_reaped(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    parent_kill(worker->pool->parent, "it stopped answering");
}

static void retire(struct worker *worker)
{
    if (worker->retired)
        return;
    worker->retired = true;
    uv_timer_stop(&worker->watchdog);
    uv_read_stop((uv_stream_t *)&worker->pipe);
    uv_timer_start(&worker->timer, on_not_reaped, REAP_MS, 0);
    parent_reap(worker->pool->parent, worker->number);
}

static void fail_as_crashed(struct worker *worker, const char *how)
{
    struct pool *pool = worker->pool;
    struct error error = error_about(worker->job->op, ERROR_WORKER_CRASHED, "the worker %s", how);
    pool->counters.crashed++;
    delay_forks(pool);
    if (log_is_due(&pool->next_crash_line))
        log_warning("%s; `stats` counts the crashes", error.message);
    job_fail(pool, release_job(worker), &error);
}

void worker_ended(struct worker *worker, const char *how)
{
    struct pool *pool = worker->pool;
    LIST_REMOVE(worker, among_all);
    pool->worker_count--;
    worker->retired = true;
    uv_close((uv_handle_t *)&worker->pipe, on_closed);
    uv_close((uv_handle_t *)&worker->timer, on_closed);
    uv_close((uv_handle_t *)&worker->watchdog, on_closed);
    uv_close((uv_handle_t *)&worker->interest, on_closed);
    if (worker->job && pool->stopped)
        job_refuse(pool, release_job(worker), ERROR_BUSY, STOPPING_MESSAGE);
    else if (worker->job)
        fail_as_crashed(worker, how);
    pool_schedule(pool);
}

/* Its job fails once the parent has told how it died. But a job that it never read is not to
 * blame, and gets one more try. */
static void lose(struct worker *worker, int error)
{
    if (worker->retired)
        return;
    retire(worker);
    if (worker->job && !worker->job->retried && (error == UV_ECONNRESET || error == UV_EPIPE)) {
        worker->job->retried = true;
        job_put_back(worker->pool, release_job(worker));
    }
}

static void on_idle(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    retire(worker);
}

static void on_timeout(uv_timer_t *timer)
{
    struct worker *worker = timer->data;
    struct pool *pool = worker->pool;
    struct error error =
        error_about(worker->job->op, ERROR_TIMEOUT,
                    "the worker did not answer in %g s; --worker-timeout raises the limit",
                    (double)pool->settings->timeout_ms / 1000);
    pool->counters.timed_out++;
    retire(worker);
    job_fail(pool, release_job(worker), &error);
}

static void stop_if_unwanted(uv_timer_t *interest)
{
    struct worker *worker = interest->data;
    if (worker->retired || job_is_wanted(worker->job))
        return;
    retire(worker);
    job_refuse(worker->pool, release_job(worker), ERROR_BUSY, "its client has left");
}

static void watch_memory(uv_timer_t *watchdog)
{
    struct worker *worker = watchdog->data;
    struct pool *pool = worker->pool;
    if (resident_bytes(worker->pid) <= worker->resident_limit)
        return;
    retire(worker);
    if (!worker->job)
        return;
    struct error error =
        error_about(worker->job->op, ERROR_MEMORY_CAP,
                    "the worker outgrew its memory; the cap is %zu bytes: raise --worker-memory",
                    pool->settings->worker_memory);
    job_fail(pool, release_job(worker), &error);
}

/* CUDA reserves more address space than any cap, so a GPU's workers are watched instead. */
void worker_forked(struct worker *worker, pid_t pid)
{
    const struct pool *pool = worker->pool;
    worker->pid = pid;
    if (pool->settings->gpu == NO_GPU || worker->retired)
        return;
    worker->resident_limit =
        resident_bytes(parent_pid(pool->parent)) + pool->settings->worker_memory;
    uv_timer_start(&worker->watchdog, watch_memory, WATCH_MS, WATCH_MS);
}

static void note_answer(struct pool *pool, const struct report *report)
{
    pool->crashes_in_a_row = 0;
    for (enum sandbox_layer layer = 0; layer < SANDBOX_LAYER_COUNT && !pool->layers_known; layer++)
        if (!(report->layers >> layer & 1))
            log_warning("workers run without %s, which this system does not offer",
                        sandbox_layer_name(layer));
    pool->layers_known = true;
    pool->layers = report->layers;
}

static void accept_report(struct worker *worker, const struct report *report)
{
    struct pool *pool = worker->pool;
    /* After a failed allocation, nothing in that process is known to be whole. */
    if (report->worn_out || outcome_code(&report->outcome) == ERROR_MEMORY_CAP)
        retire(worker);
    else
        uv_timer_start(&worker->timer, on_idle, pool->settings->idle_ms, 0);
    note_answer(pool, report);
    job_finish(pool, release_job(worker), report);
}

static void read_answer(struct worker *worker)
{
    struct text input = {worker->input.data, worker->input.length};
    size_t used;
    enum frame_status status = frame_scan(&worker->scanner, input.at, input.length, &used);
    if (status == FRAME_PARTIAL)
        return;
    struct report report = {0};
    if (status == FRAME_WHOLE && used == input.length &&
        report_read(&report, input, worker->serial, &worker->job->key.tiers)) {
        accept_report(worker, &report);
    } else if (status == FRAME_REFUSED && rpc_peek_id(input) == worker->serial) {
        struct error error = error_about(worker->job->op, ERROR_LIMIT, "the reply is too large: %s",
                                         worker->scanner.problem);
        retire(worker);
        job_fail(worker->pool, release_job(worker), &error);
    } else {
        retire(worker);
        fail_as_crashed(worker, "sent a garbled reply");
    }
    buffer_free(&report.reply);
    buffer_free(&worker->input);
}

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct buffer *input = &((struct worker *)handle->data)->input;
    *buffer = buffer_reserve(input, READ_BYTES)
                  ? uv_buf_init(input->data + input->length, READ_BYTES)
                  : uv_buf_init(NULL, 0);
}

static void on_read(uv_stream_t *stream, ssize_t length, const uv_buf_t *buffer)
{
    (void)buffer;
    struct worker *worker = stream->data;
    if (length < 0 || (length > 0 && !worker->job)) {
        lose(worker, (int)length);
    } else if (length > 0) {
        worker->input.length += length;
        read_answer(worker);
    }
}

static void on_written(uv_write_t *write, int status)
{
    if (status < 0)
        lose(write->handle->data, status);
    free(write);
}

void worker_run(struct worker *worker, struct job *job)
{
    struct text request = job->key.request;
    struct job_message *message = malloc(sizeof *message + request.length);
    if (!message) {
        job_refuse(worker->pool, job, ERROR_BUSY, "the daemon is out of memory");
        return;
    }
    message->header = (struct job_header){.serial = ++worker->serial, .length = request.length};
    char *end = message->header.tiers;
    for (int i = 0; i < job->key.tiers.count; i++)
        end = stpcpy(stpcpy(end, tier_names[job->key.tiers.at[i]]), " ");
    memcpy(message->request, request.at, request.length);

    worker->job = job;
    job->started = uv_hrtime();
    worker->pool->counters.runs += !job->retried;
    uv_timer_start(&worker->timer, on_timeout, worker->pool->settings->timeout_ms, 0);
    uv_timer_start(&worker->interest, stop_if_unwanted, INTEREST_MS, INTEREST_MS);
    uv_buf_t parts[] = {uv_buf_init((char *)&message->header, sizeof message->header),
                        uv_buf_init(message->request, request.length)};
    int error = uv_write(&message->write, (uv_stream_t *)&worker->pipe, parts, 2, on_written);
    if (error) {
        free(message);
        lose(worker, error);
    }
}

struct worker *worker_start(struct pool *pool)
{
    int ends[2];
    struct worker *worker = malloc(sizeof *worker);
    if (!worker || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        free(worker);
        return NULL;
    }
    *worker = (struct worker){.pool = pool, .number = ++pool->counters.started, .open_handles = 4};
    LIST_INSERT_HEAD(&pool->workers, worker, among_all);
    pool->worker_count++;
    uv_pipe_init(pool->loop, &worker->pipe, 0);
    uv_timer_init(pool->loop, &worker->timer);
    uv_timer_init(pool->loop, &worker->watchdog);
    uv_timer_init(pool->loop, &worker->interest);
    worker->pipe.data = worker->timer.data = worker->watchdog.data = worker->interest.data = worker;
    uv_pipe_open(&worker->pipe, ends[0]);
    uv_read_start((uv_stream_t *)&worker->pipe, lend_buffer, on_read);
    uv_timer_start(&worker->timer, on_idle, pool->settings->idle_ms, 0);
    parent_fork(pool->parent, worker->number, ends[1]);
    close(ends[1]);
    return worker;
}
