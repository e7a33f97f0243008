/* A shardpropd that serves one command, on a socket in a private folder. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct private_daemon {
    pid_t pid;
    char folder[64], socket[80];
};

/* Waits until it listens. It gets this signal mask, and dies with the caller. Complains and leaves
 * nothing behind on failure. */
bool private_daemon_start(struct private_daemon *daemon, const sigset_t *mask);

/* Waits for its end, and removes the folder. */
void private_daemon_stop(struct private_daemon *daemon);
