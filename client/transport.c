/* Moves a handle's bytes over its socket. It reads while it writes, so that a daemon that holds
 * back a client who does not read cannot deadlock with it. */
#include "client/handle.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { READ_BYTES = 64 * 1024, KEPT_BYTES = 1 << 20 };
enum { NS_PER_MS = 1000000 };
enum { SPIN_NANOSECONDS = NS_PER_MS }; /* outlasts the daemon's waking, or both ends must wake */

int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? -1 : monotonic_nanoseconds() + (int64_t)timeout_ms * NS_PER_MS;
}

static int milliseconds_until(int64_t deadline)
{
    if (deadline < 0)
        return -1;
    int64_t left = deadline - monotonic_nanoseconds();
    return left > 0 ? (int)((left + NS_PER_MS - 1) / NS_PER_MS) : 0;
}

/* Waits until half is used up before it moves the rest, so that the cost stays linear. */
static void forget_used(struct buffer *buffer, size_t *used)
{
    if (*used < buffer->length - *used)
        return;
    buffer_drop(buffer, *used);
    *used = 0;
    if (!buffer->length && buffer->capacity > KEPT_BYTES)
        buffer_free(buffer);
}

void inbox_compact(struct inbox *inbox)
{
    forget_used(&inbox->bytes, &inbox->start);
}

static void write_some(struct shardprop *handle)
{
    struct buffer *outbox = &handle->outbox;
    ssize_t count = send(handle->fd, outbox->data + handle->written,
                         outbox->length - handle->written, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
        handle->written += count;
    } else if (errno != EAGAIN && errno != EINTR) {
        /* Answers may have been sent before the daemon left. Reading finds them, then the end. */
        handle->written = outbox->length;
        shutdown(handle->fd, SHUT_WR);
    }
    forget_used(outbox, &handle->written);
}

static enum shardprop_status await_socket(struct shardprop *handle, int64_t deadline)
{
    struct pollfd wanted = {handle->fd, POLLIN | (handle->outbox.length ? POLLOUT : 0), 0};
    int ready = poll(&wanted, 1, milliseconds_until(deadline));
    if (ready < 0 && errno != EINTR)
        return HANDLE_BREAK(handle, "cannot wait for the daemon: %m");
    if (ready)
        return SHARDPROP_OK;
    handle_fail(handle, "the daemon did not answer in time");
    return SHARDPROP_TIMEOUT;
}

enum shardprop_status exchange_bytes(struct shardprop *handle, int64_t deadline)
{
    struct buffer *inbox = &handle->from_daemon.bytes;
    inbox_compact(&handle->from_daemon);
    if (!buffer_reserve(inbox, READ_BYTES))
        return HANDLE_BREAK(handle, "out of memory");
    bool spinning = milliseconds_until(deadline) && spin_begin(&handle->spin, SPIN_NANOSECONDS);
    for (;;) {
        if (handle->outbox.length)
            write_some(handle);
        /* Polling by reading has the kernel's code in the caches when the answer comes. */
        ssize_t count = recv(handle->fd, inbox->data + inbox->length,
                             inbox->capacity - inbox->length, MSG_DONTWAIT);
        if (count > 0) {
            inbox->length += count;
            return SHARDPROP_OK;
        }
        if (!count || errno == ECONNRESET)
            return HANDLE_BREAK(handle, "the daemon closed the connection");
        if (errno != EAGAIN && errno != EINTR)
            return HANDLE_BREAK(handle, "cannot read from the daemon: %m");
        spinning = spinning && spin_again(&handle->spin);
        enum shardprop_status status = spinning ? SHARDPROP_OK : await_socket(handle, deadline);
        if (status != SHARDPROP_OK)
            return status;
    }
}
