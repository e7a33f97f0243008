#include "daemon/graphs.h"

#include "proto/graph_call.h"

enum { TURN_NANOSECONDS = 500 * 1000 };

static const struct error NO_ROOM = {
    ERROR_BUSY, "the calls in progress hold too much memory; try again, or raise --buffer-memory"};
static const struct error CLIENT_LEFT = {ERROR_BUSY, "the client has left"};

/* It lives in its deferred call. */
struct graph_job {
    struct question question; /* about the node that it is stuck at */
    struct graph_call call;
    struct graphs *graphs;
    struct rpc_deferred *deferred;
    size_t counted; /* of the call's memory, by the server */
    bool in_turn;
    TAILQ_ENTRY(graph_job) among_ready;
};

static void give_turn(uv_idle_t *turns);

static void finish(struct graph_job *job)
{
    struct stats *stats = job->graphs->stats;
    struct graph_call *call = &job->call;
    stats->errors[call->code]++;
    stats->graphs.answered += !call->code;
    stats->graphs.running--;
    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        stats->answers[tier] += call->answered[tier];
        stats->graphs.nodes += call->answered[tier];
    }
    struct buffer answer = call->answer;
    call->answer = (struct buffer){0};
    graph_call_destroy(call);
    rpc_finish(job->deferred, &answer);
    buffer_free(&answer);
}

/* Decides what the job waits for next. */
static void settle(struct graph_job *job)
{
    struct graphs *graphs = job->graphs;
    if (job->call.state == GRAPH_DONE) {
        finish(job);
    } else if (job->call.state == GRAPH_RUNNING) {
        TAILQ_INSERT_TAIL(&graphs->ready, job, among_ready);
        uv_idle_start(&graphs->turns, give_turn);
    }
}

static void on_outcome(struct question *question, const struct outcome *outcome)
{
    struct graph_job *job = (struct graph_job *)question;
    if (outcome->error_count)
        graph_call_fail(&job->call, outcome->errors, outcome->error_count);
    else
        graph_call_resume(&job->call, outcome->reply, outcome->tier);
    if (!job->in_turn)
        settle(job);
}

static bool has_left(const void *deferred)
{
    return rpc_abandoned(deferred);
}

static void ask_workers(struct graph_job *job)
{
    struct graph_call *call = &job->call;
    const struct error *declined = call->declined.code ? &call->declined : NULL;
    struct text op = call->node.request.op;
    if (declined && !(call->tiers.count > 1 && native_declined(declined, op))) {
        graph_call_fail(call, declined, 1);
        return;
    }
    struct rpc_deferred *deferred = job->deferred;
    job->question = (struct question){
        .request = graph_call_request(call),
        .op = op,
        .tiers = call->tiers,
        .asker = {deferred->connection, deferred->pid, has_left, deferred},
        .done = on_outcome,
    };
    if (call->state == GRAPH_STUCK)
        fallback_ask(job->graphs->fallback, &job->question, declined);
}

static void count_memory(struct graph_job *job)
{
    size_t bytes = graph_call_bytes(&job->call);
    if (bytes == job->counted || job->call.state == GRAPH_DONE)
        return;
    if (rpc_count_memory(job->deferred, job->counted, bytes))
        job->counted = bytes;
    else
        graph_call_fail(&job->call, &NO_ROOM, 1);
}

static void take_turn(struct graph_job *job)
{
    struct graph_call *call = &job->call;
    uint64_t deadline = uv_hrtime() + TURN_NANOSECONDS;
    job->in_turn = true;
    while (call->state == GRAPH_RUNNING && uv_hrtime() < deadline) {
        graph_call_step(call);
        count_memory(job);
        if (call->state == GRAPH_STUCK)
            ask_workers(job);
    }
    job->in_turn = false;
    settle(job);
}

static void give_turn(uv_idle_t *turns)
{
    struct graphs *graphs = turns->data;
    struct graph_job *job = TAILQ_FIRST(&graphs->ready);
    TAILQ_REMOVE(&graphs->ready, job, among_ready);
    if (TAILQ_EMPTY(&graphs->ready))
        uv_idle_stop(turns);
    if (rpc_abandoned(job->deferred))
        graph_call_fail(&job->call, &CLIENT_LEFT, 1);
    take_turn(job);
}

void graphs_init(struct graphs *graphs, uv_loop_t *loop, const struct catalog *catalog,
                 struct fallback *fallback, struct stats *stats)
{
    *graphs = (struct graphs){.catalog = catalog, .fallback = fallback, .stats = stats};
    TAILQ_INIT(&graphs->ready);
    uv_idle_init(loop, &graphs->turns);
    graphs->turns.data = graphs;
}

void graphs_answer(struct graphs *graphs, const struct rpc_exchange *exchange)
{
    struct rpc_deferred *deferred = rpc_defer(exchange, sizeof(struct graph_job));
    if (!deferred) {
        graphs->stats->errors[NO_ROOM.code]++;
        rpc_write_errors(exchange->out, rpc_peek_id(exchange->frame), &NO_ROOM, 1);
        return;
    }
    struct graph_job *job = (struct graph_job *)deferred->state;
    *job = (struct graph_job){.graphs = graphs, .deferred = deferred};
    graph_call_init(&job->call, graphs->catalog, deferred->frame, true);
    graphs->stats->graphs.running++;
    take_turn(job);
}

void graphs_stop(struct graphs *graphs)
{
    while (!TAILQ_EMPTY(&graphs->ready))
        give_turn(&graphs->turns);
    uv_close((uv_handle_t *)&graphs->turns, NULL);
}
