#include "daemon/metrics/metrics.h"

#include "daemon/log.h"
#include "daemon/metrics/exposition.h"
#include "daemon/metrics/http.h"

#include <event2/http.h>
#include <unistd.h>

static void fail(struct http_reply *reply, int status, const char *why)
{
    reply->status = status;
    evbuffer_add_printf(reply->body, "%s\n", why);
}

static void answer(void *context, const char *path, struct http_reply *reply)
{
    struct metrics *metrics = context;
    bool health = strcmp(path, "/healthz") == 0;
    struct buffer stats = {0};
    if (!health && strcmp(path, "/metrics") != 0)
        fail(reply, HTTP_NOTFOUND, "shardpropd serves /metrics and /healthz");
    else if (!snapshots_take(&metrics->snapshots, &stats))
        fail(reply, HTTP_SERVUNAVAIL, "the daemon is not answering");
    else if (health)
        evbuffer_add_printf(reply->body, "ok\n");
    else if (!stats.failed &&
             exposition_write(reply->body, (struct text){stats.data, stats.length}))
        reply->type = "text/plain; version=0.0.4; charset=utf-8";
    else
        fail(reply, HTTP_SERVUNAVAIL, "out of memory");
    buffer_free(&stats);
}

bool metrics_start(struct metrics *metrics, uv_loop_t *loop, const struct tcp_address *address,
                   struct snapshot_source source)
{
    const char *problem = "out of memory, threads or file descriptors";
    metrics->listening = tcp_listen(address, metrics->name, &problem);
    if (metrics->listening >= 0 && snapshots_init(&metrics->snapshots, loop, source) == 0) {
        metrics->http = http_start(metrics->listening, answer, metrics);
        if (metrics->http)
            return true;
        snapshots_close(&metrics->snapshots);
    }
    close(metrics->listening);
    log_error("--metrics: cannot listen on %s: %s", metrics->name, problem);
    return false;
}

void metrics_stop(struct metrics *metrics)
{
    if (!metrics->http)
        return;
    snapshots_refuse(&metrics->snapshots);
    http_stop(metrics->http);
    metrics->http = NULL;
    snapshots_close(&metrics->snapshots);
    close(metrics->listening);
}
