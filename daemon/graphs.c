#include "daemon/graphs.h"

#include "proto/service/graph_call.h"

enum { TURN_NANOSECONDS = 10 * 1000 * 1000, UNCOUNTED_BYTES = 1 << 20 };

static const struct error no_room[] = {
    [ROOM_LATER] =
        {ERROR_BUSY,
         "the calls in progress hold too much memory; try again, or raise --buffer-memory"},
    [ROOM_NEVER] = {ERROR_LIMIT,
                    "the graph and its answer need over half of the daemon's --buffer-memory"},
};
static const struct error CLIENT_LEFT = {ERROR_BUSY, .message = "the client has left"};

/* It lives in its deferred call. */
struct graph_job {
    struct question question; /* about the node that it is stuck at */
    struct buffer reply;      /* to that question, until the next turn takes it */
    enum tier reply_tier;
    struct graph_call call;
    const struct graphs *graphs;
    struct rpc_deferred *deferred;
    size_t counted; /* of the call's memory, by the server */
    uv_work_t turn;
};

static void queue_turn(struct graph_job *job);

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
    buffer_free(&job->reply);
    rpc_finish(job->deferred, &answer);
    buffer_free(&answer);
}

static void fail(struct graph_job *job, const struct error *errors, int count)
{
    graph_call_fail(&job->call, errors, count);
    finish(job);
}

static void on_outcome(struct question *question, const struct outcome *outcome)
{
    struct graph_job *job = (struct graph_job *)question;
    buffer_append(&job->reply, outcome->reply.at, outcome->reply.length);
    job->reply_tier = outcome->tier;
    if (outcome->error_count)
        fail(job, outcome->errors, outcome->error_count);
    else if (job->reply.failed)
        fail(job, &no_room[ROOM_LATER], 1);
    else
        queue_turn(job);
}

static bool has_left(const void *deferred)
{
    return rpc_abandoned(deferred);
}

static void prepare_question(struct graph_job *job)
{
    struct graph_call *call = &job->call;
    struct text op = call->node.request.op;
    if (call->declined.code && !(call->tiers.count > 1 && native_declined(&call->declined, op))) {
        graph_call_fail(call, &call->declined, 1);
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
}

/* On a thread. */
static void take_turn(uv_work_t *turn)
{
    struct graph_job *job = turn->data;
    struct graph_call *call = &job->call;
    uint64_t deadline = uv_hrtime() + TURN_NANOSECONDS;
    if (call->state == GRAPH_STUCK) {
        graph_call_resume(call, (struct text){job->reply.data, job->reply.length}, job->reply_tier);
        buffer_free(&job->reply);
    }
    while (call->state == GRAPH_RUNNING && uv_hrtime() < deadline &&
           graph_call_bytes(call) < job->counted + UNCOUNTED_BYTES)
        graph_call_step(call);
    if (call->state == GRAPH_STUCK)
        prepare_question(job);
}

static void after_turn(uv_work_t *turn, int status)
{
    (void)status;
    struct graph_job *job = turn->data;
    struct graph_call *call = &job->call;
    if (call->state == GRAPH_DONE) {
        finish(job);
        return;
    }
    size_t bytes = graph_call_bytes(call);
    enum rpc_room room = rpc_count_memory(job->deferred, job->counted, bytes);
    job->counted = bytes;
    if (room != ROOM_NOW)
        fail(job, &no_room[room], 1);
    else if (rpc_abandoned(job->deferred))
        fail(job, &CLIENT_LEFT, 1);
    else if (call->state == GRAPH_STUCK)
        fallback_ask(job->graphs->fallback, &job->question,
                     call->declined.code ? &call->declined : NULL);
    else
        queue_turn(job);
}

static void queue_turn(struct graph_job *job)
{
    job->turn.data = job;
    uv_queue_work(job->graphs->loop, &job->turn, take_turn, after_turn);
}

void graphs_answer(const struct graphs *graphs, const struct rpc_exchange *exchange)
{
    struct rpc_deferred *deferred;
    enum rpc_room room = rpc_defer(exchange, sizeof(struct graph_job), &deferred);
    if (room != ROOM_NOW) {
        graphs->stats->errors[no_room[room].code]++;
        rpc_write_errors(exchange->out, rpc_peek_id(exchange->frame), &no_room[room], 1);
        return;
    }
    struct graph_job *job = (struct graph_job *)deferred->state;
    *job = (struct graph_job){.graphs = graphs, .deferred = deferred};
    graph_call_init(&job->call, graphs->catalog, deferred->frame, true);
    graphs->stats->graphs.running++;
    queue_turn(job);
}
