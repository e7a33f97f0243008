/* The socket's file: made safely, and removed only while it is still ours. */
#pragma once

#include "proto/paths/socket_path.h"

#include <sys/stat.h>

struct listener {
    struct socket_path path;
    struct stat file;
    int fd;      /* listening; the caller closes it */
    bool passed; /* by socket activation */
};

/* Either name may be NULL, and neither counts under socket activation. Logs the reason if it fails.
 */
bool listener_open(struct listener *listener, const char *named_path, const char *group_name);

void listener_unlink(const struct listener *listener);
