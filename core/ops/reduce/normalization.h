/* What layer, group and batch normalization share. */
#pragma once

#include "core/ops/pointwise/elementwise.h"
#include "core/rule/steps.h"

/* Checks the input's dtype against its parameters' (weights and statistics; NULL is skipped), and
 * returns the dtype that the CPU kernel keeps statistics in: float32 where a half-precision input
 * has float32 parameters, else the input's. */
enum dtype parameter_dtype(struct rule *r, const struct tensor *input, struct operands parameters);

/* Declines a gradient that is not like the input: the kernels do not check it. */
void check_gradient(struct rule *r, const struct tensor *grad, const struct tensor *input);

/* One elementwise step of a decomposition, such as a * b. Where b is NULL, the step is left out. */
const struct tensor *combined(struct rule *r, const struct tensor *a, const struct tensor *b);

/* A contiguous output if the element of output_mask is set; else an absent one, and NULL. */
struct tensor *output_if(struct rule *r, bool wanted, struct ints size, enum dtype dtype);

/* The "output_mask" argument, which has this many elements. */
const int64_t *output_mask(struct rule *r, int count);

/* With parameters of another dtype, FakeTensor gives the statistics other dtypes than the CPU does.
 */
void note_mixed_dtypes(struct rule *r);
