/* Weight normalization, w = v * g / |v|, fused for a g along the first or the last dimension. */
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

/* The kernels assume all of this. Returns the reduction that gives the norms. */
static struct reduction norms_of(struct rule *r, const struct tensor *v, const struct tensor *g)
{
    int64_t dim = named_arg(r, "dim")->integer;
    decline_if(r, v->ndim < 2 || !numel(v) || (dim != 0 && dim != v->ndim - 1),
               "v is empty or no matrix, or dim is not its first or last");
    struct reduction norms = {v, all_dims(v->ndim) & ~DIM(dim), .keepdim = true};
    decline_if(r, !same_size(g, scratch_reduced(r, norms, g->dtype)) || g->dtype != v->dtype,
               "g does not have v's dtype, and one element for each norm");
    decline_if(r, !is_contiguous(v) || !is_contiguous(g), "v or g is not contiguous");
    require_kernel(r, v->dtype);
    return norms;
}

/* DTensor traces the op's decomposition, so the answer is certain only where nothing need move. */
static void offer_whole_norms(struct rule *r, const struct tensor *v, const struct tensor *g)
{
    if (!is_sharded(r))
        return;
    int dim = (int)named_arg(r, "dim")->integer;
    bool settled = v->spec.mesh == g->spec.mesh;
    int64_t ranks = 1;
    for (int m = 0; settled && m < mesh_of(r, v)->ndim; m++) {
        struct placement placement = v->spec.placements[m];
        settled = same_placement(placement, g->spec.placements[m]);
        if (placement.kind != PLACE_REPLICATE) {
            ranks *= mesh_of(r, v)->shape[m];
            settled &=
                same_placement(placement, shard(dim)) && v->size[dim] >= ranks && v->size[dim] > 1;
        }
    }
    decline_if(r, !settled, "DTensor decomposes the op, and an input may move");
    offer_for_all(r, split(dim));
}

static void weight_norm(struct rule *r)
{
    const struct tensor *v = tensor_arg(r, 0), *g = tensor_arg(r, 1);
    struct reduction reduction = norms_of(r, v, g);
    struct tensor *w = output(r, sizes_of(v), v->dtype);
    if (!follows_fake(r)) {
        output_like(r, g, opmath_dtype(g->dtype));
        return;
    }
    decline_if(r, target_of(r, 0), "FakeTensor cannot run the out= form");
    decline_uncertain_marks(r);
    decline_if(r, r->device.type > DEVICE_META && dtype_in(g->dtype, HALF_FLOATS),
               "the norm's dtype depends on the device");
    bool stays_half = g->dtype == DTYPE_FLOAT16 && up_to(r, TORCH_2_14);
    enum dtype dtype = stays_half ? g->dtype : opmath_dtype(g->dtype);
    set_preserved(w, combined(r, v, combined(r, g, output_reduced(r, reduction, dtype))));
    offer_whole_norms(r, v, g);
}

static void weight_norm_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *v = tensor_arg(r, 1), *g = tensor_arg(r, 2);
    const struct tensor *norms = tensor_arg(r, 3);
    norms_of(r, v, g);
    check_gradient(r, grad, v);
    decline_if(r,
               !same_size(norms, g) || !is_contiguous(norms) ||
                   (!follows_fake(r) && norms->dtype != opmath_dtype(g->dtype)),
               "saved_norms is not as the forward op leaves it");
    for (int i = 1; i <= 2; i++) {
        const struct tensor *saved = tensor_arg(r, i);
        struct tensor *out = output(r, sizes_of(saved), saved->dtype);
        if (follows_fake(r))
            set_iterated_by_refs(out, &saved, 1);
    }
}

static const struct op_row rows[] = {
    {"_weight_norm_interface", weight_norm, SHARDS | DECOMPOSED | OUT, FLOATS},
    {"_weight_norm_interface_backward", weight_norm_backward, OUT, FLOATS},
};

FAMILY(weight_norm, rows);
