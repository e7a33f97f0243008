/* The daemon's flags, and the environment variables that stand in for them. */
#pragma once

#include "daemon/log.h"
#include "daemon/metrics/address.h"
#include "daemon/pool/settings.h"

struct options {
    const char *socket;       /* NULL for the default */
    const char *socket_group; /* NULL to keep the socket private */
    size_t buffer_memory;
    enum log_format log_format;
    struct tcp_address metrics; /* with no host if there is to be no such port */
    struct pool_settings pool;
};

enum options_outcome {
    OPTIONS_SERVE,
    OPTIONS_DONE,    /* the help or the version has been printed */
    OPTIONS_INVALID, /* the reason has been logged */
};

enum options_outcome options_parse(struct options *options, int argc, char **argv);
