/* Decides the placements of the ops that only regroup the dimensions of one input. */
#pragma once

#include "core/ops/layout/dim_map.h"

enum { NO_DIM = -1 };

/* destination[d] is where the input's dimension d lies in the output. A shard along one that has
 * NO_DIM is gathered. */
void follow_dims(struct rule *r, const int *destination);

/* For an output that has the elements of a tensor of size `from`, in their order. */
void follow_elements(struct rule *r, struct ints from, enum view_strictness strictness);
