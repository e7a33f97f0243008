/* `shardprop run`: starts a command with the PyTorch adapter on in its Python processes. */
#include "client/cli/output_file.h"
#include "client/cli/private_daemon.h"
#include "proto/paths/install_path.h"
#include "proto/paths/socket_path.h"
#include "proto/text/size.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* As in a shell. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static bool set_joined(const char *name, const char *first, const char *between, const char *second)
{
    char *value;
    if (asprintf(&value, "%s%s%s", first, between, second) < 0)
        return !complain("out of memory");
    int failed = setenv(name, value, 1);
    free(value);
    return !failed || !complain("cannot set %s: %s", name, strerror(errno));
}

/* The command may change its folder. */
static bool set_absolute(const char *name, const char *path)
{
    char folder[PATH_MAX];
    bool as_it_is = path[0] == '/' || !getcwd(folder, sizeof folder);
    return as_it_is ? set_joined(name, "", "", path) : set_joined(name, folder, "/", path);
}

/* Python runs the sitecustomize.py in the package's _boot folder, which reads the rest. */
static bool set_python_path(void)
{
    char package[PATH_MAX];
    if (!python_package_path(package))
        return !complain("the Python package is missing: build with Python's headers installed");
    if (strchr(package, ':'))
        return !complain("PYTHONPATH cannot hold the colon in %s", package);
    const char *theirs = getenv("PYTHONPATH");
    return theirs && *theirs ? set_joined("PYTHONPATH", package, "/_boot:", theirs)
                             : set_joined("PYTHONPATH", package, "/_boot", "");
}

/* Every line is as the adapter writes it. The last may have been cut. */
static bool is_recording(FILE *file)
{
    static const char start[] = "{\"op\":\"";
    char *line = NULL;
    size_t room = 0, count = 0;
    bool is_own = true;
    while (is_own && getline(&line, &room, file) > 0)
        is_own = (count++ && feof(file)) ||
                 (!strncmp(line, start, strlen(start)) && strstr(line, ",\"default_dtype\":\""));
    free(line);
    return is_own;
}

/* The first rank with something to write empties the file, if it is still as it is now. */
static bool set_record(const char *path)
{
    if (!path)
        return unsetenv("_SHARDPROP_RECORD") == 0;
    struct stat now;
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 || fstat(file, &now) != 0)
        return !complain("cannot record to %s: %s", path, strerror(errno));
    close(file);
    char stamp[64];
    snprintf(stamp, sizeof stamp, "%lld %lld%09ld", (long long)now.st_size,
             (long long)now.st_mtim.tv_sec, now.st_mtim.tv_nsec);
    return set_absolute("_SHARDPROP_RECORD", path) &&
           set_joined("_SHARDPROP_OLD_RECORD", stamp, "", "");
}

static bool set_switches(const struct invocation *invocation, bool embedded)
{
    char switches[64];
    snprintf(switches, sizeof switches, "%s %s %s", embedded ? "embedded" : "",
             flag_value(invocation, "verify") ? "verify" : "",
             flag_value(invocation, "summary") ? "summary" : "");
    return set_joined("_SHARDPROP_SWITCHES", switches, "", "");
}

static bool set_gather_limit(const char *given)
{
    size_t limit;
    if (!given)
        return unsetenv("_SHARDPROP_GATHER_LIMIT") == 0;
    if (!isdigit((unsigned char)*given) || !read_size(given, 0, &limit))
        return !complain("--gather-limit takes a size, such as 0, 512M or 2G, not '%s'", given);
    char bytes[32];
    snprintf(bytes, sizeof bytes, "%zu", limit);
    return set_joined("_SHARDPROP_GATHER_LIMIT", bytes, "", "");
}

/* So signals and the exit status are the command's own. Returns only on failure. */
static int become(char **command)
{
    execvp(command[0], command);
    int error = errno;
    complain("cannot run %s: %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* The private daemon's workers need PyTorch, and the command's own Python has it. */
static void choose_workers_python(const char *program)
{
    const char *chosen = getenv("SHARDPROP_PYTHON"), *slash = strrchr(program, '/');
    const char *name = slash ? slash + 1 : program;
    if (chosen && *chosen)
        return;
    char sibling[PATH_MAX];
    snprintf(sibling, sizeof sibling, "%.*spython3", (int)(name - program), program);
    if (strncmp(name, "python", strlen("python")) == 0)
        set_joined("SHARDPROP_PYTHON", program, "", "");
    else if (strcmp(name, "torchrun") == 0 && access(sibling, X_OK) == 0)
        set_joined("SHARDPROP_PYTHON", sibling, "", "");
}

static bool use_private_daemon(const struct invocation *invocation)
{
    choose_workers_python(invocation->operands[0]);
    char socket[PRIVATE_SOCKET_BYTES];
    if (start_private_daemon(getpid(), socket))
        return set_absolute("SHARDPROP_SOCKET", socket);
    complain("using the embedded rules instead");
    return set_switches(invocation, true);
}

static bool default_daemon_listens(void)
{
    struct shardprop *client;
    bool listens = shardprop_open(&client, NULL) == SHARDPROP_OK;
    shardprop_close(client);
    return listens;
}

/* A relative path stays so if the whole one would be too long for a socket. */
static bool set_socket(const char *path)
{
    struct socket_path whole;
    return set_absolute("SHARDPROP_SOCKET", path) &&
           (socket_path_resolve(NULL, &whole) || set_joined("SHARDPROP_SOCKET", path, "", ""));
}

static int launch(const struct invocation *invocation)
{
    if (!may_write_output(invocation, "record", "a recording", is_recording) ||
        !set_gather_limit(flag_value(invocation, "gather-limit")))
        return EXIT_USAGE;
    if (!set_python_path() || !set_record(flag_value(invocation, "record")) ||
        !set_switches(invocation, invocation->embedded))
        return EXIT_FAILURE;
    if (invocation->embedded)
        return become(invocation->operands);

    struct socket_path socket;
    if (!socket_path_resolve(invocation->socket, &socket))
        return complain("%s", socket.problem);
    /* A named daemon may be restarting: the ranks go on without it and keep trying. */
    if (socket.origin == SOCKET_NAMED)
        return set_socket(socket.address.sun_path) ? become(invocation->operands) : EXIT_FAILURE;
    return default_daemon_listens() || use_private_daemon(invocation) ? become(invocation->operands)
                                                                      : EXIT_FAILURE;
}

const struct command run_command = {
    .name = "run",
    .run = launch,
    .shared_flags = TAKES_SOCKET | TAKES_EMBEDDED,
    .flags =
        {
            {"verify", NULL,
             "also let DTensor decide, and report where an uncorrected answer differs"},
            {"summary", NULL, "print at exit how many misses were answered"},
            {"record", "FILE", "save the misses as JSON Lines, which `query` reads"},
            {"gather-limit", "SIZE",
             "the most that a call may gather for want of a strategy; 256M"},
        },
    .operands = A_COMMAND,
    .usage = "[--socket PATH | --embedded] [FLAGS] -- COMMAND...",
    .summary = "start a command with the PyTorch adapter switched on",
    .details =
        "DTensor's cache misses in the command's Python processes are answered by shardprop.\n"
        "For example:\n\n"
        "  shardprop run -- torchrun --nproc-per-node 4 train.py",
};
