/* What the matrix products share, whatever their dtypes. */
#pragma once

#include "core/meta/ops/matrix/operands.h"

/* A row's kind: the dimensions that its operands have besides the contracted one, and quirks. */
enum product_kind {
    ROWS = 1 << 0,
    COLUMNS = 1 << 1,
    MATRICES = ROWS | COLUMNS,
    BATCH = 1 << 2,
    SUMS_BATCH = 1 << 3,
    CONJUGATES = 1 << 4, /* its first operand */
};

/* Checks the sizes of a @ b + addend, and makes the result. The addend may be NULL. */
struct tensor *product(struct rule *r, const struct tensor *a, const struct tensor *b,
                       const struct tensor *addend, enum dtype dtype);
