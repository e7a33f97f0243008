/* Connects to a daemon's socket, if it belongs to someone whose answers can be trusted. */
#pragma once

#include "client/shardprop.h"

#include <stdbool.h>
#include <sys/stat.h>

enum { PROBLEM_BYTES = 1200 };

/* `named` may be NULL for the default. Sets *fd to a blocking socket, or writes the problem. */
enum shardprop_status connect_to_daemon(const char *named, int *fd, char problem[PROBLEM_BYTES]);

/* Whether a socket file is the user's or root's or, if `may_share`, is shared with one of the
 * user's groups and not with everyone. */
bool socket_is_trusted(const struct stat *file, bool may_share);
