/* Bounds a search by its work, not by a clock, so that every host gives up on the same calls. */
#pragma once

#include "core/base/scope.h"

#include <stdint.h>

/* A unit is a few nanoseconds of work, or a few bytes of memory. */
enum { SEARCH_BUDGET = 8000000 };

struct budget {
    struct scope *scope;
    int64_t left;
};

static inline _Noreturn void budget_exceeded(struct budget *budget)
{
    scope_fail(budget->scope, ERROR_LIMIT,
               "choosing placements is over the search budget: too many mesh dimensions, "
               "strided shards or tensors");
}

static inline void budget_spend(struct budget *budget, int64_t units)
{
    budget->left -= units;
    if (budget->left < 0)
        budget_exceeded(budget);
}
