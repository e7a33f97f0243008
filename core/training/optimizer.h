/* What the optimizers of torch.optim hold, and how often they pass over the parameters. */
#pragma once

#include "core/training/replay.h"

/* Allocates its state. */
void optimizer_begin(struct replay *replay);

/* It happens at the latest moment. */
void optimizer_step(struct replay *replay);
