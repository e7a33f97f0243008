/* What FSDP2 holds and sends around each unit's passes, and how much of that overlaps with them.
 * It follows PyTorch's FSDPParamGroup, with its default prefetching. */
#pragma once

#include "core/training/replay.h"

/* The most moments that a unit takes. */
enum { MOMENTS_OF_A_UNIT = 12 };

struct fsdp;

/* Allocates the shards of the parameters. */
struct fsdp *fsdp_begin(struct replay *replay);

/* Each happens before this stage. */
void fsdp_before_forward(struct fsdp *fsdp, int unit, int stage);
void fsdp_after_forward(struct fsdp *fsdp, int unit, int stage);
void fsdp_before_backward(struct fsdp *fsdp, int unit, int stage);
void fsdp_after_backward(struct fsdp *fsdp, int unit, int stage);

/* Waits for the last reductions, and all-reduces the gradients that are in no unit. */
void fsdp_end(struct fsdp *fsdp);

/* How much of the parameter a rank keeps between steps, with its padding. */
double kept_elements(const struct replay *replay, const struct module_parameter *parameter);
