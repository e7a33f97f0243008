/* Activation checkpointing, and with it how long each of the trace's storages lives. Mirrors
 * torch.utils.checkpoint without reentry, and torchtitan's policy for saving some ops' results. */
#pragma once

#include "core/training/replay.h"

struct checkpoints;

struct checkpoints *checkpoints_begin(struct replay *replay);

/* Runs a module's forward pass again, before this stage. */
void recompute(struct checkpoints *checkpoints, int module, int stage);

/* Adds the storages to the moments, once all stages have run. */
void hold_storages(const struct checkpoints *checkpoints);
