/* What follows from a reply, for a request with `explain`. */
#pragma once

#include "core/explain/fusion.h"
#include "core/explain/rejected.h"
#include "core/explain/traffic.h"

struct explanation {
    /* Sharded only. */
    struct traffic traffic;
    const char *problem;      /* why DTensor cannot carry out its own choice, or NULL */
    struct ints *local_sizes; /* for each of the reply's inputs */

    struct fusion fusion;
};

/* Sets reply->explanation. The reply may be a worker's. */
void explain(struct scope *scope, const struct catalog *catalog, const struct request *request,
             struct reply *reply);
