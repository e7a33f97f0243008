#include "daemon/worker/syscalls.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define AS_INT UINT32_MAX /* the mask for an argument whose upper half the kernel ignores */

/* By name, since not every architecture or libseccomp has them all. */
// clang-format off
static const char *const harmless[] = {
    /* files that are open, and looking at paths */
    "read", "readv", "pread64", "write", "writev", "lseek", "close", "dup", "dup2", "dup3",
    "fstat", "stat", "lstat", "newfstatat", "statx", "statfs", "fstatfs", "getdents64", "getcwd",
    "access", "faccessat", "faccessat2", "readlink", "readlinkat",
    "poll", "ppoll", "select", "pselect6",
    /* memory */
    "brk", "mmap", "munmap", "mremap", "mprotect", "madvise", "get_mempolicy", "membarrier",
    /* threads and signals */
    "futex", "set_robust_list", "rseq", "sched_yield", "sched_getaffinity", "getcpu",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
    "exit", "exit_group",
    "arch_prctl", /* oneDNN asks for the AMX registers */
    /* facts */
    "getpid", "getppid", "gettid", "getuid", "geteuid", "getgid", "getegid", "uname", "sysinfo",
    "getrlimit", "getrusage", "times", "getrandom",
    "clock_gettime", "clock_getres", "gettimeofday", "time", "nanosleep", "clock_nanosleep",
};

static const char *const for_cuda[] = {
    "ioctl", "eventfd2", "pipe", "pipe2",
    "epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait",
    "mlock", "munlock", "mincore", "mbind", "set_mempolicy",
    "getpriority", "sched_get_priority_max", "sched_get_priority_min", "sched_getparam",
    "sched_getscheduler",
    /* The driver does not start without a Unix socket of its own. Nothing can be connected,
     * accepted or sent. */
    "bind", "listen", "setsockopt", "getsockname",
};
// clang-format on

/* A call that is allowed when these bits of one argument have this value. */
struct guarded {
    const char *name;
    unsigned argument;
    uint64_t mask, value;
};

static bool add_rule(scmp_filter_ctx filter, uint32_t action, const char *name,
                     const struct scmp_arg_cmp *condition)
{
    int number = seccomp_syscall_resolve_name(name);
    return number < 0 ||
           seccomp_rule_add_array(filter, action, number, !!condition, condition) == 0;
}

static bool allow(scmp_filter_ctx filter, const char *const *names, size_t count)
{
    bool added = true;
    for (size_t i = 0; i < count; i++)
        added &= add_rule(filter, SCMP_ACT_ALLOW, names[i], NULL);
    return added;
}

static bool allow_guarded(scmp_filter_ctx filter, const struct guarded *calls, size_t count)
{
    bool added = true;
    for (const struct guarded *call = calls; call < calls + count; call++)
        added &= add_rule(filter, SCMP_ACT_ALLOW, call->name,
                          &SCMP_CMP(call->argument, SCMP_CMP_MASKED_EQ, call->mask, call->value));
    return added;
}

static bool add_cuda_rules(scmp_filter_ctx filter)
{
    const struct guarded guarded[] = {
        {"open", 1, O_CREAT | O_TRUNC, 0}, /* Landlock keeps writing to the GPU's devices */
        {"openat", 2, O_CREAT | O_TRUNC, 0}, {"socket", 0, AS_INT, AF_UNIX},
        {"fcntl", 1, AS_INT, F_SETFL},       {"sched_setaffinity", 0, AS_INT, 0},
    };
    return allow(filter, for_cuda, COUNT(for_cuda)) &&
           allow_guarded(filter, guarded, COUNT(guarded));
}

/* As fopen(path, "w") opens a file, which NVIDIA's driver does to name a thread. Landlock decides
 * which files may be opened for writing, but does not see a truncation by a reader. */
static bool allow_truncating_writers(scmp_filter_ctx filter)
{
    const struct guarded guarded[] = {{"open", 1, O_ACCMODE, O_WRONLY},
                                      {"openat", 2, O_ACCMODE, O_WRONLY}};
    return allow_guarded(filter, guarded, COUNT(guarded));
}

static bool add_rules(scmp_filter_ctx filter)
{
    const uint64_t writing = O_ACCMODE | O_CREAT | O_TRUNC;
    const struct guarded guarded[] = {
        {"open", 1, writing, O_RDONLY},
        {"openat", 2, writing, O_RDONLY},
        {"clone", 0, CLONE_THREAD, CLONE_THREAD},
        {"kill", 0, AS_INT, getpid()},
        {"tgkill", 0, AS_INT, getpid()},
        {"prlimit64", 2, UINT64_MAX, 0}, /* no new limit */
        {"prctl", 0, AS_INT, PR_SET_NAME},
        {"ioctl", 1, AS_INT, TCGETS},
        {"ioctl", 1, AS_INT, FIOCLEX},
        {"fcntl", 1, AS_INT, F_GETFD},
        {"fcntl", 1, AS_INT, F_SETFD},
        {"fcntl", 1, AS_INT, F_GETFL},
        {"fcntl", 1, AS_INT, F_DUPFD_CLOEXEC},
    };
    /* A filter cannot see clone3's flags. ENOSYS makes the C library use clone. */
    return add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), "clone3", NULL) &&
           allow(filter, harmless, COUNT(harmless)) &&
           allow_guarded(filter, guarded, COUNT(guarded));
}

bool restrict_syscalls(bool with_gpu, bool with_landlock)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return false;
    bool loaded = add_rules(filter) && (!with_gpu || add_cuda_rules(filter)) &&
                  (!with_gpu || !with_landlock || allow_truncating_writers(filter)) &&
                  seccomp_load(filter) == 0;
    seccomp_release(filter);
    return loaded;
}
