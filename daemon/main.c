/* shardpropd: joins the socket, the server and the methods, and runs until a signal stops it. */
#include "daemon/listener.h"
#include "daemon/log.h"
#include "daemon/log_writer.h"
#include "daemon/metrics/metrics.h"
#include "daemon/options.h"
#include "daemon/service.h"
#include "daemon/systemd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    GRACE_MS = 5000,        /* for clients to read their last answers */
    WARM_UP_MS = 30 * 1000, /* for workers that have yet to start, on top of their timeout */
    DRAIN_CHECK_MS = 250,
};

static const int stop_signals[] = {SIGTERM, SIGINT};
enum { STOP_SIGNAL_COUNT = sizeof stop_signals / sizeof *stop_signals };

/* jemalloc reads this. It returns freed memory only while it is being called, and most requests
 * never call it, so without these a large request's pages would stay resident. */
__attribute__((visibility("default"))) const char *malloc_conf =
    "narenas:1,dirty_decay_ms:1000,muzzy_decay_ms:0,background_thread:true";

struct daemon {
    uv_loop_t loop;
    uv_signal_t signals[STOP_SIGNAL_COUNT];
    struct listener listener;
    struct service service;
    struct metrics metrics;
    struct rpc_server *server;
    bool stopping;
    uv_timer_t drain;
    uint64_t drain_ms, drain_end;
    uint64_t next_dropped_line, next_full_line;
};

static void on_call(void *context, const struct rpc_exchange *exchange)
{
    struct daemon *daemon = context;
    service_answer(&daemon->service, exchange);
}

static void on_refused(void *context, const struct rpc_exchange *exchange,
                       const struct frame_scanner *scanner)
{
    struct daemon *daemon = context;
    service_refuse(&daemon->service, exchange, scanner);
}

static void on_dropped(void *context, pid_t pid, size_t bytes_held)
{
    struct daemon *daemon = context;
    if (log_is_due(&daemon->next_dropped_line))
        log_warning("out of buffer memory: dropped the client with pid %d, which held %zu bytes; "
                    "--buffer-memory raises the limit, and `stats` counts the drops",
                    (int)pid, bytes_held);
}

static void on_full(void *context)
{
    struct daemon *daemon = context;
    if (log_is_due(&daemon->next_full_line))
        log_warning("out of file descriptors: new clients are turned away until one leaves; "
                    "`ulimit -Hn` is the limit");
}

static void on_stopped(void *context)
{
    struct daemon *daemon = context;
    for (int i = 0; i < STOP_SIGNAL_COUNT; i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    uv_close((uv_handle_t *)&daemon->drain, NULL);
    pool_stop(daemon->service.fallback.pool);
}

/* The clients' grace starts once the graphs and the workers are done, or have been given up on. */
static void wait_for_workers(uv_timer_t *drain)
{
    struct daemon *daemon = drain->data;
    struct pool *pool = daemon->service.fallback.pool;
    if (!pool_has_work(pool) && !daemon->service.stats.graphs.running)
        return;
    if (uv_now(&daemon->loop) >= daemon->drain_end)
        pool_stop(pool);
    rpc_server_stop(daemon->server, GRACE_MS);
}

/* The second time, nothing is waited for. */
static void stop(struct daemon *daemon)
{
    if (daemon->stopping) {
        pool_stop(daemon->service.fallback.pool);
        rpc_server_stop(daemon->server, 0);
        return;
    }
    daemon->stopping = true;
    listener_unlink(&daemon->listener);
    metrics_stop(&daemon->metrics);
    daemon->drain_end = uv_now(&daemon->loop) + daemon->drain_ms;
    uv_timer_start(&daemon->drain, wait_for_workers, DRAIN_CHECK_MS, DRAIN_CHECK_MS);
    rpc_server_stop(daemon->server, GRACE_MS);
}

static void on_signal(uv_signal_t *handle, int number)
{
    systemd_notify("STOPPING=1");
    stop(handle->data);
    log_line("stopping: %s", strsignal(number));
}

static void write_stats(void *context, struct buffer *out)
{
    struct service *service = context;
    stats_encode(out, &service->stats, service->rpc, service->fallback.pool);
}

static bool start_listening(struct daemon *daemon, const struct options *options)
{
    struct snapshot_source stats = {write_stats, &daemon->service};
    if (*options->metrics.host &&
        !metrics_start(&daemon->metrics, &daemon->loop, &options->metrics, stats))
        return false;
    if (!listener_open(&daemon->listener, options->socket, options->socket_group))
        return false;
    const char *path = daemon->listener.path.address.sun_path;
    int error = rpc_server_listen(daemon->server, daemon->listener.fd);
    if (error) {
        log_error("cannot listen on %s: %s", path, uv_strerror(error));
        return false;
    }
    log_line("listening on %s", path);
    if (daemon->metrics.http)
        log_line("serving http://%s/metrics and /healthz", daemon->metrics.name);
    return true;
}

static bool serve(struct daemon *daemon, const struct options *options)
{
    struct rpc_handlers handlers = {daemon, on_call, on_refused, on_dropped, on_full, on_stopped};
    daemon->server = rpc_server_create(&daemon->loop, &handlers, options->buffer_memory);
    if (!daemon->server) {
        log_error("out of memory");
        return false;
    }
    daemon->service.stats.buffer_limit = options->buffer_memory;
    daemon->service.rpc = rpc_server_counters(daemon->server);
    uv_timer_init(&daemon->loop, &daemon->drain);
    daemon->drain.data = daemon;
    daemon->drain_ms = options->pool.timeout_ms + WARM_UP_MS;

    /* Before the socket exists, so that no signal can leave it behind. */
    for (int i = 0; i < STOP_SIGNAL_COUNT; i++) {
        uv_signal_init(&daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, stop_signals[i]);
    }
    bool started = start_listening(daemon, options);
    if (started)
        systemd_notify("READY=1");
    else
        stop(daemon);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    rpc_server_destroy(daemon->server);
    return started;
}

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGUSR1, SIG_IGN); /* schedulers warn a whole job with these */
    signal(SIGUSR2, SIG_IGN);

    /* Whoever started us may have blocked it, and then no worker's end would be noticed. */
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &child_ended, NULL);

    /* If a standard stream is closed, a client's socket would take its number and get the log. */
    int spare;
    do
        spare = open("/dev/null", O_RDWR);
    while (spare >= 0 && spare <= STDERR_FILENO);
    close(spare);

    /* The usual soft limit of 1,024 is there for select(), which libuv does not use. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

int main(int argc, char **argv)
{
    struct options options;
    enum options_outcome outcome = options_parse(&options, argc, argv);
    if (outcome != OPTIONS_SERVE)
        return outcome == OPTIONS_DONE ? EXIT_SUCCESS : EXIT_USAGE;
    prepare_process();
    log_start_writer();

    struct daemon daemon = {0};
    int error = uv_loop_init(&daemon.loop);
    if (error || !service_init(&daemon.service, &daemon.loop, &options.pool)) {
        log_error("cannot start: %s", uv_strerror(error ? error : UV_ENOMEM));
        return EXIT_FAILURE;
    }
    bool served = serve(&daemon, &options);
    service_destroy(&daemon.service);
    uv_loop_close(&daemon.loop);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
