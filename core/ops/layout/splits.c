/* One tensor into many, along a dimension. Mirrors split_single_dim_strategy and
 * unbind_single_dim_strategy. */
#include "core/ops/layout/views.h"

/* Else a call of a hundred bytes could take half a gigabyte, with many pieces of many dimensions.
 */
static void require_piece_limit(struct rule *r, const struct tensor *self, int64_t count)
{
    enum { MOST_SIZES = 2000000 };
    require_output_limit(r, count);
    if (count * self->ndim > MOST_SIZES)
        scope_fail(r->scope, ERROR_LIMIT, "the pieces would have over %d dimensions in all",
                   MOST_SIZES);
}

/* The out= forms return nothing, and copy each piece to its place in a list. */
static void output_piece(struct rule *r, int64_t index, int64_t count, struct tensor *piece)
{
    /* The pieces of PyTorch's own copy of a conjugate view would share a new storage. */
    decline_if(r, piece->storage < 0 && !is_sharded(r) && !(r->flags & RETURNS_COPY),
               "self is a conjugate or negative view");
    if (!schema_has(r, SCHEMA_OUT)) {
        output_viewed(r, piece);
        return;
    }
    struct values outs = named_arg(r, "out")->list;
    decline_if(r, outs.count != count, "out does not have a tensor for each piece");
    const struct tensor *out = outs.at[index].kind == VALUE_TENSOR ? outs.at[index].tensor : NULL;
    decline_if(r,
               !out || !same_size(out, piece) || out->dtype != piece->dtype ||
                   !same_device(out->device, piece->device) || overlaps_itself(out) ||
                   out->storage == piece->storage,
               "out[%" PRId64 "] is not separate memory of its piece's size and dtype", index);
}

static void output_even_pieces(struct rule *r, const struct tensor *self, int dim, int64_t count,
                               int64_t length)
{
    require_piece_limit(r, self, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t start = i * length, left = self->size[dim] - start;
        output_piece(r, i, count, narrowed(r, self, dim, start, left < length ? left : length));
    }
}

static void split_evenly(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = existing_dim(r, int_arg(r, 2), self);
    int64_t size = self->size[dim], length = int_arg(r, 1);
    require(r, length > 0 || (length == 0 && size == 0), "split_size must be positive");
    if (!is_symbolic(r, size) && !is_symbolic(r, length))
        holds_for_symbols(r);
    output_even_pieces(r, self, dim, size ? divided_up(r, size, length) : 1, length);
    if (is_sharded(r) && size == 0)
        depart(r, DTENSOR_REFUSES, "DTensor cannot split an empty dimension");
    offer_outside(r, self->ndim, DIM(dim), SUM_AVG_MIN_MAX);
}

static void chunk(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = existing_dim(r, int_arg(r, 2), self);
    int64_t size = self->size[dim], chunks = int_arg(r, 1);
    require(r, chunks > 0, "chunks must be positive");
    int64_t length = divided_up(r, size, chunks);
    output_even_pieces(r, self, dim, size ? divided_up(r, size, length) : chunks, length);
}

static void split_by_sizes(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    int dim = existing_dim(r, int_arg(r, 2), self);
    struct ints lengths = ints_arg(r, 1);
    decline_if(r, !lengths.count && named_arg(r, "out")->list.count,
               "out is longer than split_sizes");
    require_piece_limit(r, self, lengths.count);
    int64_t start = 0;
    for (int i = 0; i < lengths.count; i++) {
        require(r,
                lengths.at[i] >= 0 &&
                    !size_less(r, checked_add(r, self->size[dim], -start), lengths.at[i]),
                "split_sizes %s do not fit a dimension of size %" PRId64, ints_text(r, lengths),
                self->size[dim]);
        output_piece(r, i, lengths.count, narrowed(r, self, dim, start, lengths.at[i]));
        start = checked_add(r, start, lengths.at[i]);
    }
    require(r, start == self->size[dim], "split_sizes %s do not add up to %" PRId64,
            ints_text(r, lengths), self->size[dim]);
    offer_outside(r, self->ndim, DIM(dim), SUM_AVG_MIN_MAX);
}

static void place_unbound(struct rule *r, const struct tensor *self, int dim)
{
    int mesh_ndim = mesh_of(r, self)->ndim;
    struct placement *kept = decide(r, self, false), pieces[MAX_MESH_DIMS];
    for (int m = 0; m < mesh_ndim; m++) {
        struct placement given = self->spec.placements[m];
        pieces[m] = kept[m] = is_shard(given) && given.dim == dim ? replicate() : given;
        if (is_shard(kept[m]) && kept[m].dim > dim)
            pieces[m].dim--;
    }
    for (int i = 0; i < r->output_count; i++)
        memcpy(decide(r, r->outputs[i], false), pieces, mesh_ndim * sizeof *pieces);
}

/* A view cannot move its base. */
static bool keeps_self(struct rule *r, const struct mesh *mesh,
                       const struct placement *const *placements)
{
    const struct tensor *self = tensor_arg(r, 0);
    for (int m = 0; m < mesh->ndim; m++)
        if (!same_placement(placements[self->slot][m], self->spec.placements[m]))
            return false;
    return true;
}

static void shard_unbound(struct rule *r, const struct tensor *self, int dim)
{
    bool must_gather = has_dim(sharded_dims(r, self), dim) && !is_decomposed(r);
    if (must_gather)
        depart(r, DTENSOR_REFUSES, "DTensor cannot unbind a sharded dimension");
    if (must_gather || (up_to(r, TORCH_2_14) && !is_decomposed(r))) {
        place_unbound(r, self, dim);
        return;
    }
    decline_if(r, !r->output_count, "there are no pieces");
    for (int d = 0; d < self->ndim; d++)
        if (d != dim)
            place(r, offer_for_all(r, split(d - (d > dim))), self, split(d));
    offer_partials(r, SUM_AVG_MIN_MAX, NULL, 0);
    r->sharding.filter = keeps_self;
    r->sharding.takes_empty_shards = true;
}

static void unbind(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    int dim = existing_dim(r, int_arg(r, 1), self);
    decline_if(r, !self->size[dim] && named_arg(r, "out")->list.count, "out is not empty");
    require_piece_limit(r, self, self->size[dim]);
    const struct tensor *first = without_dims(r, self, DIM(dim));
    for (int64_t i = 0; i < self->size[dim]; i++) {
        struct tensor *piece = whole_view(r, first);
        piece->storage_offset = advanced(r, self->storage_offset, i, self->stride[dim]);
        output_piece(r, i, self->size[dim], piece);
    }
    if (is_sharded(r))
        shard_unbound(r, self, dim);
}

#define VIEW (SHARDS | DECOMPOSED | RARE_DTYPES)
#define COPY (VIEW | OUT | RETURNS_COPY)

static const struct op_row rows[] = {
    {"split.Tensor", split_evenly, .flags = VIEW},
    {"unsafe_split.Tensor", split_evenly, .flags = VIEW},
    {"split_copy.Tensor", split_evenly, .flags = COPY},
    {"chunk", chunk, .flags = RARE_DTYPES},
    {"split_with_sizes", split_by_sizes, .flags = VIEW},
    {"unsafe_split_with_sizes", split_by_sizes, .flags = VIEW},
    {"split_with_sizes_copy", split_by_sizes, .flags = COPY},
    {"unbind.int", unbind, .flags = VIEW},
    {"unbind_copy.int", unbind, .flags = COPY},
};

FAMILY(splits, rows);
