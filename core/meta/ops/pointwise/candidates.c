/* DTensor's candidates for pointwise ops. */
#include "core/meta/ops/pointwise/pointwise.h"

/* Each word is a candidate: a letter for the output, then one for each tensor. The letters stand
 * for a partial sum, average, maximum (>) or minimum (<), and for a replica (.). Only the words
 * with as many tensors as the call has apply. */
static const char *const partial_candidates[] = {
    [NO_PARTIALS] = "",
    [ADDITIVE] = "sss aaa aa. >>. <<. a.a",
    [MULTIPLICATIVE] = "ss aa ss. aa. s.s a.a",
    [LINEAR_IN_FIRST] = "ss aa ss. aa.",
    [NEGATION] = "ss aa <> ><",
    [RISING] = ">> <<",
    [FALLING] = "<> ><",
    [FALLING_FOR_POSITIVES] = "><",
    [RISING_IN_BOTH] = ">>. >.> <<. <.<",
    [LARGER_OF_BOTH] = ">>. >.> <<. <.< >>>",
    [SMALLER_OF_BOTH] = ">>. >.> <<. <.< <<<",
};

static struct placement placement_for(char letter)
{
    switch (letter) {
    case 's':
        return partial(REDUCE_SUM);
    case 'a':
        return partial(REDUCE_AVG);
    case '>':
        return partial(REDUCE_MAX);
    case '<':
        return partial(REDUCE_MIN);
    default:
        return replicate();
    }
}

static void offer_partial_candidates(struct rule *r)
{
    int input_count = r->call->positional_tensor_count;
    for (const char *word = partial_candidates[r->row->partial]; *word;) {
        int length = (int)strcspn(word, " ");
        if (length == 1 + input_count) {
            int candidate = OFFER(r, {r->outputs[0], placement_for(word[0])});
            for (int i = 0; i < input_count; i++)
                place(r, candidate, r->call->tensors[i], placement_for(word[1 + i]));
        }
        word += length + (word[length] == ' ');
    }
}

/* Whether the inputs are all replicated along the mesh dimension, or all sharded along one
 * dimension that they have in full. */
static bool inputs_agree(const struct rule *r, int mesh_dim, int64_t ranks)
{
    const struct tensor *out = r->outputs[0], *sharded = NULL;
    for (int i = 0; i < r->call->tensor_count; i++)
        if (r->call->tensors[i]->spec.placements[mesh_dim].kind != PLACE_REPLICATE)
            sharded = r->call->tensors[i];
    if (!sharded)
        return true;
    struct placement placement = sharded->spec.placements[mesh_dim];
    int dim = placement.dim + out->ndim - sharded->ndim;
    if (placement.kind != PLACE_SHARD || sharded->size[placement.dim] < ranks)
        return false;
    for (int i = 0; i < r->call->tensor_count; i++) {
        const struct tensor *input = r->call->tensors[i];
        int own = dim - (out->ndim - input->ndim);
        bool has_it = own >= 0 && input->size[own] == out->size[dim];
        if (!same_placement(input->spec.placements[mesh_dim], has_it ? shard(own) : replicate()))
            return false;
    }
    return true;
}

/* Through a decomposition, DTensor's candidates come in the order of a Python set, which decides
 * ties. So the answer is certain only where nothing need move. */
static void decline_unless_settled(struct rule *r)
{
    const struct tensor *first = r->call->tensors[0];
    for (int i = 1; i < r->call->tensor_count; i++)
        decline_if(r, r->call->tensors[i]->spec.mesh != first->spec.mesh, "%s is on another mesh",
                   name_of(r, r->call->tensors[i]));
    const struct mesh *mesh = mesh_of(r, first);
    for (int m = 0; m < mesh->ndim; m++) {
        int64_t ranks = 1;
        for (int other = 0; other < mesh->ndim; other++)
            for (int i = 0; i < r->call->tensor_count; i++) {
                const struct placement *placements = r->call->tensors[i]->spec.placements;
                if (is_shard(placements[m]) && same_placement(placements[m], placements[other])) {
                    ranks *= mesh->shape[other];
                    break;
                }
            }
        decline_if(r, !inputs_agree(r, m, ranks),
                   "DTensor decomposes the op, and an input may move");
    }
}

void offer_pointwise(struct rule *r)
{
    if (!is_sharded(r))
        return;
    if (!(r->call->op->schema->flags & DTENSOR_STRATEGY))
        decline_unless_settled(r);
    offer_broadcast_splits(r);
    offer_partial_candidates(r);
}
