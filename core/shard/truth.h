/* Whether a choice gives the unsharded result. Each function returns why not, or NULL. */
#pragma once

#include "core/rule/rule.h"

/* What can be told from one input's target on one mesh dimension. */
const char *move_fault(const struct rule *r, const struct tensor *input, int mesh_dim,
                       struct placement target);

/* The rest. placements[slot] is as a mesh_filter takes it. */
const char *mesh_fault(struct rule *r, const struct mesh *mesh,
                       const struct placement *const *placements);
