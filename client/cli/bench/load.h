/* Drives a workload through a daemon's connections, from one thread. */
#pragma once

#include "client/cli/bench/tally.h"

struct load_plan {
    const char *socket; /* NULL for the default */
    uint32_t connections, depth;
    double rate;           /* requests a second; 0 is flat out */
    double count, seconds; /* the run ends at the first of these; either may be infinite */
    double timeout;        /* seconds after which an answer is lost */
    double check_share;
};

enum load_end { LOAD_FINISHED, LOAD_CUT_SHORT, LOAD_NOT_STARTED };

/* Complains unless it finishes. SIGINT and SIGTERM finish it early. */
enum load_end load_run(const struct load_plan *plan, struct workload *workload,
                       struct tally *tally);
