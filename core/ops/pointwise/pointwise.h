/* What the rows of this folder mean, and the parts that their rules are made of. */
#pragma once

#include "core/ops/pointwise/elementwise.h"
#include "core/rule/steps.h"

/* An op on TensorIterator whose target must have the result's dtype, and one that casts to it. */
enum {
    EXACT = SHARDS | INPLACE | OUT | MAY_ALIAS,
    CASTING = EXACT | CASTS,
    SIMPLE = CASTING | ONE_STEP,
};

#define INEXACT (FLOATS | COMPLEXES)
#define ORDERED (BOOLS | REALS)

enum promotion {
    PROMOTE,
    TO_FLOAT, /* booleans and integers compute in the default dtype */
    TO_BOOL,  /* computes in the promoted dtype, and answers yes or no */
};

/* How the op depends on its tensors, as far as DTensor knows. */
enum partial_rule {
    NO_PARTIALS,
    ADDITIVE,
    SUBTRACTED_FROM_SECOND,
    LINEAR_IN_BOTH,
    MULTIPLICATIVE, /* linear in each operand */
    LINEAR_IN_FIRST,
    NEGATION,
    RISING,
    RISING_BUT_FOR_NAN, /* it makes a number of a NaN */
    FALLING,
    FALLING_FOR_POSITIVES,
    RISING_IN_BOTH,
    LARGER_OF_BOTH,
    SMALLER_OF_BOTH,
};

struct pointwise_row {
    struct op_row op;
    enum promotion promotion;
    enum partial_rule partials;
};

/* The dtype that the op computes in, by the row's promotion. Refuses one without a kernel. */
enum dtype computing_dtype(struct rule *r, struct operands operands);

/* Returns the tensor, and offers DTensor's candidates for it and for the outputs before it. */
void output_pointwise(struct rule *r, struct tensor *result);

/* The whole of a regular op: the operands come in the order of the CPU kernel. Returns the dtype
 * that the op computes in. */
enum dtype pointwise(struct rule *r, struct operands operands);

/* pointwise() on the first argument, and on the first two. */
void unary(struct rule *r);
void binary(struct rule *r);

/* For ops whose steps under FakeTensor take even a 0-d CPU tensor in a way of their own. */
void decline_two_devices(struct rule *r);

/* Refuses the argument if the kernel that writes the first output cannot convert it. */
void require_fit(struct rule *r, int position, enum dtype dtype);

/* Declines the call unless each Scalar argument fits the dtype, and is no complex number. */
void decline_unfit_scalars(struct rule *r, enum dtype dtype);

/* The candidates of DTensor's pointwise strategy, with the row's partial rules. */
void offer_pointwise(struct rule *r);

/* With `unless_nan`, none of them holds where a rank has a NaN. */
void offer_partial_candidates(struct rule *r, enum partial_rule rule, bool unless_nan);
