#include "daemon/metrics/address.h"

#include "core/base/text.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* ":PORT" is refused: it means every interface to some programs, and loopback to others. */
bool tcp_address_parse(const char *text, struct tcp_address *address)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    struct text host = colon ? (struct text){text, colon - text} : TEXT("127.0.0.1");
    if (host.length > 2 && host.at[0] == '[' && host.at[host.length - 1] == ']')
        host = (struct text){host.at + 1, host.length - 2};
    else if (memchr(host.at, ':', host.length))
        return false;
    size_t digits = strspn(port, "0123456789");
    if (!host.length || host.length >= sizeof address->host || !digits || port[digits] ||
        digits >= sizeof address->port || strtol(port, NULL, 10) > UINT16_MAX)
        return false;
    *address = (struct tcp_address){0};
    memcpy(address->host, host.at, host.length);
    memcpy(address->port, port, digits);
    return true;
}

static void write_name(const struct tcp_address *address, char name[TCP_NAME_BYTES])
{
    snprintf(name, TCP_NAME_BYTES, strchr(address->host, ':') ? "[%s]:%s" : "%s:%s", address->host,
             address->port);
}

/* The kernel keeps a client that has sent nothing for this long, at no cost to others. */
enum { SILENT_SECONDS = 1 };

/* Overwrites the address with the one that was bound, since port 0 stands for any. */
static bool bind_and_listen(int fd, struct addrinfo *address)
{
    return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENT_SECONDS}, sizeof(int)) ==
               0 &&
           bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
           getsockname(fd, address->ai_addr, &address->ai_addrlen) == 0;
}

int tcp_listen(const struct tcp_address *address, char name[TCP_NAME_BYTES], const char **problem)
{
    write_name(address, name);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int error = getaddrinfo(address->host, address->port, &hints, &found);
    if (error) {
        *problem = gai_strerror(error);
        return -1;
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct tcp_address bound;
    if (fd < 0 || !bind_and_listen(fd, found)) {
        *problem = strerror(errno);
        close(fd);
        fd = -1;
    } else if (getnameinfo(found->ai_addr, found->ai_addrlen, bound.host, sizeof bound.host,
                           bound.port, sizeof bound.port, NI_NUMERICHOST | NI_NUMERICSERV) == 0) {
        write_name(&bound, name);
    }
    freeaddrinfo(found);
    return fd;
}
