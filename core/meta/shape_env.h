/* The variables of symbolic sizes, and the guards that an answer has come to rely on. As in
 * PyTorch's ShapeEnv, a question that the ranges do not settle is answered for the hints, and the
 * answer becomes a guard. Whatever cannot be guarded fails with ERROR_UNSUPPORTED. */
#pragma once

#include "core/meta/polynomial.h"

struct interval {
    long double least, most;
};

/* A symbol or a quotient, divided by `multiple`. It is at least 1. */
struct variable {
    const char *text;
    int64_t multiple, hint;
    struct interval given, guarded;
    bool is_unbacked; /* its hint is made up, so it cannot be guarded */
};

/* Start from {scope}. */
struct shape_env {
    struct scope *scope;
    int variable_count;
    struct variable variables[MAX_VARIABLES];
    int guard_count;
    const char **guards;
};

/* Returns the symbol as a polynomial. A multiple over 1 is a guard. */
struct polynomial add_symbol(struct shape_env *env, const char *name, int64_t hint,
                             struct interval range, int64_t multiple, bool is_unbacked);

int64_t hint_of(const struct shape_env *env, const struct polynomial *p);
struct interval range_of(const struct shape_env *env, const struct polynomial *p);
bool is_unbacked(const struct shape_env *env, const struct polynomial *p);

/* In Python's syntax, over the symbols' names. */
const char *polynomial_text(const struct shape_env *env, const struct polynomial *p);

void add_guard(struct shape_env *env, const char *guard);

/* Fails if it is false at the hints. */
void guard_at_least(struct shape_env *env, struct polynomial p, int64_t least);

bool guarded_less(struct shape_env *env, struct polynomial a, struct polynomial b);

/* a // b, for a positive b. */
struct polynomial floor_quotient(struct shape_env *env, struct polynomial a, struct polynomial b);

/* Adds the guards on single variables, which have been kept as their ranges. */
void finish_guards(struct shape_env *env);
