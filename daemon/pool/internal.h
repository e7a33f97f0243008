/* Shared by the pool's parts: jobs.c has what is to be done, worker.c one process that does
 * it, and pool.c decides when processes start and stop. */
#pragma once

#include "daemon/pool/parent.h"
#include "daemon/pool/pool.h"
#include "daemon/pool/report.h"
#include "proto/frame.h"

#define STOPPING_MESSAGE "the daemon is stopping"

/* All the tickets with one key. It borrows the first one's bytes. */
struct job {
    struct key key;
    struct text op;
    STAILQ_HEAD(, ticket) tickets;
    TAILQ_ENTRY(job) in_queue;
    uint64_t round;   /* each client has one job in a round */
    uint64_t started; /* by uv_hrtime() */
    bool retried;
};

struct worker {
    struct pool *pool;
    LIST_ENTRY(worker) among_all;
    uint32_t number, serial;
    pid_t pid;
    struct job *job;
    bool retired; /* it counts against --workers until it has been reaped */
    uv_pipe_t pipe;
    uv_timer_t timer;    /* for its job, its idleness or its reaping */
    uv_timer_t watchdog; /* for its memory */
    uv_timer_t interest; /* for its job's clients */
    uint64_t resident_limit;
    int open_handles;
    struct buffer input;
    struct frame_scanner scanner;
};

struct pool {
    uv_loop_t *loop;
    const struct pool_settings *settings;
    struct pool_counters counters;
    struct cache cache;
    struct usage usage;
    bool stopped;

    void *jobs; /* a tree of those queued or running */
    TAILQ_HEAD(, job) queue;
    uint64_t round;

    struct parent *parent;
    enum { PARENT_STARTING, PARENT_READY, PARENT_DISMISSED } parent_state;
    LIST_HEAD(, worker) workers;
    int worker_count;
    uv_timer_t dispatch;
    uv_timer_cb on_dispatch;
    uint64_t last_work; /* by uv_now() */

    /* Backing off; the times are by uv_now(). */
    int failed_starts, crashes_in_a_row;
    uint64_t next_start, next_fork, next_crash_line;
    char problem[REASON_BYTES];

    char torch_version[REASON_BYTES];
    bool layers_known;
    unsigned layers;
};

/* jobs.c */

/* Takes the next job that somebody waits for out of the queue. NULL if there is none. */
struct job *job_take(struct pool *pool);
void job_put_back(struct pool *pool, struct job *job);

/* Whether any of its clients is still there. */
bool job_is_wanted(const struct job *job);

/* These end a job that a worker has had. */
void job_finish(struct pool *pool, struct job *job, const struct report *report);
void job_fail(struct pool *pool, struct job *job, const struct error *error);

/* Ends a job without counting it against its op. */
void job_refuse(struct pool *pool, struct job *job, enum error_code code, const char *why);

/* worker.c */

/* NULL, with errno set, if the daemon is out of memory or file descriptors. */
struct worker *worker_start(struct pool *pool);
void worker_forked(struct worker *worker, pid_t pid);
void worker_run(struct worker *worker, struct job *job);

/* Frees a worker whose process is gone. `how` completes "the worker ...". */
void worker_ended(struct worker *worker, const char *how);

/* timing.c */

/* Has the queue looked at by that time, but not before the current callback has returned. */
void dispatch_at(struct pool *pool, uint64_t time);
#define pool_schedule(pool) dispatch_at(pool, 0)

/* The time after a delay that doubles with each failure. */
uint64_t back_off(const struct pool *pool, int *failures, uint64_t first, uint64_t longest);
void delay_forks(struct pool *pool);
