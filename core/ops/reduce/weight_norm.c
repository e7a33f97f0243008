/* Weight normalization, w = v * g / |v|, fused for a g along the first or the last dimension. */
#include "core/ops/reduce/normalization.h"
#include "core/ops/reduce/reduction.h"

/* The kernels assume all of this. */
static void check_operands(struct rule *r, const struct tensor *v, const struct tensor *g)
{
    int64_t dim = named_arg(r, "dim")->integer;
    decline_if(r, v->ndim < 2 || !numel(v) || (dim != 0 && dim != v->ndim - 1),
               "v is empty or no matrix, or dim is not its first or last");
    struct reduction norms = {v, all_dims(v->ndim) & ~DIM(dim), .keepdim = true};
    decline_if(r, !same_size(g, scratch_reduced(r, norms, g->dtype)) || g->dtype != v->dtype,
               "g does not have v's dtype, and one element for each norm");
    decline_if(r, !is_contiguous(v) || !is_contiguous(g), "v or g is not contiguous");
    require_kernel(r, v->dtype);
}

static void weight_norm(struct rule *r)
{
    const struct tensor *v = tensor_arg(r, 0), *g = tensor_arg(r, 1);
    check_operands(r, v, g);
    decline_if(r, fake_checks(r) && target_of(r, 0), "FakeTensor cannot run the out= form");
    decline_if(r, r->device.type > DEVICE_META && dtype_in(g->dtype, HALF_FLOATS),
               "the norm's dtype depends on the device");
    layout_varies_if(r, g->dtype == DTYPE_FLOAT16 && up_to(r, TORCH_2_14));
    const struct tensor *w = output(r, sizes_of(v), v->dtype);
    output_like(r, g, opmath_dtype(g->dtype));
    offer_for_all(r, split((int)int_arg(r, 2)));
    OFFER_PARTIALS(r, SUM_AVG, w, g);
    kernel_needs_elements(r, v, ~(dim_set)0);
    r->sharding.is_approximate = true;
}

static void weight_norm_backward(struct rule *r)
{
    const struct tensor *grad = tensor_arg(r, 0), *v = tensor_arg(r, 1), *g = tensor_arg(r, 2);
    const struct tensor *norms = tensor_arg(r, 3);
    check_operands(r, v, g);
    check_gradient(r, grad, v);
    decline_if(r,
               !same_size(norms, g) || !is_contiguous(norms) ||
                   (!fake_checks(r) && norms->dtype != opmath_dtype(g->dtype)),
               "saved_norms is not as the forward op leaves it");
    output(r, sizes_of(v), v->dtype);
    output(r, sizes_of(g), g->dtype);
    offer_for_all(r, split((int)int_arg(r, 4)));
}

static const struct op_row rows[] = {
    {"_weight_norm_interface", weight_norm, SHARDS | DECOMPOSED | OUT, FLOATS},
    {"_weight_norm_interface_backward", weight_norm_backward, SHARDS | OUT, FLOATS},
};

FAMILY(weight_norm, rows);
