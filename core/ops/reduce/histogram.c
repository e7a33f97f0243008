/* Histograms. Without a range they take it from the values, which are taken to be finite. Mirrors
 * histc_single_dim_strategy. */
#include "core/ops/reduce/reduction.h"

#include <math.h>

static void check_range(struct rule *r, const struct value *low, const struct value *high)
{
    decline_if(r, low->kind == VALUE_COMPLEX || high->kind == VALUE_COMPLEX, "a bound is complex");
    double from = number_of(low), to = number_of(high);
    decline_if(r, !isfinite(from) || !isfinite(to), "a bound is not finite");
    require(r, from <= to, "the range's minimum, %g, is above its maximum, %g", from, to);
}

static void check_bins(struct rule *r, int64_t bins)
{
    require(r, bins > 0, "bins must be positive, but is %" PRId64, bins);
}

static void histc(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    decline_overlapping_targets(r);
    check_bins(r, int_arg(r, 1));
    check_range(r, arg(r, 2), arg(r, 3));
    if (r->device.type == DEVICE_CPU)
        require_kernel_for(r, self, self->dtype);
    const struct tensor *out = output(r, INTS(int_arg(r, 1)), self->dtype);

    /* Ranks agree on the bins only if the caller gives the range. */
    for (int d = 0; d < self->ndim && r->call->given == 4; d++)
        untrue_if(r, OFFER(r, {out, partial(REDUCE_SUM)}, {self, split(d)}),
                  number_arg(r, 2) == number_arg(r, 3),
                  "without a range, each rank would take one from its own values");
}

/* What the ops with a weight share; they have kernels for the CPU only. */
static const struct tensor *weighted_input(struct rule *r, int coordinates)
{
    const struct tensor *self = tensor_arg(r, 0), *weight = named_arg(r, "weight")->tensor;
    decline_if(r, fake_checks(r), "FakeTensor cannot run this op");
    decline_if(r, !dtype_in(self->dtype, FULL_FLOATS), "self is not float32 or float64");
    struct ints points = {self->ndim - (coordinates > 0), self->size};
    decline_if(r, weight && (weight->dtype != self->dtype || !ints_equal(sizes_of(weight), points)),
               "weight does not match self");

    const struct value *range = named_arg(r, "range");
    if (range->kind == VALUE_LIST) {
        int count = 2 * (coordinates ? coordinates : 1);
        require(r, range->list.count == count, "range must have %d elements", count);
        for (int i = 0; i < count; i += 2)
            check_range(r, &range->list.at[i], &range->list.at[i + 1]);
    }
    return self;
}

static int64_t bins_between(struct rule *r, const struct tensor *self, const struct tensor *edges)
{
    require(r, edges->ndim == 1 && edges->size[0] > 1, "%s must be a vector of at least 2 edges",
            name_of(r, edges));
    require(r, edges->dtype == self->dtype, "%s is %s, but self is %s", name_of(r, edges),
            dtype_name(edges->dtype), dtype_name(self->dtype));
    return edges->size[0] - 1;
}

static void histogram(struct rule *r)
{
    const struct tensor *self = weighted_input(r, 0), *edges = optional_tensor_arg(r, 1);
    int64_t bins = edges ? bins_between(r, self, edges) : int_arg(r, 1);
    check_bins(r, bins);
    output(r, INTS(bins), self->dtype);
    output(r, INTS(checked_add(r, bins, 1)), self->dtype);
}

/* The number of bins along each coordinate of the points in self's last dimension. */
static struct shape bins_by_coordinate(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    bool counted = arg(r, 1)->kind == VALUE_INTS;
    int count = counted ? ints_arg(r, 1).count : list_arg(r, 1).count;
    decline_if(r, self->ndim < 2 || count == 0, "self or bins has too few dimensions");
    weighted_input(r, count);
    require(r, self->size[self->ndim - 1] == count,
            "bins must have an element for each of the last dimension of self");

    struct shape bins = {0};
    for (int i = 0; i < count; i++) {
        shape_add(r, &bins,
                  counted ? ints_arg(r, 1).at[i]
                          : bins_between(r, self, list_arg(r, 1).at[i].tensor));
        decline_if(r, bins.size[i] < 1, "bins must be positive");
    }
    return bins;
}

static void histogramdd(struct rule *r)
{
    struct shape bins = bins_by_coordinate(r);
    output(r, shape_sizes(&bins), tensor_arg(r, 0)->dtype);
}

static void histogramdd_edges(struct rule *r)
{
    struct shape bins = bins_by_coordinate(r);
    for (int i = 0; i < bins.ndim; i++)
        output(r, INTS(checked_add(r, bins.size[i], 1)), tensor_arg(r, 0)->dtype);
}

static const struct op_row rows[] = {
    {"histc", histc, SHARDS | OUT, FLOATS},
    {"histogram.bin_ct", histogram, .flags = 0},
    {"histogram.bins_tensor", histogram, .flags = 0},
    {"_histogramdd_from_bin_cts", histogramdd, .flags = 0},
    {"_histogramdd_from_bin_tensors", histogramdd, .flags = 0},
    {"_histogramdd_bin_edges", histogramdd_edges, .flags = 0},
};

FAMILY(histogram, rows);
