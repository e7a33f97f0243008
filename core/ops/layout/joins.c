/* Many tensors into one. Mirrors cat_single_dim_strategy and stack_strategy. */
#include "core/ops/layout/joins.h"

#include "core/ops/layout/views.h"
#include "core/rule/steps.h"

static struct operands nonempty_list(struct rule *r)
{
    struct values list = list_arg(r, 0);
    require(r, list.count, "the list of tensors is empty");
    const struct tensor **tensors = NEW(r->scope, const struct tensor *, list.count);
    for (int i = 0; i < list.count; i++) {
        decline_if(r, list.at[i].kind != VALUE_TENSOR, "tensors[%d] is not a tensor", i);
        tensors[i] = list.at[i].tensor;
        /* Not even a 0-d CPU tensor joins another device's. */
        require_same_device(r, tensors[0], tensors[i]);
    }
    return (struct operands){list.count, tensors};
}

/* Size [0] was once the only empty size, so it joins any tensor. */
static bool is_skipped(const struct tensor *part)
{
    return part->ndim == 1 && part->size[0] == 0;
}

static enum memory_format shared_format(struct rule *r, struct operands parts, enum dtype dtype)
{
    enum memory_format format = FORMAT_CONTIGUOUS;
    for (int i = 0; i < parts.count; i++) {
        const struct tensor *part = parts.at[i];
        enum memory_format own = suggested_format(part);
        layout_varies_if(r, part->dtype != dtype && part->ndim >= 4 && !is_dense(part));
        if (own == FORMAT_CONTIGUOUS || (i && own != format))
            return FORMAT_CONTIGUOUS;
        format = own;
    }
    return format;
}

struct tensor *concatenated(struct rule *r, struct operands parts, int64_t dim)
{
    const struct tensor *model = NULL;
    for (int i = 0; i < parts.count; i++) {
        require(r, parts.at[i]->ndim, "tensors[%d] has no dimensions", i);
        if (!model && !is_skipped(parts.at[i]))
            model = parts.at[i];
    }
    enum dtype dtype = result_type(r, parts);
    if (!model)
        return scratch(r, INTS(0), dtype);

    int along = wrap_dim(r, dim, model->ndim);
    struct shape shape = {0};
    shape_add_all(r, &shape, sizes_of(model));
    shape.size[along] = 0;
    for (int i = 0; i < parts.count; i++) {
        const struct tensor *part = parts.at[i];
        if (is_skipped(part))
            continue;
        bool fits = part->ndim == model->ndim;
        for (int d = 0; d < model->ndim && fits; d++)
            fits = d == along || part->size[d] == model->size[d];
        require(r, fits, "tensors[%d], of size %s, cannot join size %s along dim %d", i,
                ints_text(r, sizes_of(part)), ints_text(r, sizes_of(model)), along);
        shape.size[along] = checked_add(r, shape.size[along], part->size[along]);
    }
    struct tensor *result = scratch(r, shape_sizes(&shape), dtype);
    set_format(result, shared_format(r, parts, dtype));
    return result;
}

static void offer_joined(struct rule *r, struct operands parts, struct placement placement)
{
    int candidate = OFFER(r, {r->outputs[0], placement});
    for (int i = 0; i < parts.count; i++)
        if (!is_skipped(parts.at[i]))
            place(r, candidate, parts.at[i], placement);
}

static void offer_cat(struct rule *r, const struct tensor *out, struct operands parts, int64_t dim)
{
    for (int d = 0; d < out->ndim; d++)
        if (d != dim && d - out->ndim != dim)
            offer_joined(r, parts, split(d));
    for (int i = 0; i < SUM_AVG_MIN_MAX.count; i++)
        offer_joined(r, parts, partial(SUM_AVG_MIN_MAX.at[i]));
}

static void cat(struct rule *r)
{
    holds_for_symbols(r);
    struct operands parts = nonempty_list(r);
    int64_t dim = int_arg(r, 1);
    const struct tensor *out = output_scratch(r, concatenated(r, parts, dim));
    if (is_sharded(r))
        offer_cat(r, out, parts, dim);
}

/* A shard wins over a partial, and that over a replica. Two different ones of a kind cancel. */
static struct placement merged(struct placement so_far, struct placement next)
{
    if (same_placement(so_far, next) || next.kind == PLACE_REPLICATE)
        return so_far;
    if (so_far.kind == PLACE_REPLICATE)
        return next;
    if (is_shard(so_far) == is_shard(next))
        return replicate();
    return is_shard(so_far) ? so_far : next;
}

static void place_stacked(struct rule *r, struct operands parts, int dim)
{
    int mesh_ndim = mesh_of(r, parts.at[0])->ndim;
    struct placement common[MAX_MESH_DIMS] = {0};
    for (int i = 0; i < parts.count; i++) {
        decline_if(r, parts.at[i]->spec.mesh != parts.at[0]->spec.mesh,
                   "tensors[%d] is on another mesh than tensors[0]", i);
        for (int m = 0; m < mesh_ndim; m++)
            common[m] = merged(common[m], parts.at[i]->spec.placements[m]);
    }

    for (int i = 0; i < parts.count; i++)
        memcpy(decide(r, parts.at[i], false), common, mesh_ndim * sizeof *common);
    struct placement *result = decide(r, r->outputs[0], false);
    for (int m = 0; m < mesh_ndim; m++) {
        result[m] = common[m];
        if (is_shard(common[m]) && common[m].dim >= dim)
            result[m].dim++;
    }
}

static void stack(struct rule *r)
{
    holds_for_symbols(r);
    struct operands parts = nonempty_list(r);
    const struct tensor *first = parts.at[0];
    int dim = wrap_dim(r, int_arg(r, 1), first->ndim + 1);
    /* Before the last dimension, PyTorch joins the tensors as they are and views that. */
    bool by_view = dim < first->ndim;
    const struct tensor **layers = NEW(r->scope, const struct tensor *, parts.count);
    for (int i = 0; i < parts.count; i++) {
        require(r, same_size(parts.at[i], first), "tensors[%d] has size %s, but tensors[0] has %s",
                i, ints_text(r, sizes_of(parts.at[i])), ints_text(r, sizes_of(first)));
        layers[i] = by_view ? parts.at[i] : unsqueezed(r, parts.at[i], dim);
    }
    struct tensor *result = concatenated(r, (struct operands){parts.count, layers}, dim);
    if (by_view) {
        struct tensor *stacked = unsqueezed(r, first, dim);
        stacked->size[dim] = parts.count;
        r->flags |= OUT_CONTIGUOUS;
        const struct tensor *joined = result;
        result = scratch_view(r, joined, sizes_of(stacked), strides_of(stacked));
        view_strides(joined, sizes_of(stacked), result->stride);
    }
    output_scratch(r, result);
    if (is_sharded(r))
        place_stacked(r, parts, dim);
}

struct stack_row {
    struct op_row op;
    int least_ndim; /* that hstack, vstack and dstack give each part */
};

static void stack_padded(struct rule *r)
{
    struct operands parts = nonempty_list(r);
    int least = ROW(stack_row, r)->least_ndim;
    const struct tensor **padded = NEW(r->scope, const struct tensor *, parts.count);
    for (int i = 0; i < parts.count; i++)
        for (padded[i] = parts.at[i]; padded[i]->ndim < least;)
            padded[i] = unsqueezed(r, padded[i], padded[i]->ndim == 2 ? 2 : 0);
    int dim = least == 3 ? 2 : least == 1 && padded[0]->ndim > 1;
    output_scratch(r, concatenated(r, (struct operands){parts.count, padded}, dim));
}

static void block_diag(struct rule *r)
{
    decline_if(r, !list_arg(r, 0).count, "the list of tensors is empty");
    struct operands blocks = nonempty_list(r);
    int64_t rows = 0, columns = 0;
    for (int i = 0; i < blocks.count; i++) {
        const struct tensor *block = blocks.at[i];
        require(r, block->ndim <= 2, "tensors[%d] has over 2 dimensions", i);
        rows = checked_add(r, rows, block->ndim == 2 ? block->size[0] : 1);
        columns = checked_add(r, columns, block->ndim ? block->size[block->ndim - 1] : 1);
        /* FakeTensor makes matrices first, so that a 0-d tensor has a full say in the dtype. */
        layout_varies_if(r, block->dtype != blocks.at[0]->dtype &&
                                !(block->ndim && blocks.at[0]->ndim));
    }
    output(r, INTS(rows, columns), result_type(r, blocks));
}

/* The tensor padded along `dim` to whole chunks, with each chunk flattened. */
static const struct tensor *in_chunks(struct rule *r, const struct tensor *part, int dim,
                                      int64_t chunks)
{
    int64_t rows = (part->size[dim] - 1) / chunks + 1;
    struct ints inner = {part->ndim - dim - 1, part->size + dim + 1};
    struct ints size = joined_sizes(r, (struct ints){dim, part->size},
                                    INTS(chunks, rows * checked_product(r, inner)));
    if (part->size[dim] % chunks) {
        struct ints whole = sizes_with(r, part, dim, checked_mul(r, rows, chunks));
        part = scratch(r, whole, part->dtype);
    }
    const struct tensor *view = viewed_as(r, part, size);
    return view ? view : scratch(r, size, part->dtype);
}

static void chunk_cat(struct rule *r)
{
    struct operands parts = nonempty_list(r);
    const struct tensor *first = parts.at[0];
    int64_t chunks = int_arg(r, 2);
    require(r, chunks > 0, "num_chunks must be positive");
    const struct tensor **chunked = NEW(r->scope, const struct tensor *, parts.count);
    for (int i = 0; i < parts.count; i++) {
        const struct tensor *part = parts.at[i];
        require(r, numel(part) > 0, "tensors[%d] is empty", i);
        require(r, part->dtype == first->dtype, "tensors[%d] has another dtype than tensors[0]", i);
        require(r, int_arg(r, 1) >= 0 || part->ndim == first->ndim,
                "dim is negative, but the tensors differ in their number of dimensions");
        chunked[i] = in_chunks(r, part, existing_dim(r, int_arg(r, 1), part), chunks);
    }
    output_scratch(r, concatenated(r, (struct operands){parts.count, chunked}, -1));
    layout_varies_if(r, !is_contiguous(r->outputs[0]));
    offer_outside(r, chunked[0]->ndim - 2, 0, SUM_AVG_MIN_MAX);
    r->sharding.is_approximate = true;
    for (int i = 0; i < parts.count; i++)
        kernel_needs_elements(r, parts.at[i], ~(dim_set)0);
}

static const struct stack_row rows[] = {
    {.op = {"cat", cat, .flags = SHARDS | OUT | CASTS | RARE_DTYPES | KNOWS_FAKE_LAYOUT}},
    {.op = {"stack", stack, .flags = SHARDS | OUT | CASTS | RARE_DTYPES | KNOWS_FAKE_LAYOUT}},
    {{"hstack", stack_padded, .flags = OUT | CASTS}, .least_ndim = 1},
    {{"vstack", stack_padded, .flags = OUT | CASTS}, .least_ndim = 2},
    {{"dstack", stack_padded, .flags = OUT | CASTS}, .least_ndim = 3},
    {.op = {"block_diag", block_diag, .flags = SHARDS | OUT}},
    {.op = {"_chunk_cat", chunk_cat, .flags = SHARDS | DECOMPOSED | OUT | CASTS}},
};

FAMILY(joins, rows);
