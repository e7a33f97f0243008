#include "client/cli/private_daemon.h"

#include "client/cli/command.h"
#include "proto/paths/install_path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 2000, POLLS = 5000, OWNER_CHECK_MS = 250 };
enum { PIDFD_OPEN = 434 }; /* the system call, which older headers lack */

struct owner {
    int pidfd;  /* -1 before Linux 5.3 */
    int folder; /* in /proc */
};

static void become_daemon(const char *program, const char *socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    unsetenv("NOTIFY_SOCKET"); /* if the command is a service, only it may say that it is ready */
    unsetenv("SHARDPROP_METRICS"); /* several jobs on one host cannot share the port */
    execl(program, program, "--socket", socket, NULL);
    _exit(complain("cannot run %s: %s", program, strerror(errno)));
}

/* An ended daemon is left to be collected, so that its pid stays its own. */
static bool await_listening(pid_t daemon, const char *socket)
{
    siginfo_t end = {0};
    for (int i = 0;
         i < POLLS && !waitid(P_PID, daemon, &end, WEXITED | WNOHANG | WNOWAIT) && !end.si_pid;
         i++) {
        struct shardprop *client;
        bool listens = shardprop_open(&client, socket) == SHARDPROP_OK;
        shardprop_close(client);
        if (listens)
            return true;
        usleep(POLL_MICROSECONDS);
    }
    return false;
}

/* A process that has ended has no executable, even before its parent has collected it. */
static void await_end(struct owner owner)
{
    struct pollfd end = {owner.pidfd, POLLIN, 0};
    while (poll(&end, 1, owner.pidfd < 0 ? OWNER_CHECK_MS : -1) <= 0)
        if (owner.pidfd < 0 && faccessat(owner.folder, "exe", F_OK, 0) != 0 && errno != EACCES)
            return;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* A pipe that stayed open here would never end for its reader. */
static void close_all_but(int kept)
{
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *entry; files && (entry = readdir(files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != kept && fd != dirfd(files))
            close(fd);
    }
    if (files)
        closedir(files);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
}

/* Writes the socket's path to `report` once the daemon listens. */
static void supervise(const char *program, pid_t owner_pid, int report)
{
    close_all_but(report);
    char path[PRIVATE_SOCKET_BYTES];
    snprintf(path, sizeof path, "/proc/%d", (int)owner_pid);
    struct owner owner = {(int)syscall(PIDFD_OPEN, owner_pid, 0), open(path, O_PATH | O_CLOEXEC)};

    /* Not $TMPDIR, which job schedulers make longer than a socket's path may be. */
    char folder[] = "/tmp/shardprop-run-XXXXXX";
    if (!mkdtemp(folder)) {
        complain("cannot make a folder for a socket in /tmp: %s", strerror(errno));
        return;
    }
    snprintf(path, sizeof path, "%s/socket", folder);
    signal(SIGCHLD, SIG_DFL);
    pid_t daemon = fork();
    if (daemon == 0)
        become_daemon(program, path);
    if (daemon > 0 && await_listening(daemon, path) && write(report, path, sizeof path) > 0)
        await_end(owner);
    if (daemon > 0 &&
        kill(daemon, SIGKILL) == 0) /* it has nothing to finish, and nothing to keep */
        waitpid(daemon, NULL, 0);
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

bool start_private_daemon(pid_t owner, char socket[PRIVATE_SOCKET_BYTES])
{
    char program[PATH_MAX];
    int report[2];
    if (!sibling_program_path("shardpropd", program))
        return !complain("there is no shardpropd beside this program");
    if (pipe2(report, O_CLOEXEC) != 0)
        return !complain("cannot start shardpropd: %s", strerror(errno));
    pid_t child = fork();
    if (child == 0) {
        /* A signal to the whole job is for the command, which may want answers while it ends. */
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        setsid();
        if (fork() == 0)
            supervise(program, owner, fcntl(report[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
        _exit(EXIT_SUCCESS);
    }
    close(report[1]);
    if (child > 0)
        waitpid(child, NULL, 0);
    bool started = read(report[0], socket, PRIVATE_SOCKET_BYTES) == PRIVATE_SOCKET_BYTES;
    close(report[0]);
    return started || !complain("shardpropd did not start");
}

static int start_for_parent(const struct invocation *invocation)
{
    (void)invocation;
    char socket[PRIVATE_SOCKET_BYTES];
    return start_private_daemon(getppid(), socket) && puts(socket) >= 0 ? EXIT_SUCCESS
                                                                        : EXIT_FAILURE;
}

/* For the adapter, when it needs a worker and has no daemon. It has no summary, so is not listed.
 */
const struct command private_daemon_command = {
    .name = "_private-daemon",
    .run = start_for_parent,
    .usage = "",
    .details = "Starts a daemon that ends with this command's parent, and prints its socket.",
};
