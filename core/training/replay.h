/* A step as it unfolds on one rank, for the parts of core/training. It is a row of moments: a stage
 * that runs or runs again, or something that FSDP2 or the optimizer does between two. */
#pragma once

#include "core/training/estimate.h"

struct moment {
    int stage;                   /* the nearest */
    double change[MEMORY_KINDS]; /* in bytes, from the moment before */
};

/* What becomes of one of the trace's storages. */
struct storage_fate {
    enum memory_kind kind;
    bool is_sharded; /* FSDP2 holds it, in its own form */
    int freed_after; /* a moment, whatever uses it; or 0 */
};

struct replay {
    struct scope *scope;
    const struct trace *trace;
    const struct training_step *step;
    const struct training_setup *setup;
    struct step_estimate estimate;
    double now_us;

    int now; /* the latest moment; 0 is before the step */
    struct moment *moments;
    int *moment_of;             /* by stage; 0 until it has run */
    int *gradient_taken_at;     /* by stage: the moment at which FSDP2 copies that output, or 0 */
    struct storage_fate *fates; /* by storage */
};

static inline void begin_moment(struct replay *replay, int stage)
{
    replay->moments[++replay->now].stage = stage;
}

/* From this moment on. */
static inline void allocate(struct replay *replay, enum memory_kind kind, double bytes)
{
    replay->moments[replay->now].change[kind] += bytes;
}

/* After this moment. */
static inline void release(struct replay *replay, enum memory_kind kind, double bytes)
{
    replay->moments[replay->now + 1].change[kind] -= bytes;
}

static inline void allocate_briefly(struct replay *replay, enum memory_kind kind, double bytes)
{
    allocate(replay, kind, bytes);
    release(replay, kind, bytes);
}

/* These take their time. The last two begin a moment. */
void compute(struct replay *replay, struct work work);
void run_stage(struct replay *replay, int stage);
void run_stage_again(struct replay *replay, int stage, int before_stage);

void add_collective(struct replay *replay, struct added_collective collective);

/* Adds up the moments, which ends the replay. */
void find_peak(struct replay *replay);
