/* Keeps C rules from holding up other clients. A computation runs on the loop while it proves
 * brief, and otherwise from its start on one of libuv's threads. */
#pragma once

#include "proto/service/responder.h"

#include <uv.h>

/* Each about 10 ms of work. */
enum { BRIEF_INPUT_BYTES = 1 << 20, BRIEF_QUOTA = 4 << 20 };

struct computation {
    /* Changes nothing but the computation, and may run a second time. */
    void (*run)(struct computation *computation, struct responder *responder);

    /* On the loop, after a run on a thread. The responder is NULL if it was cancelled, or memory
     * ran out. It may free the computation. */
    void (*done)(struct computation *computation, struct responder *responder);

    /* Private. */
    uv_work_t work;
    const struct catalog *catalog;
    struct responder *responder;
};

/* Before the first computation or graph. */
void limit_computing_threads(void);

/* For the loop's own. */
bool brief_responder_init(struct responder *responder, const struct catalog *catalog);

/* Returns false, and the run's results are void, if it is not brief. Releases the responder. */
bool compute_briefly(struct computation *computation, struct responder *responder,
                     size_t input_bytes);

void compute_on_thread(struct computation *computation, uv_loop_t *loop,
                       const struct catalog *catalog);

/* Unless it has begun. `done` is still called, later. */
void cancel_computation(struct computation *computation);
