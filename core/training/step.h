/* What a trainer does around a graph's nodes: FSDP2, checkpointing and the optimizer. */
#pragma once

#include "core/meta/dtype.h"

#include <stdint.h>

enum { NO_UNIT = -1, NO_GRADIENT = -1 };

/* From a stage up to another, which is left out. */
struct stage_range {
    int begin, end;
};

struct fsdp_unit {
    struct stage_range forward, backward;
    bool has_backward, reshards;
};

/* Its forward pass runs again, up to `recomputed_end`, before the stage `recomputed_at`. */
struct checkpointed_module {
    struct stage_range forward, backward;
    int recomputed_at, recomputed_end;
    int input_count;
    int *inputs; /* storages */
};

/* Its sizes are those of a tensor-parallel rank's piece. */
struct module_parameter {
    int storage, unit, gradient_stage;
    int64_t rows, row_length;
    enum dtype stored, used;
};

enum checkpointing { CHECKPOINT_NONE, CHECKPOINT_SELECTIVE, CHECKPOINT_FULL, CHECKPOINT_LEVELS };
enum optimizer_kind {
    OPTIMIZER_NONE,
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_KINDS
};

/* All zeros is a graph by itself. Units are in the order in which they begin, and the modules'
 * forward passes follow one another. */
struct training_step {
    int unit_count, module_count, parameter_count, buffer_count;
    struct fsdp_unit *units;
    struct checkpointed_module *modules;
    struct module_parameter *parameters;
    int *buffers; /* storages */
    enum optimizer_kind optimizer;
    enum dtype reduce_dtype; /* DTYPE_NONE for the gradients' own */
};

static inline bool is_within(struct stage_range range, int stage)
{
    return stage >= range.begin && stage < range.end;
}
