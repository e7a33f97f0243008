#include "daemon/log_relay.h"

#include <unistd.h>

/* As much as a pipe holds, since a process that the child left behind could write without end. */
enum { CHUNK_BYTES = 4096, LAST_CHUNKS = 16 };

static void end_line(struct log_relay *relay)
{
    if (relay->length)
        log_warning("%s: %.*s", relay->speaker, (int)relay->length, relay->line);
    relay->length = 0;
}

/* Returns what read() did. */
static ssize_t relay_chunk(struct log_relay *relay)
{
    char chunk[CHUNK_BYTES];
    ssize_t length = read(relay->fd, chunk, sizeof chunk);
    for (ssize_t i = 0; i < length; i++) {
        if (chunk[i] == '\n' || relay->length == sizeof relay->line)
            end_line(relay);
        if (chunk[i] != '\n')
            relay->line[relay->length++] = chunk[i];
    }
    return length;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    if (relay_chunk((struct log_relay *)poll) == 0)
        uv_poll_stop(poll);
}

void log_relay_start(struct log_relay *relay, uv_loop_t *loop, const char *speaker, int fd)
{
    *relay = (struct log_relay){.speaker = speaker, .fd = fd};
    uv_poll_init(loop, &relay->poll, fd); /* also makes it non-blocking */
    uv_poll_start(&relay->poll, UV_READABLE, on_readable);
}

void log_relay_close(struct log_relay *relay, uv_close_cb closed)
{
    for (int left = LAST_CHUNKS; left && relay_chunk(relay) > 0;)
        left--;
    end_line(relay);
    uv_close((uv_handle_t *)&relay->poll, closed);
    close(relay->fd);
}
