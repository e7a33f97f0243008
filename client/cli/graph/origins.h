/* Traces a tensor back to where it became partial or sharded. That is often many ops before the
 * collective that it causes, and it is where a plan can be changed. */
#pragma once

#include "client/cli/graph/model.h"

struct origins;

/* For free(). */
struct origins *trace_origins(const struct model *model, const json_t *result);

/* The input or the node's output since which the operand has been as it is on this dimension of the
 * mesh. NULL if it is replicated there. */
const struct operand *origin_of(const struct origins *origins, const struct operand *operand,
                                int dimension);

bool is_partial_on(const json_t *placements, int dimension);
