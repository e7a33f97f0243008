/* The memory, collectives and time of a warm training step, from the trace of one micro-batch. */
#pragma once

#include "core/graph/graph.h"
#include "core/training/roofline.h"
#include "core/training/step.h"

/* What may vary over one trace. */
struct training_setup {
    const struct gpu *gpu;
    const struct mesh *meshes; /* where the traced collectives run */
    struct process_group replicate, shard;
    enum checkpointing checkpointing;
    int64_t micro_batches;
};

enum memory_kind {
    MEMORY_PARAMETERS,
    MEMORY_GRADIENTS,
    MEMORY_OPTIMIZER,
    MEMORY_ACTIVATIONS,
    MEMORY_BUFFERS, /* the modules', and those of collectives */
    MEMORY_KINDS,
};

extern const char *const memory_kind_names[MEMORY_KINDS];
extern const char *const checkpointing_names[CHECKPOINT_LEVELS];

/* One that no stage of the trace has. */
struct added_collective {
    enum collective_cause { GATHERS_PARAMETERS, REDUCES_GRADIENTS, RECOMPUTES } cause;
    int stage, unit;
    struct transfer transfer; /* FSDP2's have no cost yet, and no placements */
};

/* Bytes are doubles, so that no sum can overflow. They are exact up to 8 PiB. */
struct step_estimate {
    double time_us, computing_us;
    double resting_bytes, peak_bytes, at_peak[MEMORY_KINDS];
    int peak_stage;
    double *live_bytes; /* by stage */
    int added_count;
    struct added_collective *added; /* for one micro-batch */
};

struct step_estimate estimate_step(struct scope *scope, const struct trace *trace,
                                   const struct training_step *step,
                                   const struct training_setup *setup);

/* Makes a graph's totals those of its step, and gives the added collectives DTensor's costs. */
void add_to_totals(struct scope *scope, const struct mesh *mesh, struct step_estimate *estimate,
                   int last_stage, struct totals *totals);

static inline int64_t whole_bytes(double bytes)
{
    return bytes < 0x1p63 ? (int64_t)(bytes > 0 ? bytes : 0) : INT64_MAX;
}
