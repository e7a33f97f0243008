/* echo SOCKET: the least that a libuv server can do for a call, as the floor of a round trip. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static void lend_buffer(uv_handle_t *client, size_t wanted, uv_buf_t *buffer)
{
    static char bytes[1 << 20];
    (void)client, (void)wanted;
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

static void free_client(uv_handle_t *client)
{
    free(client);
}

static void send_back(uv_stream_t *client, ssize_t count, const uv_buf_t *buffer)
{
    for (char *at = buffer->base; count > 0;) {
        int written = uv_try_write(client, &(uv_buf_t){at, count}, 1);
        if (written < 0 && written != UV_EAGAIN)
            return;
        at += written > 0 ? written : 0;
        count -= written > 0 ? written : 0;
    }
    if (count < 0)
        uv_close((uv_handle_t *)client, free_client);
}

static void accept_client(uv_stream_t *server, int status)
{
    uv_pipe_t *client = status ? NULL : malloc(sizeof *client);
    if (!client || uv_pipe_init(server->loop, client, 0) ||
        uv_accept(server, (uv_stream_t *)client) ||
        uv_read_start((uv_stream_t *)client, lend_buffer, send_back))
        abort();
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    uv_pipe_t server;
    if (argc != 2 || uv_pipe_init(uv_default_loop(), &server, 0) ||
        uv_pipe_bind(&server, argv[1]) || uv_listen((uv_stream_t *)&server, 8, accept_client)) {
        fputs("usage: echo NEW_SOCKET\n", stderr);
        return EXIT_FAILURE;
    }
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
