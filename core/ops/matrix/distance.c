/* Distances between all pairs of rows. */
#include "core/ops/matrix/batches.h"
#include "core/ops/pointwise/pointwise.h"

struct point_sets {
    struct matrices x1, x2;
    struct ints batch;
};

static struct point_sets point_args(struct rule *r, int first)
{
    const struct tensor *a = tensor_arg(r, first), *b = tensor_arg(r, first + 1);
    decline_if(r, a->ndim < 2 || b->ndim < 2 || a->size[a->ndim - 1] != b->size[b->ndim - 1],
               "x1 and x2 are not matrices with the same number of columns");
    decline_if(r, a->dtype != b->dtype || !dtype_in(a->dtype, r->row->dtypes),
               "no rule covers x1 of dtype %s with x2 of dtype %s", dtype_name(a->dtype),
               dtype_name(b->dtype));
    struct matrices x1 = matrices_arg(r, first), x2 = matrices_arg(r, first + 1);
    return (struct point_sets){x1, x2, broadcast_sizes(r, x1.batch, x2.batch)};
}

/* By batch, and by the rows of either set. `pairs` have the size of the distances, and `gradient`
 * is x1's. */
static void offer_pairs(struct rule *r, struct point_sets in, struct operands pairs,
                        const struct tensor *gradient)
{
    int rows = in.batch.count;
    for (int d = 0; d < rows + 2 && is_sharded(r); d++) {
        int candidate = OFFER(r, {gradient, d > rows ? partial(REDUCE_SUM) : split(d)});
        for (int i = 0; i < pairs.count; i++)
            place(r, candidate, pairs.at[i], split(d));
        if (d <= rows)
            place_broadcast(r, candidate, in.x1.tensor, sizes_of(pairs.at[0]), d);
        if (d < rows)
            place_broadcast(r, candidate, in.x2.tensor, sizes_of(pairs.at[0]), d);
        if (d > rows)
            place(r, candidate, in.x2.tensor, split(in.x2.batch.count));
    }
}

static void cdist(struct rule *r)
{
    enum { PRODUCT_IF_LARGE, PRODUCT, NO_PRODUCT, LARGE = 25 };
    struct point_sets in = point_args(r, 0);
    int64_t mode = int_arg(r, 3);
    require(r, number_arg(r, 2) >= 0, "p must not be negative");
    require(r, mode >= PRODUCT_IF_LARGE && mode <= NO_PRODUCT, "compute_mode must be 0, 1 or 2");

    /* Only the matrix product, which p = 2 allows, takes the half types. */
    bool is_large = in.x1.rows > LARGE || in.x2.rows > LARGE;
    bool multiplies =
        number_arg(r, 2) == 2 && (mode == PRODUCT || (mode == PRODUCT_IF_LARGE && is_large));
    require(
        r, fake_checks(r) || multiplies || has_empty_input(r) || dtype_in(in.x1.dtype, FULL_FLOATS),
        "there is no CPU kernel for x1 of dtype %s", dtype_name(in.x1.dtype));
    const struct tensor *out = row_major(r, in.batch, in.x1.rows, in.x2.rows, in.x1.dtype);
    if (dtype_in(out->dtype, FULL_FLOATS) || mode == PRODUCT || off_cpu(r))
        offer_pairs(r, in, OPERANDS(out), NULL);
}

/* Whether a backward op's argument is like the forward op's result. */
static bool is_like(const struct tensor *tensor, struct ints size, enum dtype dtype)
{
    return tensor->dtype == dtype && ints_equal(sizes_of(tensor), size);
}

static void cdist_backward(struct rule *r)
{
    struct point_sets in = point_args(r, 1);
    struct ints forward = joined_sizes(r, in.batch, INTS(in.x1.rows, in.x2.rows));
    decline_if(r,
               !is_like(tensor_arg(r, 0), forward, in.x1.dtype) ||
                   !is_like(tensor_arg(r, 4), forward, in.x1.dtype),
               "the gradient or cdist does not fit x1 and x2");
    if (has_empty_input(r))
        output_scratch(r, scratch_like(r, in.x1.tensor, in.x1.dtype));
    else
        offer_pairs(r, in, OPERANDS(tensor_arg(r, 0), tensor_arg(r, 4)),
                    row_major(r, in.batch, in.x1.rows, in.x1.columns, in.x1.dtype));
}

static void euclidean_distance(struct rule *r)
{
    struct point_sets in = point_args(r, 0);
    decline_if(r, !ints_equal(in.x1.batch, in.x2.batch), "no rule covers broadcast batches");
    offer_pairs(r, in, OPERANDS(row_major(r, in.batch, in.x1.rows, in.x2.rows, in.x1.dtype)), NULL);
    r->sharding.is_approximate = true;
}

/* Returns the number of pairs of rows. */
static int64_t check_rows(struct rule *r, const struct tensor *points)
{
    require(r, is_contiguous(points), "self must be contiguous");
    decline_if(r, points->ndim != 2, "self is not a matrix");
    int64_t pairs = checked_mul(r, points->size[0], points->size[0] - 1) / 2;
    decline_if(r, !pairs && !dtype_in(points->dtype, r->row->dtypes),
               "no rule covers one row of dtype %s", dtype_name(points->dtype));
    require_kernel_unless_empty(r, points->dtype);
    return pairs;
}

static void pdist(struct rule *r)
{
    const struct tensor *points = tensor_arg(r, 0);
    output(r, INTS(check_rows(r, points)), points->dtype);
}

static void pdist_backward(struct rule *r)
{
    const struct tensor *points = tensor_arg(r, 1), *distances = tensor_arg(r, 3);
    int64_t pairs = check_rows(r, points);
    require(r, is_contiguous(distances), "pdist must be contiguous");
    decline_if(r,
               !is_like(tensor_arg(r, 0), INTS(pairs), points->dtype) ||
                   !is_like(distances, INTS(pairs), points->dtype),
               "the gradient or pdist does not fit self");
    output(r, sizes_of(points), points->dtype);
}

static const struct op_row rows[] = {
    {"_cdist_forward", cdist, SHARDS | OUT, FLOATS},
    {"_cdist_backward", cdist_backward, SHARDS | OUT, FULL_FLOATS},
    {"_euclidean_dist", euclidean_distance, SHARDS | DECOMPOSED | OUT, FLOATS},
    {"_pdist_forward", pdist, OUT, FULL_FLOATS},
    {"_pdist_backward", pdist_backward, OUT, FULL_FLOATS},
};

FAMILY(distance, rows);
