/* The in-place and out= forms of an op, derived from its functional result. */
#pragma once

#include "core/meta/rule.h"

/* Replaces each output by the argument that it is written to, or refuses the call as PyTorch does.
 * An output that the rule has already made that argument is left alone. */
void write_to_targets(struct rule *r);
