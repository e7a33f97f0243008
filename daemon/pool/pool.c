/* When processes start and stop, and which worker gets the next job. */
#include "core/meta/schema.h"
#include "daemon/log.h"
#include "daemon/pool/internal.h"

#include <stdlib.h>

enum {
    FIRST_START_DELAY_MS = 1000,
    LONGEST_START_DELAY_MS = 60 * 1000,
    PARENT_IDLE_FACTOR = 10, /* a worker starts in milliseconds, its parent in seconds */
};

static void refuse_queue(struct pool *pool, enum error_code code, const char *why)
{
    for (struct job *job; (job = job_take(pool));)
        job_refuse(pool, job, code, why);
}

/* The parent */

static struct worker *numbered(struct pool *pool, uint32_t number)
{
    struct worker *worker = LIST_FIRST(&pool->workers);
    while (worker && worker->number != number)
        worker = LIST_NEXT(worker, among_all);
    return worker;
}

static void end_workers(struct pool *pool, const char *how)
{
    while (!LIST_EMPTY(&pool->workers))
        worker_ended(LIST_FIRST(&pool->workers), how);
}

static void note_version(struct pool *pool, const char *version)
{
    struct torch_build build;
    bool has_rules = torch_build_parse(TEXT(version), &build) && !build.lacks_rules;
    if (strcmp(version, pool->torch_version) != 0 && !has_rules)
        log_warning("workers run PyTorch %s, but the rules match %s to %s, so their answers may "
                    "differ; --python names another Python",
                    version, release_versions[OLDEST_RELEASE], release_versions[NEWEST_RELEASE]);
    snprintf(pool->torch_version, sizeof pool->torch_version, "%s", version);
}

static void on_ready(void *context, const char *torch_version)
{
    struct pool *pool = context;
    note_version(pool, torch_version);
    if (pool->parent_state == PARENT_STARTING)
        pool->parent_state = PARENT_READY;
    pool->failed_starts = 0;
    *pool->problem = '\0';
    pool_schedule(pool);
}

static void on_forked(void *context, uint32_t number, pid_t pid)
{
    struct worker *worker = numbered(context, number);
    if (worker)
        worker_forked(worker, pid);
}

static void on_reaped(void *context, uint32_t number, const char *how)
{
    struct worker *worker = numbered(context, number);
    if (worker)
        worker_ended(worker, how);
}

static void note_failed_start(struct pool *pool, const char *reason)
{
    if (strcmp(reason, pool->problem) != 0)
        log_warning("workers cannot start, so only C rules answer: %s", reason);
    snprintf(pool->problem, sizeof pool->problem, "%s", reason);
    pool->next_start =
        back_off(pool, &pool->failed_starts, FIRST_START_DELAY_MS, LONGEST_START_DELAY_MS);
    pool_schedule(pool);
}

static void on_ended(void *context, const char *reason)
{
    struct pool *pool = context;
    pool->parent = NULL;
    if (pool->parent_state == PARENT_STARTING) {
        note_failed_start(pool, reason);
    } else if (pool->parent_state == PARENT_READY) {
        log_warning("the workers' parent is gone, and will be replaced when needed: %s", reason);
        delay_forks(pool);
    }
    end_workers(pool, "died with its parent");
    pool_schedule(pool);
}

static void start_parent(struct pool *pool)
{
    struct parent_handlers handlers = {pool, on_ready, on_forked, on_reaped, on_ended};
    char reason[REASON_BYTES];
    pool->parent_state = PARENT_STARTING;
    pool->parent = parent_start(pool->loop, pool->settings, &handlers, reason);
    if (!pool->parent)
        note_failed_start(pool, reason);
}

static void dismiss_parent(struct pool *pool)
{
    pool->parent_state = PARENT_DISMISSED;
    parent_kill(pool->parent, "it was not needed");
}

/* Dispatching */

static struct worker *idle_worker(struct pool *pool)
{
    struct worker *worker = LIST_FIRST(&pool->workers);
    while (worker && (worker->job || worker->retired))
        worker = LIST_NEXT(worker, among_all);
    return worker;
}

static bool may_fork_now(struct pool *pool)
{
    if (uv_now(pool->loop) >= pool->next_fork)
        return true;
    dispatch_at(pool, pool->next_fork);
    return false;
}

static void hand_out_jobs(struct pool *pool)
{
    while (pool->counters.queued) {
        struct worker *worker = idle_worker(pool);
        if (!worker && (pool->worker_count >= pool->settings->workers || !may_fork_now(pool)))
            return;
        struct job *job = job_take(pool);
        if (!job)
            return;
        if (worker || (worker = worker_start(pool)))
            worker_run(worker, job);
        else
            job_refuse(pool, job, ERROR_BUSY, "the daemon is out of memory or file descriptors");
    }
}

static void dispatch_without_parent(struct pool *pool)
{
    if (uv_now(pool->loop) < pool->next_start) {
        char why[REASON_BYTES + 32];
        snprintf(why, sizeof why, "workers cannot start: %s", pool->problem);
        refuse_queue(pool, ERROR_UNSUPPORTED, why);
    } else if (pool->counters.queued && may_fork_now(pool)) {
        start_parent(pool);
    }
}

static void dispatch(uv_timer_t *timer)
{
    struct pool *pool = timer->data;
    if (!pool->parent) {
        dispatch_without_parent(pool);
        return;
    }
    if (pool->parent_state != PARENT_READY)
        return;
    hand_out_jobs(pool);
    if (pool_has_work(pool) || pool->worker_count)
        return;
    uint64_t end = pool->last_work + PARENT_IDLE_FACTOR * pool->settings->idle_ms;
    if (uv_now(pool->loop) >= end)
        dismiss_parent(pool);
    else
        dispatch_at(pool, end);
}

/* The whole */

struct pool *pool_create(uv_loop_t *loop, const struct pool_settings *settings)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->loop = loop;
    pool->settings = settings;
    cache_init(&pool->cache, settings->cache_memory);
    TAILQ_INIT(&pool->queue);
    LIST_INIT(&pool->workers);
    uv_timer_init(loop, &pool->dispatch);
    pool->dispatch.data = pool;
    pool->on_dispatch = dispatch;
    return pool;
}

void pool_stop(struct pool *pool)
{
    if (pool->stopped)
        return;
    pool->stopped = true;
    uv_close((uv_handle_t *)&pool->dispatch, NULL);
    refuse_queue(pool, ERROR_BUSY, STOPPING_MESSAGE);
    end_workers(pool, "was stopped");
    if (pool->parent)
        dismiss_parent(pool);
}

void pool_destroy(struct pool *pool)
{
    cache_clear(&pool->cache);
    usage_clear(&pool->usage);
    free(pool);
}

bool pool_has_work(const struct pool *pool)
{
    return pool->counters.queued || pool->counters.running;
}

void pool_status(const struct pool *pool, struct pool_status *status)
{
    *status = (struct pool_status){
        .counters = pool->counters,
        .settings = pool->settings,
        .cache = &pool->cache,
        .usage = &pool->usage,
        .problem = *pool->problem ? pool->problem : NULL,
        .torch_version = *pool->torch_version ? pool->torch_version : NULL,
        .layers_known = pool->layers_known,
        .layers = pool->layers,
        .parent = pool->parent ? parent_pid(pool->parent) : 0,
    };
    for (const struct worker *worker = LIST_FIRST(&pool->workers); worker;
         worker = LIST_NEXT(worker, among_all))
        if (worker->pid && !worker->retired)
            status->workers[status->worker_count++] = worker->pid;
}
