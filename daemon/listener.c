#include "daemon/listener.h"

#include "daemon/log.h"
#include "daemon/systemd.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#define NO_GROUP ((gid_t)-1)

static bool refuse(const struct listener *listener, const char *reason)
{
    log_error("cannot listen on %s: %s", listener->path.address.sun_path, reason);
    return false;
}

/* A container's groups often have only numbers. */
static bool find_group(const char *name, gid_t *group)
{
    const struct group *entry = getgrnam(name);
    char *end;
    unsigned long number = strtoul(name, &end, 10);
    *group = entry ? entry->gr_gid : (gid_t)number;
    if (entry || (!*end && number < NO_GROUP))
        return true;
    log_error("--socket-group: there is no group \"%s\"", name);
    return false;
}

/* Anyone could have made this name in /tmp first. */
static bool make_private_folder(const struct listener *listener, const char *folder)
{
    struct stat found;
    if ((mkdir(folder, S_IRWXU) < 0 && errno != EEXIST) || lstat(folder, &found) < 0)
        return refuse(listener, strerror(errno));
    if (!S_ISDIR(found.st_mode) || found.st_uid != geteuid() || found.st_mode & (S_IRWXG | S_IRWXO))
        return refuse(listener, "its folder is not private to this user");
    return true;
}

/* Between bind() and listen() a live socket looks stale, so daemons that start together take turns.
 * Anyone who can read the folder can hold this lock, so it is waited for only briefly. */
static int lock_folder(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 100; tries && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EAGAIN; tries--)
        usleep(10 * 1000);
    return fd;
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* 0 or an errno. */
static int try_connecting(const struct sockaddr_un *address)
{
    int fd = new_socket();
    if (fd < 0)
        return errno;
    int error = connect(fd, (const struct sockaddr *)address, sizeof *address) < 0 ? errno : 0;
    close(fd);
    return error;
}

static bool remove_stale_socket(const struct listener *listener)
{
    const char *path = listener->path.address.sun_path;
    struct stat found;
    if (lstat(path, &found) < 0)
        return true; /* bind() reports anything but its absence */
    if (!S_ISSOCK(found.st_mode))
        return refuse(listener, "it exists and is not a socket");
    int error = try_connecting(&listener->path.address);
    if (error == 0 || error == EAGAIN || error == EPROTOTYPE)
        return refuse(listener, "another process is listening there");
    if (error != ECONNREFUSED)
        return refuse(listener, strerror(error));
    return unlink(path) == 0 || refuse(listener, strerror(errno));
}

/* Nobody can connect before listen(), so the permissions are right from the first client on. */
static bool share_and_listen(const struct listener *listener, gid_t group)
{
    const char *path = listener->path.address.sun_path;
    if (group != NO_GROUP && lchown(path, (uid_t)-1, group) < 0)
        return refuse(listener,
                      errno == EPERM ? "this user is not in the --socket-group" : strerror(errno));
    return listen(listener->fd, SOMAXCONN) == 0 || refuse(listener, strerror(errno));
}

static bool bind_and_listen(struct listener *listener, gid_t group)
{
    const struct sockaddr_un *address = &listener->path.address;
    mode_t inherited = umask(group == NO_GROUP ? 0177 : 0117);
    int result = bind(listener->fd, (const struct sockaddr *)address, sizeof *address);
    umask(inherited);
    if (result < 0 || lstat(address->sun_path, &listener->file) < 0)
        return refuse(listener, errno == ENOENT ? "its folder does not exist" : strerror(errno));
    if (share_and_listen(listener, group))
        return true;
    listener_unlink(listener);
    return false;
}

static int socket_option(int fd, int name)
{
    int value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0 ? value : -1;
}

/* Its file is the service manager's, and outlives the daemon. */
static bool adopt_passed_socket(struct listener *listener)
{
    int fd = SYSTEMD_FIRST_SOCKET;
    *listener = (struct listener){.fd = fd, .passed = true};
    struct sockaddr_un *address = &listener->path.address;
    if (systemd_socket_count() == 1 && socket_option(fd, SO_DOMAIN) == AF_UNIX &&
        socket_option(fd, SO_TYPE) == SOCK_STREAM && socket_option(fd, SO_ACCEPTCONN) == 1 &&
        getsockname(fd, (struct sockaddr *)address, &(socklen_t){sizeof *address - 1}) == 0 &&
        address->sun_path[0])
        return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
    log_error("socket activation needs exactly one ListenStream=, with a path, and Accept=no");
    return false;
}

bool listener_open(struct listener *listener, const char *named_path, const char *group_name)
{
    if (systemd_socket_count())
        return adopt_passed_socket(listener);
    if (!socket_path_resolve(named_path, &listener->path)) {
        log_error("%s", listener->path.problem);
        return false;
    }
    gid_t group = NO_GROUP;
    if (group_name && !find_group(group_name, &group))
        return false;
    struct sockaddr_un copy = listener->path.address;
    const char *folder = dirname(copy.sun_path);
    if (listener->path.origin == SOCKET_TMP && !make_private_folder(listener, folder))
        return false;

    listener->fd = new_socket();
    if (listener->fd < 0)
        return refuse(listener, strerror(errno));
    int lock = lock_folder(folder);
    bool listening = remove_stale_socket(listener) && bind_and_listen(listener, group);
    if (lock >= 0)
        close(lock);
    if (!listening)
        close(listener->fd);
    return listening;
}

void listener_unlink(const struct listener *listener)
{
    const char *path = listener->path.address.sun_path;
    struct stat found;
    if (!listener->passed && lstat(path, &found) == 0 && found.st_dev == listener->file.st_dev &&
        found.st_ino == listener->file.st_ino)
        unlink(path);
}
