#include "daemon/log_writer.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

enum { BACKLOG_BYTES = 64 * 1024, PATIENCE_NANOSECONDS = 50 * 1000 * 1000 };

static struct {
    bool started;
    uv_mutex_t lock;
    uv_cond_t added, emptied;
    uint64_t dropped;
    size_t length;
    char backlog[BACKLOG_BYTES];
} writer;

/* One line at a time, so that another process's cannot land inside it. */
static void write_line(const char *line, size_t length)
{
    while (length) {
        ssize_t count = write(STDERR_FILENO, line, length);
        if (count < 0 && errno == EAGAIN)
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, -1);
        else if (count < 0 && errno != EINTR)
            return;
        line += count > 0 ? count : 0;
        length -= count > 0 ? count : 0;
    }
}

static void write_backlog(void *unused)
{
    (void)unused;
    uv_mutex_lock(&writer.lock);
    for (;;) {
        while (!writer.length) {
            uv_cond_broadcast(&writer.emptied);
            uv_cond_wait(&writer.added, &writer.lock);
        }
        size_t length = (char *)memchr(writer.backlog, '\n', writer.length) + 1 - writer.backlog;
        uv_mutex_unlock(&writer.lock);
        write_line(writer.backlog, length);
        uv_mutex_lock(&writer.lock);
        writer.length -= length;
        memmove(writer.backlog, writer.backlog + length, writer.length);
    }
}

void log_start_writer(void)
{
    uv_thread_t thread;
    writer.started = !uv_mutex_init(&writer.lock) && !uv_cond_init(&writer.added) &&
                     !uv_cond_init(&writer.emptied) &&
                     !uv_thread_create(&thread, write_backlog, NULL);
}

void log_write(const char *line, size_t length)
{
    if (!writer.started) {
        write_line(line, length);
        return;
    }
    uv_mutex_lock(&writer.lock);
    bool is_stuck = writer.length > 0;
    if (length > BACKLOG_BYTES - writer.length) {
        writer.dropped++;
    } else {
        memcpy(writer.backlog + writer.length, line, length);
        writer.length += length;
        uv_cond_signal(&writer.added);
    }
    /* Waiting keeps a line ahead of the answer that it is about, and of the exit. */
    while (!is_stuck && writer.length)
        is_stuck = uv_cond_timedwait(&writer.emptied, &writer.lock, PATIENCE_NANOSECONDS) != 0;
    uv_mutex_unlock(&writer.lock);
}

uint64_t log_dropped_lines(void)
{
    if (!writer.started)
        return 0;
    uv_mutex_lock(&writer.lock);
    uint64_t dropped = writer.dropped;
    uv_mutex_unlock(&writer.lock);
    return dropped;
}
