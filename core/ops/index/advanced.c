/* Indexing by a list of tensors: self[indices]. Mirrors index_single_dim_strategy and
 * index_put_single_dim_strategy. */
#include "core/ops/index/indexing.h"
#include "core/ops/pointwise/elementwise.h"
#include "core/rule/steps.h"

#define MASK_DTYPES (ONLY(BOOL) | ONLY(UINT8))

struct indexing_row {
    struct op_row op;
    enum { TAKE, PUT, UNSAFE } use;
};

/* The indices broadcast to one block of dimensions, which takes the place of those they index. */
struct selection {
    const struct tensor *self;
    struct values indices;
    dim_set indexed;
    struct shape block;
    int block_start; /* in the result: where the indexed ones were if adjacent, else first */
    struct shape result;
    int result_dim[MAX_DIMS];  /* for each dimension of self that is not indexed */
    int64_t most_selected;     /* the most that the masks can select; -1 if there is none */
    const struct tensor *mask; /* the last one */
    bool misreads_masks;       /* as DTensor does in a put: for positions along one dimension */
};

static void add_mask(struct rule *r, struct selection *s, const struct tensor *mask, int dim)
{
    decline_if(r, mask->ndim == 0, "no rule covers this use of the mask %s", name_of(r, mask));
    kernel_require(r,
                   dim + mask->ndim <= s->self->ndim &&
                       ints_equal(sizes_of(mask), (struct ints){mask->ndim, s->self->size + dim}),
                   "the mask %s has size %s, which does not fit self's %s at dimension %d",
                   name_of(r, mask), ints_text(r, sizes_of(mask)), ints_text(r, sizes_of(s->self)),
                   dim);
    s->indexed |= all_dims(mask->ndim) << dim;
    s->mask = mask;
    if (numel(mask) > s->most_selected)
        s->most_selected = numel(mask);
}

static bool broadcasts_with(const struct shape *shape, const struct tensor *tensor)
{
    for (int back = 1; back <= shape->ndim && back <= tensor->ndim; back++) {
        int64_t a = shape->size[shape->ndim - back], b = tensor->size[tensor->ndim - back];
        if (a != b && a != 1 && b != 1)
            return false;
    }
    return true;
}

static void read_indices(struct rule *r, struct selection *s)
{
    dtype_set masks = off_cpu(r) && !is_sharded(r) ? ONLY(BOOL) : MASK_DTYPES;
    kernel_require(r, s->indices.count <= s->self->ndim, "indices has %d entries for %d dimensions",
                   s->indices.count, s->self->ndim);
    for (int i = 0, dim = 0; i < s->indices.count; i++) {
        const struct tensor *index = s->indices.at[i].tensor;
        decline_if(r, dim >= s->self->ndim, "indices reaches past self's dimensions");
        if (!index) {
            dim++;
            continue;
        }
        if (index->device.type != DEVICE_CPU && !same_device(index->device, s->self->device)) {
            decline_if(r, s->self->device.type == DEVICE_META, "%s is on another device than self",
                       name_of(r, index));
            require_same_device(r, s->self, index);
        }
        if (!dtype_in(index->dtype, masks) || ROW(indexing_row, r)->use == UNSAFE) {
            require_dtype_in(r, index, INDEX_DTYPES);
        } else if (!s->misreads_masks) {
            add_mask(r, s, index, dim);
            dim += index->ndim;
            continue;
        }
        /* FakeTensor does not look at the indices of a put. */
        bool fits = broadcasts_with(&s->block, index);
        decline_if(r, fake_checks(r) && !fits && !s->misreads_masks,
                   "the indices do not broadcast");
        if (fits || !s->misreads_masks)
            shape_broadcast(r, &s->block, sizes_of(index));
        else
            depart(r, DTENSOR_REFUSES, "DTensor tries to broadcast a mask with the other indices");
        s->indexed |= DIM(dim++);
    }
}

/* A mask counts as a vector of as many positions as it selects. Here that is 2. */
static void size_block_for_masks(struct rule *r, struct selection *s)
{
    int64_t last = s->block.ndim ? s->block.size[s->block.ndim - 1] : 1;
    if (last == 1)
        shape_broadcast(r, &s->block, INTS(2));
    else
        s->most_selected = -1;
}

static void select_by(struct rule *r, struct values indices, bool misreads_masks,
                      struct selection *s)
{
    const struct tensor *self = tensor_arg(r, 0);
    *s = (struct selection){
        .self = self, .indices = indices, .most_selected = -1, .misreads_masks = misreads_masks};
    r->device = self->device;
    read_indices(r, s);
    decline_if(r, !s->indexed, "indices holds no tensor");
    if (s->most_selected >= 0)
        size_block_for_masks(r, s);

    int first = __builtin_ctzll(s->indexed);
    dim_set run = s->indexed >> first;
    s->block_start = (run & (run + 1)) == 0 ? first : 0;
    for (int d = 0; d < self->ndim; d++) {
        if (d == s->block_start)
            shape_add_all(r, &s->result, shape_sizes(&s->block));
        if (!has_dim(s->indexed, d)) {
            s->result_dim[d] = s->result.ndim;
            shape_add(r, &s->result, self->size[d]);
        } else if (self->size[d] == 0) {
            decline_if(r, s->most_selected >= 0, "a mask indexes an empty dimension");
            kernel_require(r, checked_product(r, shape_sizes(&s->block)) == 0,
                           "self's dimension %d is empty, so no index fits it", d);
        }
    }
}

/* Self as the kernel walks it: in the result's shape, standing still along the block. */
static const struct tensor *walked_source(struct rule *r, const struct selection *s)
{
    int64_t stride[MAX_DIMS] = {0};
    for (int d = 0; d < s->self->ndim; d++)
        if (!has_dim(s->indexed, d))
            stride[s->result_dim[d]] = s->self->stride[d];
    return scratch_view(r, s->self, shape_sizes(&s->result), (struct ints){s->result.ndim, stride});
}

/* An index as the kernel walks it: expanded to the block, made int64, and viewed with ones around.
 */
static const struct tensor *walked_index(struct rule *r, const struct selection *s,
                                         const struct tensor *index)
{
    if (!dtype_in(index->dtype, INDEX_DTYPES))
        index = scratch(r, INTS(s->block.size[s->block.ndim - 1]), DTYPE_INT64);
    struct ints block = shape_sizes(&s->block);
    index = converted(r, expanded(r, index, block), DTYPE_INT64);
    struct shape padded = {0};
    for (int d = 0; d < s->result.ndim; d++) {
        int in_block = d - s->block_start;
        shape_add(r, &padded, in_block >= 0 && in_block < block.count ? block.at[in_block] : 1);
    }
    return reshaped(r, index, shape_sizes(&padded));
}

static struct tensor *selected(struct rule *r, const struct selection *s)
{
    struct tensor *out = scratch(r, shape_sizes(&s->result), s->self->dtype);
    const struct tensor *operands[MAX_DIMS + 1] = {walked_source(r, s)};
    int count = 1;
    for (int i = 0; i < s->indices.count; i++)
        if (s->indices.at[i].tensor)
            operands[count++] = walked_index(r, s, s->indices.at[i].tensor);
    set_iterated(out, operands, count);
    return out;
}

/* The kernel orders dimensions by strides, on which one of size 1 has no bearing. */
static void decline_if_one_reorders(struct rule *r, struct selection s, const struct tensor *out)
{
    int masked = s.block_start + s.block.ndim - 1;
    s.block.size[s.block.ndim - 1] = s.result.size[masked] = 1;
    const struct tensor *one = selected(r, &s);
    bool marks = marks_channels_last(one) || marks_channels_last(out);
    for (int d = 0; d < out->ndim && numel(one); d++) {
        int64_t promised = out->stride[d] / (out->stride[d] > out->stride[masked] ? 2 : 1);
        decline_if(r, one->stride[d] != promised && (marks || one->size[d] > 1),
                   "the strides depend on whether the mask selects one element");
    }
}

static void offer_block_split(struct rule *r, const struct selection *s, const struct tensor *out,
                              int block_dim)
{
    int candidate = OFFER(r, {out, split(s->block_start + block_dim)});
    for (int i = 0; i < s->indices.count; i++) {
        const struct tensor *index = s->indices.at[i].tensor;
        int own = index ? block_dim - (s->block.ndim - index->ndim) : -1;
        if (own >= 0 && index->size[own] > 1)
            place(r, candidate, index, split(own));
    }
}

static void offer_taken(struct rule *r, const struct selection *s, const struct tensor *out)
{
    for (int d = 0; d < s->self->ndim; d++)
        if (!has_dim(s->indexed, d))
            OFFER(r, {out, split(s->result_dim[d])}, {s->self, split(d)});
    for (int d = 0; d < s->block.ndim; d++)
        if (s->block.size[d] != 1)
            offer_block_split(r, s, out, d);
    OFFER_PARTIALS(r, SUM_AVG, out, s->self);
}

static void take_indexed(struct rule *r)
{
    struct selection s;
    select_by(r, list_arg(r, 1), false, &s);
    fake_may_differ_if(r, !has_plain_strides(s.self) || !s.block.ndim);
    struct tensor *out = output_scratch(r, selected(r, &s));
    fake_may_differ_if(r, !is_contiguous(out));
    if (s.most_selected > 0 && !is_sharded(r))
        decline_if_one_reorders(r, s, out);
    if (s.most_selected >= 0)
        make_unknown(r, out, s.block_start + s.block.ndim - 1, unknown_size(r, 0, s.most_selected));
    /* FakeTensor takes the result's size from the last index, and does not broadcast a 0-d CPU one.
     */
    const struct tensor *last = r->call->tensors[r->call->positional_tensor_count - 1];
    if (!last->ndim && s.block.ndim && last->device.type == DEVICE_CPU) {
        layout_varies_if(r, true);
        depart(r, DTENSOR_ERRS, "the result would take its size from the last index alone");
    }
    r->sharding.is_approximate = true;
    if (s.mask)
        depart(r, DTENSOR_REFUSES, "DTensor cannot tell how many elements a mask selects");
    else if (is_sharded(r))
        offer_taken(r, &s, out);
}

static void check_values(struct rule *r, const struct selection *s, const struct tensor *values)
{
    if (values->ndim || values->device.type != DEVICE_CPU) {
        decline_if(r, !values->ndim && !same_device(values->device, r->device),
                   "values is on another device than self");
        require_same_device(r, s->self, values);
    }
    if (s->most_selected >= 0 && numel(values) == 1) {
        /* With a single mask this is masked_fill_, which converts the value and checks overlap. */
        decline_if(r,
                   values->dtype != s->self->dtype || values->ndim > s->result.ndim ||
                       (target_of(r, 0) && overlaps_itself(s->self)),
                   "no rule covers filling through a mask in this way");
    }
    require_same_dtype(r, values, s->self);

    /* Along the masks, any size may be the number that they select. */
    struct shape result = s->result;
    int masked = s->block_start + s->block.ndim - 1, own = masked - (result.ndim - values->ndim);
    if (s->most_selected >= 0 && own >= 0 && own < values->ndim) {
        decline_if(r, values->size[own] > s->most_selected, "values is longer than the masks");
        result.size[masked] = values->size[own];
    }
    kernel_require(r, expands_to(sizes_of(values), shape_sizes(&result)),
                   "values has size %s, which does not broadcast to the indexed %s",
                   ints_text(r, sizes_of(values)), ints_text(r, shape_sizes(&result)));
}

/* The dimension of the values that runs along one of self that is not indexed, or -1. */
static int values_dim(const struct selection *s, const struct tensor *values, int dim)
{
    int own = s->result_dim[dim] - (s->result.ndim - values->ndim);
    return own >= 0 && values->size[own] != 1 ? own : -1;
}

static int offer_unindexed(struct rule *r, const struct selection *s, int dim)
{
    const struct tensor *values = tensor_arg(r, 2);
    int own = values_dim(s, values, dim);
    return OFFER(r, {r->outputs[0], split(dim)}, {s->self, split(dim)},
                 {own >= 0 ? values : NULL, split(own)});
}

/* One value through one mask is elementwise. */
static void offer_masked_fill(struct rule *r, const struct selection *s)
{
    int first = __builtin_ctzll(s->indexed);
    for (int d = 0;
         d < s->mask->ndim && r->call->positional_tensor_count == 3 && numel(tensor_arg(r, 2)) == 1;
         d++)
        mark_added(r, OFFER(r, {r->outputs[0], split(first + d)}, {s->self, split(first + d)},
                            {s->mask, split(d)}));
}

static void offer_put(struct rule *r, const struct selection *s, const struct tensor *out)
{
    const struct tensor *self = s->self, *values = tensor_arg(r, 2);
    struct selection misread = *s;
    if (s->mask)
        select_by(r, s->indices, true, &misread);
    for (int d = 0; d < self->ndim; d++) {
        bool is_free = !has_dim(s->indexed, d), seems_free = !has_dim(misread.indexed, d);
        bool agree =
            is_free && seems_free && values_dim(s, values, d) == values_dim(&misread, values, d);
        if (seems_free)
            untrue_if(r, offer_unindexed(r, &misread, d), !agree,
                      "a mask of several dimensions would be taken to index only one");
        if (is_free && !agree)
            mark_added(r, offer_unindexed(r, s, d));
    }
    OFFER(r, {out, partial(REDUCE_SUM)}, {self, partial(REDUCE_SUM)},
          {values, partial(REDUCE_SUM)});
    if (s->mask)
        offer_masked_fill(r, s);
}

static void put_indexed(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0), *values = tensor_arg(r, 2);
    struct selection s;
    select_by(r, list_arg(r, 1), false, &s);
    check_values(r, &s, values);
    struct tensor *out = output_like(r, self, self->dtype);
    if (is_sharded(r))
        offer_put(r, &s, out);
}

/* The kernel clamps the indices first, which makes them dense. */
static void select_clamped(struct rule *r, struct selection *s)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct values indices = list_arg(r, 2);
    decline_stray_scalars(r);
    decline_if(r, numel(self) == 0 || tensor_arg(r, 1)->dtype != DTYPE_BOOL,
               "no rule covers an empty self, or a mask that is not bool");
    select_by(r, indices, false, s);
    s->indices.at = NEW(r->scope, struct value, indices.count);
    for (int i = 0; i < indices.count; i++) {
        const struct tensor *index = indices.at[i].tensor;
        if (index)
            s->indices.at[i] =
                tensor_value(elementwise(r, OPERANDS(index), DTYPE_NONE, index->dtype));
    }
}

static void take_masked(struct rule *r)
{
    struct selection s;
    select_clamped(r, &s);
    decline_unless_number_fits(r, arg(r, 3), s.self->dtype);
    layout_varies_unless_plain(r);
    shape_broadcast(r, &s.result, sizes_of(tensor_arg(r, 1)));
    output(r, shape_sizes(&s.result), s.self->dtype);
}

static void put_masked(struct rule *r)
{
    struct selection s;
    select_clamped(r, &s);
    const struct tensor *values = tensor_arg(r, 3);
    struct ints masked = broadcast_sizes(r, sizes_of(values), sizes_of(tensor_arg(r, 1)));
    require_same_dtype(r, values, s.self);
    kernel_require(r, expands_to(masked, shape_sizes(&s.result)),
                   "values and mask do not broadcast to the indexed %s",
                   ints_text(r, shape_sizes(&s.result)));
    layout_varies_unless_plain(r);
    output_like(r, s.self, s.self->dtype);
}

#define PUTS (MIXED_DEVICES | MAY_OVERLAP)

static const struct indexing_row rows[] = {
    {{"index.Tensor", take_indexed, .flags = SHARDS | OUT | MIXED_DEVICES}, .use = TAKE},
    {{"_unsafe_index.Tensor", take_indexed, .flags = SHARDS | DECOMPOSED | MIXED_DEVICES},
     .use = UNSAFE},
    {{"index_put", put_indexed, .flags = PUTS | SHARDS | INPLACE | OUT}, .use = PUT},
    {{"_index_put_impl_", put_indexed, .flags = PUTS | SHARDS}, .use = PUT},
    {{"_unsafe_index_put", put_indexed, .flags = PUTS | SHARDS | DECOMPOSED}, .use = PUT},
    {{"_unsafe_masked_index", take_masked, .flags = SHARDS}, .use = UNSAFE},
    {{"_unsafe_masked_index_put_accumulate", put_masked, .flags = SHARDS}, .use = UNSAFE},
};

FAMILY(advanced, rows);
