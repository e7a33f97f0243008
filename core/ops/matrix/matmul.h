/* What the matrix products share, whatever their dtypes. */
#pragma once

#include "core/ops/matrix/matrix_checks.h"

struct product_row {
    struct op_row op;
    int batch, rows, columns; /* how many such dimensions it has besides the contracted one */
    bool sums_batch;
    bool activates;
    bool conjugates; /* its first operand */
};

/* Checks the sizes of a @ b + addend, and makes the result. The addend may be NULL. */
struct tensor *product(struct rule *r, const struct tensor *a, const struct tensor *b,
                       const struct tensor *addend, enum dtype dtype);
