#include "client/cli/private_daemon.h"

#include "client/cli/command.h"
#include "proto/install_path.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 2000, POLLS = 5000 };

static void become_daemon(const char *program, const char *socket, const sigset_t *mask)
{
    setsid(); /* Ctrl-C is for the command, which may want answers while it shuts down */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, mask, NULL);
    unsetenv("NOTIFY_SOCKET"); /* if the command is a service, only it may say that it is ready */
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    unsetenv("SHARDPROP_METRICS"); /* several jobs on one host cannot share the port */
    execl(program, program, "--socket", socket, NULL);
    _exit(complain("cannot run %s: %s", program, strerror(errno)));
}

static bool has_ended(struct private_daemon *daemon)
{
    if (daemon->pid > 0 && waitpid(daemon->pid, NULL, WNOHANG) != 0)
        daemon->pid = 0;
    return daemon->pid <= 0;
}

static bool await_listening(struct private_daemon *daemon)
{
    for (int i = 0; i < POLLS && !has_ended(daemon); i++) {
        struct shardprop *client;
        bool listens = shardprop_open(&client, daemon->socket) == SHARDPROP_OK;
        shardprop_close(client);
        if (listens)
            return true;
        usleep(POLL_MICROSECONDS);
    }
    return false;
}

bool private_daemon_start(struct private_daemon *daemon, const sigset_t *mask)
{
    char program[PATH_MAX];
    if (!sibling_program_path("shardpropd", program))
        return !complain("there is no shardpropd beside this program");
    /* Not $TMPDIR, which job schedulers make longer than a socket's path may be. */
    *daemon = (struct private_daemon){.folder = "/tmp/shardprop-run-XXXXXX"};
    if (!mkdtemp(daemon->folder))
        return !complain("cannot make a folder for a socket in /tmp: %s", strerror(errno));
    snprintf(daemon->socket, sizeof daemon->socket, "%s/socket", daemon->folder);

    daemon->pid = fork();
    if (daemon->pid == 0)
        become_daemon(program, daemon->socket, mask);
    if (await_listening(daemon))
        return true;
    private_daemon_stop(daemon);
    return !complain("shardpropd did not start");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void private_daemon_stop(struct private_daemon *daemon)
{
    if (!has_ended(daemon))
        kill(daemon->pid, SIGTERM);
    for (int i = 0; i < POLLS && !has_ended(daemon); i++)
        usleep(POLL_MICROSECONDS);
    if (!has_ended(daemon)) {
        kill(daemon->pid, SIGKILL);
        waitpid(daemon->pid, NULL, 0);
    }
    nftw(daemon->folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}
