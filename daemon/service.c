#include "daemon/service.h"

#include "proto/service/graph_call.h"

/* A `propagate` call that C rules have not answered. It lives in its deferred call. */
struct waiting_call {
    struct question question;
    struct stats *stats;
    struct rpc_deferred *deferred;
    uint64_t id, started;
};

/* How far C rules alone take a call. */
enum progress {
    ANSWERED,       /* a `propagate` call's answer is written */
    UNREADABLE,     /* the error is written */
    FOR_DAEMON,     /* it has another method, or is a notification */
    FOR_LATER_TIER, /* scope.error is the C rules' failure, if they were tried */
};

/* A call that is too much work for the loop. It lives in its deferred call. */
struct long_call {
    struct computation computation;
    struct service *service;
    struct rpc_deferred *deferred;
    LIST_ENTRY(long_call) among_all;
    uint64_t started;
    enum progress progress;
    struct buffer answer;
};

bool service_init(struct service *service, uv_loop_t *loop, const struct pool_settings *settings)
{
    *service =
        (struct service){.loop = loop, .catalog = catalog_create(), .stats.started = uv_hrtime()};
    if (!service->catalog)
        return false;
    limit_computing_threads();
    if (brief_responder_init(&service->responder, service->catalog)) {
        if (fallback_init(&service->fallback, loop, service->catalog, settings)) {
            service->graphs =
                (struct graphs){loop, service->catalog, &service->fallback, &service->stats};
            return true;
        }
        responder_destroy(&service->responder);
    }
    catalog_destroy(service->catalog);
    return false;
}

void service_destroy(struct service *service)
{
    fallback_destroy(&service->fallback);
    responder_destroy(&service->responder);
    catalog_destroy(service->catalog);
}

static void record_time(struct stats *stats, int result, uint64_t started)
{
    latency_record(&stats->latency[result], uv_hrtime() - started);
}

static void finish_call(struct question *question, const struct outcome *outcome)
{
    struct waiting_call *call = (struct waiting_call *)question;
    struct buffer answer = {0};
    if (outcome->error_count) {
        call->stats->errors[outcome_code(outcome)]++;
        rpc_write_errors(&answer, call->id, outcome->errors, outcome->error_count);
    } else {
        call->stats->answers[outcome->tier]++;
        rpc_begin_result(&answer, call->id);
        buffer_append(&answer, outcome->reply.at, outcome->reply.length);
    }
    record_time(call->stats, outcome->error_count ? RESULT_ERROR : (int)outcome->tier,
                call->started);
    rpc_finish(call->deferred, &answer);
    buffer_free(&answer);
}

static bool has_left(const void *deferred)
{
    return rpc_abandoned(deferred);
}

static struct text in_copy(struct text part, struct text original, struct text copy)
{
    return (struct text){copy.at + (part.at - original.at), part.length};
}

static void refuse(struct service *service, const struct rpc_exchange *exchange, struct error error)
{
    service->stats.errors[error.code]++;
    rpc_write_errors(exchange->out, rpc_peek_id(exchange->frame), &error, 1);
}

static void fall_back(struct service *service, const struct responder *responder,
                      const struct rpc_exchange *exchange, uint64_t started)
{
    struct text op = responder->request.op;
    struct rpc_deferred *deferred;
    enum rpc_room room = rpc_defer(exchange, sizeof(struct waiting_call), &deferred);
    if (room != ROOM_NOW) {
        refuse(
            service, exchange,
            room == ROOM_NEVER
                ? error_about(op, ERROR_LIMIT, "the request needs over half of --buffer-memory")
                : error_about(
                      op, ERROR_BUSY,
                      "too many requests wait for workers; try again, or raise --buffer-memory"));
        record_time(&service->stats, RESULT_ERROR, started);
        return;
    }
    struct waiting_call *call = (struct waiting_call *)deferred->state;
    *call = (struct waiting_call){
        .question.request = in_copy(responder->call.params_bytes, exchange->frame, deferred->frame),
        .question.op = in_copy(op, exchange->frame, deferred->frame),
        .question.tiers = responder->tiers,
        .question.asker = {deferred->connection, deferred->pid, has_left, deferred},
        .question.done = finish_call,
        .stats = &service->stats,
        .deferred = deferred,
        .id = responder->call.id,
        .started = started,
    };
    const struct error *error = &responder->scope.error;
    fallback_ask(&service->fallback, &call->question, error->code ? error : NULL);
}

static bool needs_later_tier(struct responder *responder)
{
    if (responder->tiers.at[0] != TIER_NATIVE)
        return true;
    return !responder_propagate(responder) && responder->tiers.count > 1 &&
           native_declined(&responder->scope.error, responder->request.op);
}

/* On any thread. */
static enum progress apply_rules(struct responder *responder, struct text frame, struct buffer *out)
{
    bool opened = responder_open(responder, frame);
    const struct rpc_call *call = &responder->call;
    if (opened && (call->is_notification || !text_is(call->method, "propagate")))
        return FOR_DAEMON;
    if (opened && responder_decode(responder) && needs_later_tier(responder))
        return FOR_LATER_TIER;
    if (!scope_is_over_quota(&responder->scope))
        responder_write(responder, out);
    return opened ? ANSWERED : UNREADABLE;
}

/* On the loop. */
static void conclude(struct service *service, struct responder *responder, enum progress progress,
                     const struct rpc_exchange *exchange, uint64_t started)
{
    struct stats *stats = &service->stats;
    const struct rpc_call *call = &responder->call;
    enum error_code code = responder->scope.error.code;
    if (call->is_notification)
        return;
    if (progress != UNREADABLE)
        stats_count_request(stats, call->method);
    if (progress == FOR_LATER_TIER) {
        fall_back(service, responder, exchange, started);
    } else if (progress == FOR_DAEMON && text_is(call->method, "stats")) {
        rpc_begin_result(exchange->out, call->id);
        stats_encode(exchange->out, stats, service->rpc, service->fallback.pool);
    } else {
        stats->errors[progress == FOR_DAEMON ? responder_answer(responder, exchange->out) : code]++;
    }
    if (progress == ANSWERED) {
        stats->answers[TIER_NATIVE] += !code;
        if (!code || responder->scope.error.corrected)
            stats->corrections[code ? DTENSOR_ERRS : responder->reply.correction.departure]++;
        record_time(stats, code ? RESULT_ERROR : TIER_NATIVE, started);
    }
}

/* Long calls */

static const struct error NO_MEMORY = {ERROR_BUSY, .message = "the daemon is out of memory"};

static void run_long_call(struct computation *computation, struct responder *responder)
{
    struct long_call *call = (struct long_call *)computation;
    call->progress = apply_rules(responder, call->deferred->frame, &call->answer);
}

static void cancel_abandoned_calls(struct service *service)
{
    for (struct long_call *call = LIST_FIRST(&service->long_calls); call;
         call = LIST_NEXT(call, among_all))
        if (rpc_abandoned(call->deferred))
            cancel_computation(&call->computation);
}

static void finish_long_call(struct computation *computation, struct responder *responder)
{
    struct long_call *call = (struct long_call *)computation;
    struct service *service = call->service;
    struct rpc_deferred *deferred = call->deferred;
    struct buffer answer = call->answer;
    struct rpc_exchange exchange = {deferred->frame, &answer, deferred->pid, deferred->connection};
    LIST_REMOVE(call, among_all);
    if (responder && !rpc_can_send(deferred, answer.length)) {
        responder->scope.error =
            error_about(responder->request.op, ERROR_LIMIT,
                        "the reply is larger than the daemon's --buffer-memory");
        answer.length = 0;
        responder_write(responder, &answer);
    }
    if (responder)
        conclude(service, responder, call->progress, &exchange, call->started);
    else
        refuse(service, &exchange, NO_MEMORY);
    rpc_finish(deferred, &answer);
    buffer_free(&answer);
    cancel_abandoned_calls(service);
}

static void begin_long_call(struct service *service, const struct rpc_exchange *exchange,
                            uint64_t started)
{
    cancel_abandoned_calls(service);
    struct rpc_deferred *deferred = rpc_defer_in_order(exchange, sizeof(struct long_call));
    if (!deferred) {
        refuse(service, exchange, NO_MEMORY);
        return;
    }
    struct long_call *call = (struct long_call *)deferred->state;
    *call = (struct long_call){.computation = {.run = run_long_call, .done = finish_long_call},
                               .service = service,
                               .deferred = deferred,
                               .started = started};
    LIST_INSERT_HEAD(&service->long_calls, call, among_all);
    compute_on_thread(&call->computation, service->loop, service->catalog);
}

void service_answer(struct service *service, const struct rpc_exchange *exchange)
{
    if (is_graph_call(exchange->frame)) {
        stats_count_request(&service->stats, TEXT("propagate_graph"));
        graphs_answer(&service->graphs, exchange);
        return;
    }
    struct responder *responder = &service->responder;
    uint64_t started = uv_hrtime();
    if (exchange->frame.length > BRIEF_INPUT_BYTES) {
        begin_long_call(service, exchange, started);
        return;
    }
    enum progress progress = apply_rules(responder, exchange->frame, exchange->out);
    if (scope_is_over_quota(&responder->scope))
        begin_long_call(service, exchange, started);
    else
        conclude(service, responder, progress, exchange, started);
    responder_release(responder);
}

void service_refuse(struct service *service, const struct rpc_exchange *exchange,
                    const struct frame_scanner *scanner)
{
    service->stats.errors[scanner->code]++;
    respond_to_refused(scanner, exchange->frame, exchange->out);
}
