/* From tickets to outcomes: the cache, joining equal requests, the queue, and the accounts. */
#include "daemon/log.h"
#include "daemon/pool/internal.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

enum { MAX_QUEUED = 1024, MAX_QUEUED_BY_CLIENT = 256 };

static void count_answer(struct op_usage *usage, const struct outcome *outcome)
{
    if (usage && outcome->error_count)
        usage->errors++;
    else if (usage)
        usage->answers[outcome->tier]++;
}

/* Frees the job first, since a ticket's `done` may free the key or submit it again. */
static void deliver(struct pool *pool, struct job *job, const struct outcome *outcome,
                    struct op_usage *usage)
{
    struct ticket *ticket = STAILQ_FIRST(&job->tickets);
    tdelete(job, &pool->jobs, key_compare);
    pool->last_work = uv_now(pool->loop);
    pool->counters.running--;
    free(job);
    for (struct ticket *next; ticket; ticket = next) {
        next = STAILQ_NEXT(ticket, among_equal);
        if (ticket->done(ticket, outcome))
            count_answer(usage, outcome);
    }
}

void job_refuse(struct pool *pool, struct job *job, enum error_code code, const char *why)
{
    struct error error = error_about(job->op, code, "%s", why);
    struct outcome outcome = outcome_of_error(&error);
    deliver(pool, job, &outcome, NULL);
}

static void log_first_run(const struct job *job, const struct report *report, uint64_t nanoseconds)
{
    const struct outcome *outcome = &report->outcome;
    bool failed = outcome->error_count;
    log_line("%.*s fell back to a worker: %s %s, %" PRIu64 " input bytes, %.1f ms, client pid %d; "
             "`stats` counts further calls",
             TEXT_ARGS(job->op), failed ? "error" : "tier",
             failed ? error_code_name(outcome_code(outcome)) : tier_names[outcome->tier],
             report->input_bytes, (double)nanoseconds / 1e6,
             (int)STAILQ_FIRST(&job->tickets)->asker.pid);
}

void job_finish(struct pool *pool, struct job *job, const struct report *report)
{
    const struct outcome *outcome = &report->outcome;
    uint64_t nanoseconds = uv_hrtime() - job->started;
    struct op_usage *usage = usage_of(&pool->usage, job->op, outcome);
    if (usage) {
        if (!usage->runs++)
            log_first_run(job, report, nanoseconds);
        usage->run_nanoseconds += nanoseconds;
    }
    if (!is_pool_failure(outcome_code(outcome)))
        cache_store(&pool->cache, &job->key, outcome);
    deliver(pool, job, outcome, usage);
}

void job_fail(struct pool *pool, struct job *job, const struct error *error)
{
    struct report report = {.outcome = outcome_of_error(error),
                            .input_bytes = STAILQ_FIRST(&job->tickets)->input_bytes};
    job_finish(pool, job, &report);
}

bool job_is_wanted(const struct job *job)
{
    for (const struct ticket *ticket = STAILQ_FIRST(&job->tickets); ticket;
         ticket = STAILQ_NEXT(ticket, among_equal))
        if (!ticket->asker.has_left(ticket->asker.call))
            return true;
    return false;
}

static struct job *take_first(struct pool *pool)
{
    struct job *job = TAILQ_FIRST(&pool->queue);
    if (job) {
        TAILQ_REMOVE(&pool->queue, job, in_queue);
        pool->counters.queued--;
        pool->counters.running++;
        pool->round = job->round;
    }
    return job;
}

struct job *job_take(struct pool *pool)
{
    struct job *job;
    while ((job = take_first(pool)) && !job_is_wanted(job))
        job_refuse(pool, job, ERROR_BUSY, "its client left before a worker was free");
    return job;
}

void job_put_back(struct pool *pool, struct job *job)
{
    TAILQ_INSERT_HEAD(&pool->queue, job, in_queue);
    pool->counters.queued++;
    pool->counters.running--;
}

/* A job goes in the round after its client's last, so a long backlog delays no other client. */
static bool enqueue(struct pool *pool, struct ticket *ticket)
{
    int by_client = 0;
    uint64_t round = pool->round;
    struct job *other;
    TAILQ_FOREACH(other, &pool->queue, in_queue)
    {
        if (STAILQ_FIRST(&other->tickets)->asker.client == ticket->asker.client) {
            by_client++;
            round = other->round;
        }
    }
    if (pool->counters.queued >= MAX_QUEUED || by_client >= MAX_QUEUED_BY_CLIENT)
        return false;
    struct job *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (struct job){.key = ticket->key, .op = ticket->op, .round = round + 1};
    if (!tsearch(job, &pool->jobs, key_compare)) {
        free(job);
        return false;
    }
    STAILQ_INIT(&job->tickets);
    STAILQ_INSERT_TAIL(&job->tickets, ticket, among_equal);

    for (other = TAILQ_FIRST(&pool->queue); other && other->round <= job->round;)
        other = TAILQ_NEXT(other, in_queue);
    if (other)
        TAILQ_INSERT_BEFORE(other, job, in_queue);
    else
        TAILQ_INSERT_TAIL(&pool->queue, job, in_queue);
    pool->counters.queued++;
    return true;
}

static void turn_away(struct ticket *ticket, const char *why)
{
    struct error error = error_about(ticket->op, ERROR_BUSY, "%s", why);
    struct outcome outcome = outcome_of_error(&error);
    ticket->done(ticket, &outcome);
}

void pool_submit(struct pool *pool, struct ticket *ticket)
{
    const struct outcome *known = cache_find(&pool->cache, &ticket->key);
    struct job **equal = known ? NULL : tfind(&ticket->key, &pool->jobs, key_compare);
    if (known) {
        struct op_usage *usage = usage_of(&pool->usage, ticket->op, known);
        if (ticket->done(ticket, known))
            count_answer(usage, known);
    } else if (pool->stopped) {
        turn_away(ticket, STOPPING_MESSAGE);
    } else if (equal) {
        STAILQ_INSERT_TAIL(&(*equal)->tickets, ticket, among_equal);
        pool->counters.joined++;
    } else if (enqueue(pool, ticket)) {
        pool_schedule(pool);
    } else {
        turn_away(ticket, "the workers' queue is full; try again, or raise --workers");
    }
}
