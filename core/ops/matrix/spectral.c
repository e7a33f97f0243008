/* Eigenvalues, singular values, and the matrix functions that are defined by them. */
#include "core/ops/matrix/batches.h"
#include "core/ops/pointwise/elementwise.h"
#include "core/rule/steps.h"

static void hermitian_eigen(struct rule *r)
{
    static const char *const triangles[] = {"L", "U", "l", "u"};
    struct matrices a = squares_arg(r, 0);
    require(r, text_find(text_arg(r, 1), triangles, 4) >= 0, "UPLO must be 'L' or 'U'");
    vectors(r, a.batch, a.rows, real_dtype(a.dtype));
    if (bool_arg(r, 2))
        working_copy(r, a);
    else
        output_unwanted(r, a.dtype);
    finish_batched(r, NO_INTS);
}

/* LAPACK returns these column-major, and cuSOLVER row-major. */
static void output_right_vectors(struct rule *r, struct matrices a, int64_t count, enum dtype dtype)
{
    (r->device.type == DEVICE_CUDA ? row_major : column_major)(r, a.batch, count, a.columns, dtype);
}

static void eigen(struct rule *r)
{
    struct matrices a = squares_arg(r, 0);
    vectors(r, a.batch, a.rows, complex_dtype(a.dtype));
    if (return_count(r) == 2)
        output_right_vectors(r, a, a.rows, complex_dtype(a.dtype));
    finish_batched(r, a.batch);
}

static void singular_values(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    bool is_full = bool_arg(r, 1), wants_vectors = bool_arg(r, 2);
    if (has_arg(r, 3) && !fake_checks(r)) {
        decline_if(r, has_empty_input(r), "no rule covers a driver for an empty input");
        refuse(r, "driver is only for CUDA tensors");
    }
    decline_if(r, r->device.type != DEVICE_CPU && target_of(r, 0),
               "the out= form's layout depends on the solver");

    if (wants_vectors)
        column_major(r, a.batch, a.rows, is_full ? a.rows : a.diagonal, a.dtype);
    else
        output_unwanted(r, a.dtype);
    vectors(r, a.batch, a.diagonal, real_dtype(a.dtype));
    if (wants_vectors)
        output_right_vectors(r, a, is_full ? a.columns : a.diagonal, a.dtype);
    else
        output_unwanted(r, a.dtype);
    finish_batched(r, NO_INTS);
}

static void polar_decomposition(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    require(r, a.rows >= a.columns, "A must not have more columns than rows");
    row_major(r, a.batch, a.rows, a.columns, a.dtype);
    row_major(r, a.batch, a.columns, a.columns, a.dtype);
    finish_batched(r, NO_INTS);
}

static void admit_tolerance(struct rule *r, struct matrices a, const struct tensor *tolerance)
{
    decline_if(r,
               tolerance && (is_complex(tolerance->dtype) || tolerance->dtype == DTYPE_BOOL ||
                             !expands_to(sizes_of(tolerance), a.batch)),
               "%s is not a real number for each matrix", name_of(r, tolerance));
}

static void pseudo_inverse(struct rule *r)
{
    struct matrices a = matrices_arg(r, 0);
    admit_tolerance(r, a, optional_tensor_arg(r, 1));
    admit_tolerance(r, a, optional_tensor_arg(r, 2));
    if (bool_arg(r, 3) && numel(a.tensor))
        squares_arg(r, 0);
    row_major(r, a.batch, a.columns, a.rows, a.dtype);
    finish_batched(r, a.batch);
    for (int i = 1; i <= 2; i++)
        untrue_if(r, 0, optional_tensor_arg(r, i) && numel(tensor_arg(r, i)) > 1,
                  "a batch of tolerances would not be sharded with its matrices");
}

static void exponential(struct rule *r)
{
    struct matrices a = squares_arg(r, 0);
    int64_t stride[3];
    struct ints flat = INTS(checked_product(r, a.batch), a.rows, a.columns);
    require(r, fake_checks(r) || a.rows == 1 || view_strides(a.tensor, flat, stride),
            "self has strides %s, with which its batch cannot be viewed as one dimension",
            ints_text(r, strides_of(a.tensor)));
    if (a.rows == 1)
        output_scratch(r, promoted(r, OPERANDS(a.tensor)));
    else
        output(r, sizes_of(a.tensor), a.dtype);
    layout_varies_if(r, a.rows == 1 && !has_plain_strides(a.tensor));
    finish_batched(r, a.batch);
}

static void square_root(struct rule *r)
{
    struct matrices a = squares_arg(r, 0);
    output(r, sizes_of(a.tensor), a.dtype);
    finish_batched(r, NO_INTS);
}

static const struct op_row rows[] = {
    {"_linalg_eigh", hermitian_eigen, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_eig", eigen, SHARDS | OUT, LAPACK_DTYPES},
    {"_linalg_eigvals", eigen, 0, LAPACK_DTYPES},
    {"linalg_eigvals", eigen, OUT, LAPACK_DTYPES},
    {"_linalg_svd", singular_values, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_polar", polar_decomposition, OUT, LAPACK_DTYPES},
    {"linalg_pinv.atol_rtol_tensor", pseudo_inverse, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_matrix_exp", exponential, SHARDS | OUT, FLOATS | COMPLEXES},
    {"linalg_matrix_sqrth", square_root, OUT, LAPACK_DTYPES},
};

FAMILY(spectral, rows);
