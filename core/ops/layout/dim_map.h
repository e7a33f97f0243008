/* What DTensor makes of a reshape. It weighs no candidates: each shard follows its dimension into
 * the output, or is gathered, or the call is refused. */
#pragma once

#include "core/rule/rule.h"

enum view_strictness {
    MAY_GATHER,
    MUST_STAY,   /* the result has to be a view, so a shard that cannot follow is refused */
    SPLITS_LAST, /* may gather, and takes a new last dimension for a part of the old one */
};

/* Fills in the placements of the call's one input and one output, which start as replicated. */
void map_reshaped(struct rule *r, struct ints from, struct ints to, enum view_strictness strictness,
                  struct placement *kept, struct placement *result);
