/* Sums of products of variables, with integer coefficients. One that outgrows these limits fails
 * with ERROR_UNSUPPORTED. */
#pragma once

#include "core/base/scope.h"

#include <stdint.h>

enum { MAX_VARIABLES = 16, MAX_TERMS = 12, POWER_BITS = 4 };

struct term {
    int64_t coefficient;
    uint64_t powers; /* POWER_BITS for each variable */
};

/* The terms have falling powers, and none is 0. All zeros is the number 0. */
struct polynomial {
    int count;
    struct term at[MAX_TERMS];
};

static inline int power_of(struct term term, int variable)
{
    return (int)(term.powers >> (POWER_BITS * variable)) & ((1 << POWER_BITS) - 1);
}

static inline struct polynomial constant_polynomial(int64_t value)
{
    return (struct polynomial){value != 0, {{value, 0}}};
}

static inline struct polynomial variable_polynomial(int variable, int64_t coefficient)
{
    return (struct polynomial){1, {{coefficient, (uint64_t)1 << (POWER_BITS * variable)}}};
}

static inline bool is_constant(const struct polynomial *p)
{
    return !p->count || !p->at[0].powers;
}

int64_t constant_term(const struct polynomial *p);

/* Bit v stands for variable v. */
unsigned variables_in(const struct polynomial *p);

bool polynomials_equal(const struct polynomial *a, const struct polynomial *b);

/* a + times * b */
struct polynomial polynomial_sum(struct scope *scope, struct polynomial a, int64_t times,
                                 struct polynomial b);
struct polynomial polynomial_product(struct scope *scope, struct polynomial a, struct polynomial b);

/* Replaces *p by its quotient if the divisor, which is not 0, leaves no remainder. */
bool divide_exactly(struct scope *scope, struct polynomial *p, const struct polynomial *divisor);

/* Divides *p, which is not 0, by the largest positive term that it can, and returns that. */
struct term take_common_term(struct polynomial *p);

int64_t greatest_common_divisor(int64_t a, int64_t b);

/* Fails on overflow. */
int64_t exact_product(struct scope *scope, int64_t a, int64_t b);
