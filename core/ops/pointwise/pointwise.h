/* What the rows of this folder mean, and the parts that their rules are made of. */
#pragma once

#include "core/ops/pointwise/elementwise.h"
#include "core/rule/steps.h"

/* An op on TensorIterator whose target must have the result's dtype, and one that casts to it. */
enum {
    EXACT = SHARDS | INPLACE | OUT | MAY_ALIAS,
    CASTING = EXACT | CASTS,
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
    enum partial_rule partials, former_partials; /* the second are for its rule to offer */
    const char *steps;                           /* for stepwise(), where ops share a rule */
};

/* FakeTensor computes many ops as several smaller ones, and each of these has a say in the strides.
 * `steps` spell out the last one: a digit is that operand, `z` a 0-d tensor, and parentheses hold
 * an earlier step. So grad * (1 - y * y) is "0(1)". After a leading `*`, the operands are expanded
 * to one size first; after a leading `=`, half types are not widened to float32. A `~` before all
 * else says that steps are left out. NULL is a single step on all the operands. */
struct tensor *stepwise(struct rule *r, struct operands operands, enum dtype common,
                        enum dtype result, const char *steps);

/* The dtype that the op computes in, by the row's promotion. Refuses one without a kernel. */
enum dtype computing_dtype(struct rule *r, struct operands operands);

/* Returns the tensor, and offers DTensor's candidates for it and for the outputs before it. */
void output_pointwise(struct rule *r, struct tensor *result);

/* The whole of a regular op: the operands come in the order of the CPU kernel, and `steps` count
 * them in that order. Returns the dtype that the op computes in. */
enum dtype pointwise(struct rule *r, struct operands operands, const char *steps);

/* pointwise() on the first argument, and on the first two. */
void unary(struct rule *r);
void binary(struct rule *r);

/* unary() on `self`, for an op whose meta kernel is only an empty_like(self). */
void unary_like_if_fake(struct rule *r);

/* torch.empty_like(input, dtype), which FakeTensor lays out as it does an elementwise result. */
struct tensor *empty_like(struct rule *r, const struct tensor *input, enum dtype dtype);

/* For ops whose steps under FakeTensor take even a 0-d CPU tensor in a way of their own. */
void decline_two_devices(struct rule *r);

/* Refuses the argument if the kernel that writes the first output cannot convert it. */
void require_fit(struct rule *r, int position, enum dtype dtype);

/* Declines the call unless each Scalar argument fits the dtype, and is no complex number. */
void decline_unfit_scalars(struct rule *r, enum dtype dtype);

/* The candidates of DTensor's pointwise strategy, with the row's partial rules. */
void offer_pointwise(struct rule *r);
void offer_partial_candidates(struct rule *r, enum partial_rule rule);
