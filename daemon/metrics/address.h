/* The TCP address of the metrics port. */
#pragma once

#include <stdbool.h>

struct tcp_address {
    char host[256], port[8];
};

enum { TCP_NAME_BYTES = sizeof(struct tcp_address) + sizeof "[]:" };

/* Takes PORT, which is on loopback, HOST:PORT and [IPV6]:PORT. */
bool tcp_address_parse(const char *text, struct tcp_address *address);

/* Returns a non-blocking socket, or -1 and why. `name` gets HOST:PORT, as bound or as asked for. */
int tcp_listen(const struct tcp_address *address, char name[TCP_NAME_BYTES], const char **problem);
