/* Finds the combination of options that DTensor would take, without costs them all. */
#pragma once

#include "core/shard/choose.h"
#include "core/shard/input_costs.h"
#include "core/shard/options.h"

/* Returns the placements of each slot, one row of mesh->ndim after another. NULL if no
 * combination is acceptable. Sets *fault if one of the options taken is untrue. */
struct placement *search_options(struct rule *r, const struct mesh *mesh,
                                 const struct options *options, enum tie_break tie_break,
                                 struct input_costs *costs, const char **fault);
