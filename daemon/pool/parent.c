#include "daemon/pool/parent.h"

#include "daemon/log_relay.h"
#include "proto/paths/install_path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A cold import from a network file system can take this long. */
enum { START_SECONDS = 300 };

/* One datagram on the control socket. shardprop_worker/parent.py has the other end. */
enum kind { FORK, REAP, READY, FAILED, FORKED, REAPED };
struct message {
    uint32_t kind, worker;
    int32_t value;           /* FORKED: the pid. REAPED: the exit status, or minus the signal. */
    char text[REASON_BYTES]; /* READY: PyTorch's version. FAILED: why. */
};

struct parent {
    struct parent_handlers handlers;
    const char *python;
    uv_process_t process;
    uv_poll_t poll;
    uv_timer_t patience;
    struct log_relay errors;
    int control, open_handles;
    bool exited;
    char reason[REASON_BYTES];
};

static void on_closed(uv_handle_t *handle)
{
    struct parent *parent = handle->data;
    if (--parent->open_handles)
        return;
    close(parent->control);
    free(parent);
}

static void release(struct parent *parent)
{
    uv_close((uv_handle_t *)&parent->process, on_closed);
    uv_close((uv_handle_t *)&parent->poll, on_closed);
    uv_close((uv_handle_t *)&parent->patience, on_closed);
    log_relay_close(&parent->errors, on_closed);
}

void parent_kill(struct parent *parent, const char *reason)
{
    if (!*parent->reason)
        snprintf(parent->reason, sizeof parent->reason, "%s", reason);
    /* The whole group, in case --python names a script that runs Python as its child. */
    if (!parent->exited)
        kill(-parent->process.pid, SIGKILL);
}

static const char *describe_end(int code, char text[static 64])
{
    if (code < 0)
        snprintf(text, 64, "was killed by signal %d (%s)", -code, strsignal(-code));
    else
        snprintf(text, 64, "exited with status %d", code);
    return text;
}

static void handle(struct parent *parent, const struct message *message)
{
    const struct parent_handlers *handlers = &parent->handlers;
    char how[64];
    switch (message->kind) {
    case READY:
        uv_timer_stop(&parent->patience);
        handlers->ready(handlers->context, message->text);
        break;
    case FORKED:
        handlers->forked(handlers->context, message->worker, message->value);
        break;
    case REAPED:
        handlers->reaped(handlers->context, message->worker, describe_end(message->value, how));
        break;
    default:
        parent_kill(parent, message->text);
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct parent *parent = poll->data;
    for (;;) {
        struct message message = {0};
        ssize_t length = recv(parent->control, &message, sizeof message - 1, MSG_DONTWAIT);
        if (length == 0)
            uv_poll_stop(poll);
        if (length <= 0)
            return;
        handle(parent, &message);
    }
}

static void on_exited(uv_process_t *process, int64_t status, int signal_number)
{
    struct parent *parent = process->data;
    parent->exited = true;
    on_readable(&parent->poll, 0, 0); /* it may have said why */
    char how[64];
    if (!*parent->reason)
        snprintf(parent->reason, sizeof parent->reason, "%s %s", parent->python,
                 describe_end(signal_number ? -signal_number : (int)status, how));
    parent->handlers.ended(parent->handlers.context, parent->reason);
    release(parent);
}

static void on_late(uv_timer_t *patience)
{
    parent_kill(patience->data, "Python took too long to import PyTorch");
}

static int spawn(struct parent *parent, const struct pool_settings *settings, const char *package,
                 int control, int errors)
{
    char script[PATH_MAX + 32], memory[24], gpu[16];
    snprintf(script, sizeof script, "%s_worker/__main__.py", package);
    snprintf(memory, sizeof memory, "%zu", settings->worker_memory);
    snprintf(gpu, sizeof gpu, "%d", settings->gpu);
    const char *args[] = {
        parent->python, script, memory, gpu, settings->imports, settings->eager_namespaces, NULL,
    };
    /* DTensor walks sets, so that its choice among equals could differ from host to host. */
    setenv("PYTHONHASHSEED", "0", true);
    uv_stdio_container_t files[] = {
        {.flags = UV_IGNORE},
        {.flags = UV_IGNORE},
        {.flags = UV_INHERIT_FD, .data.fd = errors},
        {.flags = UV_INHERIT_FD, .data.fd = control},
    };
    uv_process_options_t options = {
        .exit_cb = on_exited,
        .file = parent->python,
        .args = (char **)args,
        .flags = UV_PROCESS_DETACHED, /* Ctrl-C must leave the workers to finish their requests */
        .stdio_count = sizeof files / sizeof *files,
        .stdio = files,
    };
    return uv_spawn(parent->poll.loop, &parent->process, &options);
}

struct parent *parent_start(uv_loop_t *loop, const struct pool_settings *settings,
                            const struct parent_handlers *handlers, char reason[REASON_BYTES])
{
    char package[PATH_MAX];
    if (!python_package_path(package)) {
        snprintf(reason, REASON_BYTES, "shardprop's Python package was not built or installed");
        return NULL;
    }
    int ends[2] = {-1, -1}, errors[2];
    struct parent *parent = calloc(1, sizeof *parent);
    if (!parent || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
        pipe2(errors, O_CLOEXEC) < 0) {
        snprintf(reason, REASON_BYTES, "cannot start Python: %s", strerror(errno));
        close(ends[0]);
        close(ends[1]);
        free(parent);
        return NULL;
    }
    *parent = (struct parent){.handlers = *handlers,
                              .python = settings->python ?: default_python(),
                              .control = ends[0],
                              .open_handles = 4};
    uv_poll_init(loop, &parent->poll, parent->control);
    uv_timer_init(loop, &parent->patience);
    log_relay_start(&parent->errors, loop, "python", errors[0]);
    int error = spawn(parent, settings, package, ends[1], errors[1]);
    close(ends[1]);
    close(errors[1]);
    parent->errors.poll.data = parent;
    parent->process.data = parent->poll.data = parent->patience.data = parent;
    if (error) {
        snprintf(reason, REASON_BYTES, "cannot run %s: %s; --python names a Python with PyTorch",
                 parent->python, uv_strerror(error));
        release(parent);
        return NULL;
    }
    uv_poll_start(&parent->poll, UV_READABLE, on_readable);
    uv_timer_start(&parent->patience, on_late, START_SECONDS * 1000, 0);
    return parent;
}

static void send_order(struct parent *parent, enum kind kind, uint32_t worker, int file)
{
    struct message message = {.kind = kind, .worker = worker};
    struct iovec part = {&message, offsetof(struct message, text)};
    struct msghdr datagram = {.msg_iov = &part, .msg_iovlen = 1};
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof file)] = {0};
    if (file >= 0) {
        datagram.msg_control = room;
        datagram.msg_controllen = sizeof room;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&datagram);
        rights->cmsg_len = CMSG_LEN(sizeof file);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), &file, sizeof file);
    }
    /* With EPIPE it is dying, and its exit status is the better reason. */
    if (sendmsg(parent->control, &datagram, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno != EPIPE)
        parent_kill(parent, "it took no more orders");
}

void parent_fork(struct parent *parent, uint32_t worker, int socket)
{
    send_order(parent, FORK, worker, socket);
}

void parent_reap(struct parent *parent, uint32_t worker)
{
    send_order(parent, REAP, worker, -1);
}

pid_t parent_pid(const struct parent *parent)
{
    return parent->process.pid;
}
