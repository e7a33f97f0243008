/* Symbolic sizes as integers, so that one rule serves both.
 *
 * An expression is a constant times factors: variables, and sums that are not known to have any.
 * Each factor has a prime, and the expression's code is the constant times those primes. So the
 * plain arithmetic of C on codes is right for products, exact quotients and equality, and for
 * divisibility wherever it can be proved. Sums, order and other quotients need the functions here.
 *
 * A call is answered under two sets of primes. A constant that happens to hold one of them, or
 * arithmetic that codes do not keep, gives two different expressions, and the call is declined. */
#pragma once

#include "core/meta/shape_env.h"

enum { MAX_CODED_FACTORS = 24, PRIME_SETS = 2 };

struct reply;

/* Start from {&env}. */
struct size_codes {
    struct shape_env *env;
    const struct reply *at_hints; /* its choice is taken, since costs cannot be had from codes */
    int prime_set;
    int factor_count;
    struct polynomial factors[MAX_CODED_FACTORS]; /* each is guarded to be positive */
};

int64_t code_of(struct size_codes *codes, struct polynomial p);
struct polynomial decoded(const struct size_codes *codes, int64_t code);

bool code_is_symbolic(const struct size_codes *codes, int64_t code);
bool code_less(struct size_codes *codes, int64_t a, int64_t b);
int64_t code_sum(struct size_codes *codes, int64_t a, int64_t b);

/* a / b rounded up, for a positive b. */
int64_t code_divided_up(struct size_codes *codes, int64_t a, int64_t b);
