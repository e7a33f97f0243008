#include "client/connect.h"

#include "proto/paths/socket_path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

enum { CONNECT_SECONDS = 1 };

static bool is_user_or_root(uid_t uid)
{
    return uid == geteuid() || uid == 0;
}

bool socket_is_trusted(const struct stat *file, bool may_share)
{
    if (is_user_or_root(file->st_uid))
        return true;
    return may_share && (file->st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP &&
           (file->st_gid == getegid() || group_member(file->st_gid));
}

static enum shardprop_status cannot_connect(const char *path, char problem[PROBLEM_BYTES])
{
    if (errno == ENOENT || errno == ECONNREFUSED) {
        snprintf(problem, PROBLEM_BYTES, "no daemon listens at %s; start one with shardpropd",
                 path);
        return SHARDPROP_NO_DAEMON;
    }
    snprintf(problem, PROBLEM_BYTES, "cannot connect to %s: %m", path);
    return SHARDPROP_FAILED;
}

static enum shardprop_status stranger(const char *path, uid_t uid, char problem[PROBLEM_BYTES])
{
    snprintf(problem, PROBLEM_BYTES,
             "refusing %s: it is owned by user %u, who is neither you nor root, and is not shared "
             "through a group of yours",
             path, (unsigned)uid);
    return SHARDPROP_FAILED;
}

static bool connect_socket(int fd, const struct sockaddr_un *address, struct ucred *peer)
{
    /* A daemon that has stopped accepting would otherwise block connect() for ever. */
    struct timeval limit = {.tv_sec = CONNECT_SECONDS};
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0)
        return false;
    while (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0)
        if (errno != EINTR)
            return false;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){sizeof *peer}) == 0;
}

enum shardprop_status connect_to_daemon(const char *named, int *fd, char problem[PROBLEM_BYTES])
{
    struct socket_path resolved;
    if (!socket_path_resolve(named, &resolved)) {
        snprintf(problem, PROBLEM_BYTES, "%s", resolved.problem);
        return SHARDPROP_FAILED;
    }
    const char *path = resolved.address.sun_path;
    struct stat file;
    if (stat(path, &file) != 0) {
        /* As after `su`, which keeps another user's XDG_RUNTIME_DIR. */
        bool is_anothers = errno == EACCES && resolved.origin != SOCKET_NAMED;
        enum shardprop_status status = cannot_connect(path, problem);
        return is_anothers ? SHARDPROP_NO_DAEMON : status;
    }
    if (!S_ISSOCK(file.st_mode)) {
        snprintf(problem, PROBLEM_BYTES, "%s is not a socket", path);
        return SHARDPROP_FAILED;
    }
    /* Anyone can put a socket under /tmp, and a common group does not make that one ours. */
    if (!socket_is_trusted(&file, resolved.origin != SOCKET_TMP))
        return stranger(path, file.st_uid, problem);

    int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (opened < 0)
        return cannot_connect(path, problem);
    struct ucred peer;
    enum shardprop_status status = SHARDPROP_OK;
    if (!connect_socket(opened, &resolved.address, &peer))
        status = cannot_connect(path, problem);
    else if (!is_user_or_root(peer.uid) && peer.uid != file.st_uid)
        status = stranger(path, peer.uid, problem); /* the file was swapped after stat() */
    if (status == SHARDPROP_OK)
        *fd = opened;
    else
        close(opened);
    return status;
}
