/* torch.cat(), for the ops that use it on the way. */
#pragma once

#include "core/ops/pointwise/elementwise.h"

/* A scratch tensor. There is at least one part. */
struct tensor *concatenated(struct rule *r, struct operands parts, int64_t dim);
