/* Checks that the matrix families share. */
#pragma once

#include "core/rule/targets.h"

/* The dtypes that BLAS and LAPACK have. */
#define LAPACK_DTYPES (FULL_FLOATS | COMPLEXES)

bool has_empty_input(const struct rule *r);

/* require_kernel(), for kernels that may return early, unchecked, when there is nothing to do. */
void require_kernel_unless_empty(struct rule *r, enum dtype dtype);

/* The dtype of two operands, which must be the same and have a kernel. */
enum dtype operand_dtype(struct rule *r, const struct tensor *a, const struct tensor *b);

/* Declines an alpha or beta that a kernel may fail to convert to the dtype. */
void admit_coefficients(struct rule *r, enum dtype dtype);

enum direction { INNERMOST_FIRST = 1, OUTERMOST_FIRST = -1 };

/* A stable sort. */
void sort_dims_by_stride(int *dims, int count, const int64_t *stride, enum direction direction);

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}
