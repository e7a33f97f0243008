/* The in-place and out= forms of an op, derived from its functional result. */
#pragma once

#include "core/rule/rule.h"

/* Replaces each output by the argument that it is written to, or refuses the call as PyTorch does.
 * An output that the rule has already made that argument is left alone. */
void write_to_targets(struct rule *r);

/* For the rules of kernels that treat targets in ways of their own. */

/* Whether the kernel refuses a target that overlaps itself depends on the path that it takes. */
void decline_overlapping_targets(struct rule *r);

/* The kernel casts, refuses or computes in a target's other dtype. Call it after the outputs. */
void decline_cast_targets(struct rule *r);

/* The kernel writes straight to a target's memory, or gives it new strides, so only one with its
 * result's size, dtype and strides is certain. Call it after the outputs. */
void decline_unlike_targets(struct rule *r);
