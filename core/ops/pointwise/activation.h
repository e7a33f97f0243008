/* What activation functions share with their gradients. */
#pragma once

#include "core/ops/pointwise/pointwise.h"

/* The flags of a kernel that does not look at how its target overlaps. */
enum { UNGUARDED = (CASTING & ~MAY_ALIAS) | MAY_OVERLAP };

/* Checks GELU's argument `approximate`. */
void check_approximation(struct rule *r);

/* A view of the first half of self along the dimension, which must be even. */
const struct tensor *glu_half(struct rule *r, const struct tensor *self, int64_t dim);
