/* What the ops that reduce dimensions share: which dimensions, the result, and its sharding. */
#pragma once

#include "core/rule/targets.h"

struct reduction {
    const struct tensor *input;
    dim_set dims;
    bool keepdim;
    bool listed_none; /* the caller gave an empty list of dimensions, which means all of them */
};

struct reduction_row {
    struct op_row op;
    enum reduce combines; /* the results of parts */
};

/* From the first argument, and those named "dim" and "keepdim" if the op has them. Declines a
 * target that overlaps itself. */
struct reduction reduction_args(struct rule *r);

/* Contiguous, as every reduction's result is. */
struct tensor *scratch_reduced(struct rule *r, struct reduction reduction, enum dtype dtype);
struct tensor *output_reduced(struct rule *r, struct reduction reduction, enum dtype dtype);

/* For a reduction that has no identity, such as a maximum. */
void require_elements(struct rule *r, struct reduction reduction);

/* require_kernel(), except that many kernels return before they look at an empty tensor's dtype. */
void require_kernel_for(struct rule *r, const struct tensor *input, enum dtype dtype);

/* The "dtype" argument, or else the target's dtype, or else the fallback. */
enum dtype requested_dtype(struct rule *r, enum dtype fallback);

/* What sums and products accumulate in: integers and booleans widen to int64. */
enum dtype widened_dtype(enum dtype dtype);

/* Offers to split each dimension of the input in turn. A reduced one leaves the outputs `pending`,
 * or is not offered if that is replicate(). */
void offer_reduction(struct rule *r, struct reduction reduction, struct placement pending);

#define LISTS_NO_DIMS \
    "an empty list of dimensions would be taken for none, although the op reduces all"

/* The same where partial results combine by `reduce`, so that a partial input passes through. */
void offer_linear_reduction(struct rule *r, struct reduction reduction, enum reduce reduce);
