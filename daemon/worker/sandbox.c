#include "daemon/worker/sandbox.h"

#include "daemon/worker/landlock.h"
#include "daemon/worker/syscalls.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_OPEN_FILES = 1024 };

static bool lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = most < limit.rlim_max ? most : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

/* RLIMIT_DATA would miss shared mappings. A core dump that is piped to a program ignores
 * RLIMIT_CORE, so the process is also marked as not to be dumped. */
static bool limit_resources(size_t address_space)
{
    return (!address_space || lower_limit(RLIMIT_AS, address_space)) &&
           lower_limit(RLIMIT_FSIZE, 0) && lower_limit(RLIMIT_NOFILE, MAX_OPEN_FILES) &&
           lower_limit(RLIMIT_CORE, 0) && prctl(PR_SET_DUMPABLE, 0) == 0;
}

static bool volunteer_for_oom_killer(void)
{
    int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool written = write(file, "1000", 4) == 4;
    close(file);
    return written;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}

static bool die_with_parent(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

/* A path that does not exist needs no rule. Returns the path's descriptor, or -1. */
static int add_rule(int ruleset, const char *path, uint64_t rights)
{
    struct path_rule rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    struct stat status;
    if (fstat(rule.path_fd, &status) == 0 && S_ISDIR(status.st_mode))
        rule.rights |= RIGHT_READ_DIR;
    if (rule.path_fd >= 0)
        syscall(LANDLOCK_ADD_RULE, ruleset, RULE_PATH_BENEATH, &rule, 0);
    return rule.path_fd;
}

/* Handles the rights of Landlock's first version, so that every kernel with it behaves alike. The
 * later ones (truncation, TCP, device ioctls, signals) are denied by the system call filter. */
static bool restrict_files(const char *const *readable, const char *const *devices)
{
    struct ruleset handled = {ALL_RIGHTS};
    int ruleset = (int)syscall(LANDLOCK_CREATE_RULESET, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return false;
    for (; *readable; readable++)
        close(add_rule(ruleset, *readable, RIGHT_READ_FILE));
    /* NVIDIA's driver names its threads there, and does not start if it cannot. The folder stays
     * open, or /proc would forget it, and the rule with it. */
    if (devices)
        add_rule(ruleset, "/proc/self/task", RIGHT_READ_FILE | RIGHT_WRITE_FILE);
    for (; devices && *devices; devices++)
        close(add_rule(ruleset, *devices, RIGHT_READ_FILE | RIGHT_WRITE_FILE));
    bool restricted = syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0) == 0;
    close(ruleset);
    return restricted;
}

void sandbox_tether(void)
{
    die_with_parent();
    volunteer_for_oom_killer();
}

int sandbox_enter(pid_t parent, size_t address_space, const char *const *readable,
                  const char *const *devices)
{
    /* In this order, since each may take away what those before it need. */
    int layers = volunteer_for_oom_killer() << SANDBOX_OOM_FIRST;
    layers |= drop_capabilities() << SANDBOX_NO_CAPABILITIES;
    layers |= die_with_parent() << SANDBOX_DIES_WITH_DAEMON;
    if (getppid() != parent || !limit_resources(address_space))
        return -1;
    layers |= 1 << SANDBOX_RLIMITS;
    layers |= (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) << SANDBOX_NO_NEW_PRIVS;
    bool files_restricted = restrict_files(readable, devices);
    layers |= files_restricted << SANDBOX_LANDLOCK;
    return layers | restrict_syscalls(devices != NULL, files_restricted) << SANDBOX_SECCOMP;
}
