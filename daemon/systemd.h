/* The daemon's side of sd_listen_fds(3) and sd_notify(3), without libsystemd. */
#pragma once

enum { SYSTEMD_FIRST_SOCKET = 3 };

/* How many sockets the service manager passed to this process. */
int systemd_socket_count(void);

/* Sends a line such as "READY=1" to the service manager, if there is one. */
void systemd_notify(const char *state);
