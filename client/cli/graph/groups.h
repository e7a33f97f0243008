/* Gathers the collectives that repeat over a model's layers, and says why they are there. */
#pragma once

#include "client/cli/graph/model.h"

/* A new list, the costliest first; docs/planning.md has the fields. */
json_t *group_collectives(const struct model *model, const json_t *meshes, const json_t *result);
