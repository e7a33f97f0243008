#include "proto/paths/socket_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool socket_path_resolve(const char *named, struct socket_path *path)
{
    *path = (struct socket_path){.address.sun_family = AF_UNIX};
    char *text = path->address.sun_path;
    const int room = sizeof path->address.sun_path;
    const char *runtime_dir = variable("XDG_RUNTIME_DIR");
    named = named ? named : variable("SHARDPROP_SOCKET");

    int length;
    if (named) {
        path->origin = SOCKET_NAMED;
        length = snprintf(text, room, "%s", named);
    } else if (runtime_dir) {
        path->origin = SOCKET_RUNTIME_DIR;
        length = snprintf(text, room, "%s/shardprop.sock", runtime_dir);
    } else {
        path->origin = SOCKET_TMP;
        length = snprintf(text, room, "/tmp/shardprop-%u/shardprop.sock", (unsigned)geteuid());
    }

    if (length >= room)
        snprintf(path->problem, sizeof path->problem,
                 "the socket path is too long: %d bytes, where at most %d fit: %s...", length,
                 room - 1, text);
    else if (!length)
        snprintf(path->problem, sizeof path->problem, "the socket path is empty");
    return !path->problem[0];
}
