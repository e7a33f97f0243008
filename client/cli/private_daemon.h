/* A shardpropd that lives as long as one process does, on a socket in a private folder. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { PRIVATE_SOCKET_BYTES = 80 };

/* Waits until it listens. Neither it nor its supervisor is the caller's child or takes any signal
 * but SIGKILL, so the owner may go on to exec anything. Complains on failure. */
bool start_private_daemon(pid_t owner, char socket[PRIVATE_SOCKET_BYTES]);
