/* Whether PyTorch runs a foreach call as a few kernels over all its tensors, or as one op for each.
 * The conditions are those of its CUDA kernels. */
#pragma once

#include "core/rule/call.h"

struct fusion {
    bool known;
    const char *obstacle; /* NULL if it is fused */
};

/* `local_sizes` is by slot, for the positional tensors of a sharded call; else it is NULL. */
struct fusion find_fusion(struct scope *scope, const struct call *call,
                          const struct ints *local_sizes);
