/* Confines a worker. Python calls this through ctypes; none of it needs privileges. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum sandbox_layer {
    SANDBOX_RLIMITS,
    SANDBOX_OOM_FIRST,
    SANDBOX_NO_CAPABILITIES,
    SANDBOX_DIES_WITH_DAEMON,
    SANDBOX_NO_NEW_PRIVS,
    SANDBOX_LANDLOCK,
    SANDBOX_SECCOMP,
    SANDBOX_LAYER_COUNT,
};

static inline const char *sandbox_layer_name(enum sandbox_layer layer)
{
    static const char *const names[SANDBOX_LAYER_COUNT] = {
        "rlimits",      "oom_first", "no_capabilities", "dies_with_daemon",
        "no_new_privs", "landlock",  "seccomp",
    };
    return names[layer];
}

#define SANDBOX_API __attribute__((visibility("default")))

/* For the workers' parent, which is trusted: it dies with the daemon, and before any trainer. */
SANDBOX_API void sandbox_tether(void);

/* For a process with one thread that `parent` has just forked. `readable` names the only files and
 * folders that it may still open, and `devices` a GPU's, which it may also write and control. Both
 * end with NULL; `devices` is NULL without a GPU. An `address_space` of 0 sets no limit. Returns a
 * bit for each layer that is in force, or -1 if the process must not go on. */
SANDBOX_API int sandbox_enter(pid_t parent, size_t address_space, const char *const *readable,
                              const char *const *devices);
