/* Linear systems: A X = B, or X A = B where an op is told that A is not on the left. */
#include "core/ops/layout/views.h"
#include "core/ops/matrix/batches.h"

/* Checks the sizes, and returns those of the solutions. */
static struct matrices solutions(struct rule *r, struct matrices a, struct matrices b, bool left)
{
    require(r, a.rows == (left ? b.rows : b.columns),
            "%s has size %s, which does not fit %s of size %s", name_of(r, b.tensor),
            ints_text(r, sizes_of(b.tensor)), name_of(r, a.tensor),
            ints_text(r, sizes_of(a.tensor)));
    operand_dtype(r, a.tensor, b.tensor);
    b.batch = broadcast_sizes(r, a.batch, b.batch);
    return b;
}

/* A system on the right is solved as its conjugate transpose, and the result is a view of that. */
static struct tensor *output_sided(struct rule *r, struct matrices x, bool left)
{
    if (left)
        return working_copy(r, x);
    decline_if(r, is_complex(x.dtype) && target_of(r, 0), "out would become a conjugate view");
    struct tensor *out = row_major(r, x.batch, x.rows, x.columns, x.dtype);
    out->is_conj = is_complex(x.dtype) && numel(out);
    return out;
}

static const char BROADCAST_BATCH[] = "the batches broadcast, so their shards would not line up";

/* DTensor splits the first `count` dimensions of every tensor alike. */
static void finish_systems(struct rule *r, int count, struct matrices a, struct matrices b)
{
    for (int d = 0; d < count; d++)
        untrue_if(r, offer_for_all(r, split(d)),
                  a.batch.count != b.batch.count || a.batch.at[d] != b.batch.at[d],
                  BROADCAST_BATCH);
    finish_batched(r, NO_INTS);
}

/* The solution is linear in B. */
static void offer_linear(struct rule *r, struct matrices b, enum reduce reduce)
{
    OFFER(r, {r->outputs[0], partial(reduce)}, {b.tensor, partial(reduce)});
}

static void require_pivots(struct rule *r, struct matrices a, const struct tensor *pivots)
{
    require(r, is_vectors_of(pivots, a.batch, a.rows),
            "pivots has size %s, which does not fit %s of size %s", ints_text(r, sizes_of(pivots)),
            name_of(r, a.tensor), ints_text(r, sizes_of(a.tensor)));
}

static void lu_solve(struct rule *r)
{
    struct matrices a = squares_arg(r, 0), b = matrices_arg(r, 2);
    const struct tensor *pivots = tensor_arg(r, 1);
    require(r, pivots->dtype == DTYPE_INT32, "pivots must be int32, but is %s",
            dtype_name(pivots->dtype));
    require_pivots(r, a, pivots);
    output_sided(r, solutions(r, a, b, bool_arg(r, 3)), bool_arg(r, 3));
    finish_systems(r, a.batch.count, a, b);
    offer_linear(r, b, REDUCE_SUM);
}

static void ldl_solve(struct rule *r)
{
    struct matrices a = squares_arg(r, 0), b = matrices_arg(r, 2);
    const struct tensor *pivots = tensor_arg(r, 1);
    require(r, is_integer(pivots->dtype), "pivots must hold integers, but is %s",
            dtype_name(pivots->dtype));
    require_pivots(r, a, pivots);
    working_copy(r, solutions(r, a, b, true));
    finish_systems(r, a.batch.count, a, b);
    offer_linear(r, b, REDUCE_SUM);
}

static void cholesky_solve(struct rule *r)
{
    struct matrices b = matrices_arg(r, 0), a = squares_arg(r, 1);
    working_copy(r, solutions(r, a, b, true));
    finish_systems(r, b.batch.count, a, b);
    offer_linear(r, b, REDUCE_SUM);
}

/* The older op, which also returns A broadcast. */
static void triangular_solve(struct rule *r)
{
    struct matrices b = matrices_arg(r, 0), a = squares_arg(r, 1);
    struct matrices x = solutions(r, a, b, true);
    working_copy(r, x);
    column_major(r, x.batch, a.rows, a.columns, a.dtype);
    finish_systems(r, b.batch.count, a, b);
}

static void solve_triangular(struct rule *r)
{
    decline_if(r, tensor_arg(r, 0)->dtype != tensor_arg(r, 1)->dtype, "self and B differ in dtype");
    struct matrices a = squares_arg(r, 0), b = matrices_arg(r, 1);
    struct matrices x = solutions(r, a, b, bool_arg(r, 3));

    /* BLAS can conjugate A only while transposing it, so then it solves the transposed system. */
    const struct tensor *flipped = transposed(r, a.tensor, a.batch.count, a.batch.count + 1);
    bool transposes = a.tensor->is_conj && is_contiguous(flipped) &&
                      checked_product(r, a.batch) == checked_product(r, x.batch);

    const struct tensor *out =
        (transposes ? row_major : column_major)(r, x.batch, x.rows, x.columns, x.dtype);
    finish_systems(r, a.batch.count, a, b);
    offer_linear(r, b, REDUCE_SUM);
    offer_linear(r, b, REDUCE_AVG);
    for (int d = 0, own = a.batch.count - b.batch.count; d < b.batch.count; d++, own++)
        untrue_if(r, OFFER(r, {out, split(d)}, {b.tensor, split(d)}),
                  a.batch.count > b.batch.count || (own >= 0 && a.batch.at[own] != 1),
                  BROADCAST_BATCH);
}

/* B is taken for vectors where it can be. They are then matrices of one column. */
static bool holds_vectors(struct matrices a, const struct tensor *b)
{
    return b->ndim == 1 || is_vectors_of(b, a.batch, a.rows);
}

static struct matrices right_hand_sides(struct rule *r, struct matrices a)
{
    const struct tensor *b = tensor_arg(r, 1);
    if (!holds_vectors(a, b))
        return matrices_arg(r, 1);
    int last = b->ndim - 1;
    return (struct matrices){b, {last, b->size}, b->size[last], .columns = 1, .dtype = b->dtype};
}

static void solve(struct rule *r)
{
    struct matrices a = squares_arg(r, 0), b = right_hand_sides(r, a);
    bool left = bool_arg(r, 2);
    struct matrices x = solutions(r, a, b, left);
    if (holds_vectors(a, b.tensor)) {
        require(r, left, "B cannot be a vector unless left is true");
        set_column_major(vectors(r, x.batch, x.rows, x.dtype));
    } else {
        layout_varies_if(r, output_sided(r, x, left)->is_conj);
    }
    working_copy(r, a);
    output_pivots(r, a);
    output_info(r, a);
    if (fake_checks(r))
        decline_unlike_targets(r);
    finish_systems(r, a.batch.count, a, b);
    offer_linear(r, b, REDUCE_SUM);
}

enum driver { GELS, GELSY, GELSD, GELSS, DRIVER_COUNT };

static enum driver least_squares_driver(struct rule *r)
{
    static const char *const names[DRIVER_COUNT] = {"gels", "gelsy", "gelsd", "gelss"};
    int driver = has_arg(r, 3) ? text_find(text_arg(r, 3), names, DRIVER_COUNT) : GELSY;
    decline_if(r, driver < 0, "no rule covers this driver");
    return (enum driver)driver;
}

/* LAPACK writes X over a copy of B that has room for both, and the result is a view of that. */
static void output_fitted(struct rule *r, struct matrices a, struct matrices x)
{
    int64_t room = a.rows > a.columns ? a.rows : a.columns;
    struct tensor *out = holds_vectors(a, x.tensor)
                             ? vectors(r, x.batch, room, x.dtype)
                             : column_major(r, x.batch, room, x.columns, x.dtype);
    out->size[x.batch.count] = a.columns;
}

static void least_squares(struct rule *r)
{
    decline_without_cpu(r);
    decline_if(r, has_empty_input(r), "no rule covers an empty input");
    struct matrices a = matrices_arg(r, 0), b = right_hand_sides(r, a);
    decline_if(r, a.batch.count != b.batch.count, "self and b have batches of different ranks");
    struct matrices x = solutions(r, a, b, true);
    enum driver driver = least_squares_driver(r);
    bool uses_svd = driver == GELSD || driver == GELSS, is_tall = a.rows > a.columns;
    decline_if(r, uses_svd && is_tall, "whether there are residuals depends on the rank of self");

    enum dtype real = real_dtype(a.dtype);
    output_fitted(r, a, x);
    if (driver == GELS && is_tall)
        vectors(r, x.batch, x.columns, real);
    else
        output_unwanted(r, real);
    output(r, driver == GELS ? INTS(0) : a.batch, DTYPE_INT64);
    vectors(r, uses_svd ? a.batch : NO_INTS, uses_svd ? a.diagonal : 0, real);
}

/* Raises if a factorization reported an error, which only values can tell. */
static void check_errors(struct rule *r)
{
    const struct tensor *info = tensor_arg(r, 0);
    decline_if(r, info->dtype != DTYPE_INT32 || !is_contiguous(info),
               "info is not a contiguous int32 tensor");
    offer_splits(r, all_dims(info->ndim > 2 ? info->ndim - 2 : 0));
}

static const struct op_row rows[] = {
    {"_linalg_solve_ex", solve, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_lu_solve", lu_solve, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_ldl_solve", ldl_solve, SHARDS | OUT, LAPACK_DTYPES},
    {"cholesky_solve", cholesky_solve, SHARDS | OUT | OUT_CONTIGUOUS, LAPACK_DTYPES},
    {"triangular_solve", triangular_solve, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_solve_triangular", solve_triangular, SHARDS | OUT, LAPACK_DTYPES},
    {"linalg_lstsq", least_squares, .dtypes = LAPACK_DTYPES},
    {"_linalg_check_errors", check_errors, .flags = SHARDS},
};

FAMILY(solve, rows);
