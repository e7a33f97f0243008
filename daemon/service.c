#include "daemon/service.h"

bool service_init(struct service *service)
{
    *service = (struct service){.catalog = catalog_create(), .stats.started = uv_hrtime()};
    if (!service->catalog)
        return false;
    if (responder_init(&service->responder, service->catalog))
        return true;
    catalog_destroy(service->catalog);
    return false;
}

void service_destroy(struct service *service)
{
    responder_destroy(&service->responder);
    catalog_destroy(service->catalog);
}

static enum error_code answer_call(struct service *service, struct buffer *out)
{
    const struct rpc_call *call = &service->responder.call;
    if (call->is_notification)
        return ERROR_NONE;
    if (text_is(call->method, "stats")) {
        rpc_begin_result(out, call->id);
        stats_encode(out, &service->stats, service->rpc);
        return ERROR_NONE;
    }
    enum error_code code = responder_answer(&service->responder, out);
    if (code == ERROR_NONE && text_is(call->method, "propagate"))
        service->stats.answers[TIER_NATIVE]++;
    return code;
}

void service_answer(struct service *service, const struct rpc_exchange *exchange)
{
    struct responder *responder = &service->responder;
    enum error_code code = responder_open(responder, exchange->frame)
                               ? answer_call(service, exchange->out)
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
