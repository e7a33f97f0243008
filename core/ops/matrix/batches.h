/* Batches of matrices, as linear algebra takes and returns them. */
#pragma once

#include "core/ops/matrix/matrix_checks.h"

struct matrices {
    const struct tensor *tensor;
    struct ints batch;
    int64_t rows, columns;
    int64_t diagonal; /* the lesser of the two */
    enum dtype dtype;
};

/* These refuse an argument that is no batch of matrices, or whose dtype has no kernel. */
struct matrices matrices_arg(struct rule *r, int position);
struct matrices squares_arg(struct rule *r, int position);

/* Whether the tensor has one vector of this length for each matrix. */
bool is_vectors_of(const struct tensor *tensor, struct ints batch, int64_t length);

/* Outputs */

struct tensor *row_major(struct rule *r, struct ints batch, int64_t rows, int64_t columns,
                         enum dtype dtype);
struct tensor *column_major(struct rule *r, struct ints batch, int64_t rows, int64_t columns,
                            enum dtype dtype);
struct tensor *vectors(struct rule *r, struct ints batch, int64_t length, enum dtype dtype);

/* A column-major copy, for LAPACK to work on. */
struct tensor *working_copy(struct rule *r, struct matrices a);

/* LAPACK's pivots and error codes for a factorization. */
void output_pivots(struct rule *r, struct matrices a);
void output_info(struct rule *r, struct matrices a);

/* The empty tensor that stands for a result which was not asked for. */
void output_unwanted(struct rule *r, enum dtype dtype);

/* Ends a rule: offers to split every tensor along each dimension of this batch, and declines the
 * out= arguments whose fate is not certain. */
void finish_batched(struct rule *r, struct ints batch);

/* For an op with no meta kernel: FakeTensor runs the real one, and only the CPU's is known. */
void decline_without_cpu(struct rule *r);
