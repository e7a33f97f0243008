#include "daemon/service.h"

#include "proto/graph_call.h"

/* A `propagate` call that C rules have not answered. It lives in its deferred call. */
struct waiting_call {
    struct question question;
    struct stats *stats;
    struct rpc_deferred *deferred;
    uint64_t id, started;
};

bool service_init(struct service *service, uv_loop_t *loop, const struct pool_settings *settings)
{
    *service = (struct service){.catalog = catalog_create(), .stats.started = uv_hrtime()};
    if (!service->catalog)
        return false;
    if (responder_init(&service->responder, service->catalog)) {
        if (fallback_init(&service->fallback, loop, service->catalog, settings)) {
            graphs_init(&service->graphs, loop, service->catalog, &service->fallback,
                        &service->stats);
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

static enum error_code finish_at_once(struct service *service, const struct rpc_exchange *exchange)
{
    enum error_code code = responder_write(&service->responder, exchange->out);
    record_time(&service->stats, code ? RESULT_ERROR : TIER_NATIVE, service->call_started);
    return code;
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

static enum error_code fall_back(struct service *service, const struct rpc_exchange *exchange,
                                 const struct error *declined)
{
    struct responder *responder = &service->responder;
    struct rpc_deferred *deferred = rpc_defer(exchange, sizeof(struct waiting_call));
    if (!deferred) {
        responder->scope.error =
            error_about(responder->request.op, ERROR_BUSY,
                        "too many requests wait for workers; try again, or raise --buffer-memory");
        return finish_at_once(service, exchange);
    }
    struct waiting_call *call = (struct waiting_call *)deferred->state;
    *call = (struct waiting_call){
        .question.request = in_copy(responder->call.params_bytes, exchange->frame, deferred->frame),
        .question.op = in_copy(responder->request.op, exchange->frame, deferred->frame),
        .question.tiers = responder->tiers,
        .question.asker = {deferred->connection, deferred->pid, has_left, deferred},
        .question.done = finish_call,
        .stats = &service->stats,
        .deferred = deferred,
        .id = responder->call.id,
        .started = service->call_started,
    };
    fallback_ask(&service->fallback, &call->question, declined);
    return ERROR_NONE;
}

static enum error_code answer_propagate(struct service *service,
                                        const struct rpc_exchange *exchange)
{
    struct responder *responder = &service->responder;
    const struct error *error = &responder->scope.error;
    if (!responder_decode(responder))
        return finish_at_once(service, exchange);
    if (responder->tiers.at[0] != TIER_NATIVE)
        return fall_back(service, exchange, NULL);
    if (responder_propagate(responder))
        service->stats.answers[TIER_NATIVE]++;
    else if (responder->tiers.count > 1 && native_declined(error, responder->request.op))
        return fall_back(service, exchange, error);
    return finish_at_once(service, exchange);
}

static enum error_code answer_call(struct service *service, const struct rpc_exchange *exchange)
{
    const struct rpc_call *call = &service->responder.call;
    if (call->is_notification)
        return ERROR_NONE;
    stats_count_request(&service->stats, call->method);
    if (text_is(call->method, "propagate"))
        return answer_propagate(service, exchange);
    if (text_is(call->method, "stats")) {
        rpc_begin_result(exchange->out, call->id);
        stats_encode(exchange->out, &service->stats, service->rpc, service->fallback.pool);
        return ERROR_NONE;
    }
    return responder_answer(&service->responder, exchange->out);
}

void service_answer(struct service *service, const struct rpc_exchange *exchange)
{
    if (is_graph_call(exchange->frame)) {
        stats_count_request(&service->stats, TEXT("propagate_graph"));
        graphs_answer(&service->graphs, exchange);
        return;
    }
    struct responder *responder = &service->responder;
    service->call_started = uv_hrtime();
    enum error_code code = responder_open(responder, exchange->frame)
                               ? answer_call(service, exchange)
                               : responder_write(responder, exchange->out);
    service->stats.errors[code]++;
    responder_release(responder);
}

void service_refuse(struct service *service, const struct rpc_exchange *exchange,
                    const struct frame_scanner *scanner)
{
    service->stats.errors[scanner->code]++;
    respond_to_refused(scanner, exchange->frame, exchange->out);
}
