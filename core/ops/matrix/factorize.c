/* Cholesky, LU, LDL and QR factorizations, and what is computed straight from them. */
#include "core/ops/matrix/batches.h"

static void cholesky_or_inverse(struct rule *r)
{
    struct matrices a = squares_arg(r, 0);
    working_copy(r, a);
    if (return_count(r) == 2)
        output_info(r, a);
    finish_batched(r, a.batch);
}

static void pivoted_factorization(struct rule *r, struct matrices a)
{
    working_copy(r, a);
    output_pivots(r, a);
    output_info(r, a);
    finish_batched(r, a.batch);
}

static void ldl_factor(struct rule *r)
{
    pivoted_factorization(r, squares_arg(r, 0));
}

static void require_pivoting(struct rule *r)
{
    if (bool_arg(r, 1) || off_cpu(r))
        return;
    decline_if(r, has_empty_input(r), "no rule covers an empty input without pivoting");
    kernel_require(r, false, "pivot must be true on the CPU");
}

static void lu_factor(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    require_pivoting(r);
    pivoted_factorization(r, a);
}

static void output_plu(struct rule *r, struct matrices a, bool wants_p, bool wants_lu)
{
    if (wants_p)
        row_major(r, a.batch, a.rows, a.rows, a.dtype);
    else
        output_unwanted(r, a.dtype);
    if (wants_lu) {
        row_major(r, a.batch, a.rows, a.diagonal, a.dtype);
        row_major(r, a.batch, a.diagonal, a.columns, a.dtype);
    } else {
        output_unwanted(r, a.dtype);
        output_unwanted(r, a.dtype);
    }
    finish_batched(r, a.batch);
}

static void lu(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    require_pivoting(r);
    output_plu(r, a, bool_arg(r, 1), true);
}

static void lu_unpack(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    const struct tensor *pivots = tensor_arg(r, 1);
    bool wants_p = bool_arg(r, 3);
    require(r, !wants_p || pivots->dtype == DTYPE_INT32, "LU_pivots must be int32, but is %s",
            dtype_name(pivots->dtype));
    decline_if(r, wants_p && !fake_checks(r) && !is_vectors_of(pivots, a.batch, a.diagonal),
               "the size of LU_pivots does not fit LU_data");
    output_plu(r, a, wants_p, bool_arg(r, 2));
}

static void determinant(struct rule *r)
{
    struct matrices a = squares_arg(r, 0);
    output(r, a.batch, a.dtype);
    if (return_count(r) == 4) /* the sign, then the logarithm */
        output(r, a.batch, real_dtype(a.dtype));
    working_copy(r, a);
    output_pivots(r, a);
    finish_batched(r, a.batch);
}

static void qr(struct rule *r)
{
    enum { REDUCED, COMPLETE, ONLY_R, MODE_COUNT };
    static const char *const modes[MODE_COUNT] = {"reduced", "complete", "r"};
    struct matrices a = matrices_arg(r, 0);
    int mode = text_find(text_arg(r, 1), modes, MODE_COUNT);
    require(r, mode >= 0, "mode must be 'reduced', 'complete' or 'r'");

    int64_t inner = mode == COMPLETE ? a.rows : a.diagonal;
    if (mode == ONLY_R)
        output_unwanted(r, a.dtype);
    else
        column_major(r, a.batch, a.rows, inner, a.dtype);
    column_major(r, a.batch, inner, a.columns, a.dtype);
    finish_batched(r, NO_INTS);
}

/* QR with Q as Householder reflectors, which the next two ops take. */
static void geqrf(struct rule *r)
{
    decline_without_cpu(r);
    struct matrices a = matrices_arg(r, 0);
    working_copy(r, a);
    vectors(r, a.batch, a.diagonal, a.dtype);
    finish_batched(r, a.batch);
}

static struct matrices reflector_args(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    const struct tensor *tau = tensor_arg(r, 1);
    int64_t count = tau->ndim ? tau->size[tau->ndim - 1] : 0;
    require(r, is_vectors_of(tau, a.batch, count) && count <= a.diagonal,
            "%s has size %s, which is not one factor for each reflector in %s", name_of(r, tau),
            ints_text(r, sizes_of(tau)), name_of(r, a.tensor));
    require_same_dtype(r, a.tensor, tau);
    return a;
}

static void householder_product(struct rule *r)
{
    struct matrices a = reflector_args(r);
    require(r, a.rows >= a.columns, "input must not have more columns than rows");
    working_copy(r, a);
    finish_batched(r, a.batch);
}

static void multiply_by_reflectors(struct rule *r)
{
    struct matrices a = reflector_args(r), other = matrices_arg(r, 2);
    require(r,
            ints_equal(a.batch, other.batch) &&
                a.rows == (bool_arg(r, 3) ? other.rows : other.columns),
            "input3 has size %s, which does not fit self of size %s",
            ints_text(r, sizes_of(other.tensor)), ints_text(r, sizes_of(a.tensor)));
    require_same_dtype(r, a.tensor, other.tensor);
    decline_if(r, !fake_checks(r) && !is_vectors_of(tensor_arg(r, 1), a.batch, a.diagonal),
               "no rule covers fewer factors than reflectors");
    const struct tensor *out = working_copy(r, other);
    finish_batched(r, a.batch);
    OFFER(r, {out, partial(REDUCE_SUM)}, {other.tensor, partial(REDUCE_SUM)});
}

static const struct op_row rows[] = {
    {"linalg_cholesky_ex", cholesky_or_inverse, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_inv_ex", cholesky_or_inverse, SHARDS | OUT, LAPACK_DTYPES},
    {"cholesky_inverse", cholesky_or_inverse, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_ldl_factor_ex", ldl_factor, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_lu_factor_ex", lu_factor, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_lu", lu, SHARDS | OUT, LAPACK_DTYPES},
    {"lu_unpack", lu_unpack, SHARDS | OUT, ORDINARY_DTYPES},
    {"_linalg_det", determinant, SHARDS | OUT, LAPACK_DTYPES},
    {"_linalg_slogdet", determinant, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_qr", qr, SHARDS | OUT, LAPACK_DTYPES},
    {"geqrf", geqrf, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_householder_product", householder_product, SHARDS | OUT, LAPACK_DTYPES},
    {"ormqr", multiply_by_reflectors, SHARDS | OUT, LAPACK_DTYPES},
};

FAMILY(factorize, rows);
