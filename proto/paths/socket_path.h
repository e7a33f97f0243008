/* Where the daemon listens and its clients connect. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

enum socket_origin {
    SOCKET_NAMED,       /* by a flag or by SHARDPROP_SOCKET */
    SOCKET_RUNTIME_DIR, /* $XDG_RUNTIME_DIR/shardprop.sock */
    SOCKET_TMP,         /* /tmp/shardprop-UID/shardprop.sock, whose folder must be private */
};

struct socket_path {
    struct sockaddr_un address; /* sun_path ends in NUL */
    enum socket_origin origin;
    char problem[256];
};

/* `named` may be NULL; an empty variable counts as unset. Touches no file. False, with the reason
 * in `problem`, if the path is empty or too long for a socket. */
bool socket_path_resolve(const char *named, struct socket_path *path);
