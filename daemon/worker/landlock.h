/* The first version of Landlock's interface, which older systems have no header for. */
#pragma once

#include <stdint.h>

/* The same on every architecture that CUDA runs on. */
enum { LANDLOCK_CREATE_RULESET = 444, LANDLOCK_ADD_RULE = 445, LANDLOCK_RESTRICT_SELF = 446 };

enum { RULE_PATH_BENEATH = 1 };

enum {
    RIGHT_WRITE_FILE = 1 << 1,
    RIGHT_READ_FILE = 1 << 2,
    RIGHT_READ_DIR = 1 << 3,
    ALL_RIGHTS = (1 << 13) - 1,
};

struct ruleset {
    uint64_t handled_rights;
};

struct __attribute__((packed)) path_rule {
    uint64_t rights;
    int32_t path_fd;
};
