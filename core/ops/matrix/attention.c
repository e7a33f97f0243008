/* The fused kernels of scaled dot-product attention. Query, key and value have the dimensions
 * (batch, heads, sequence, width). Mirrors scaled_dot_product_flash_attention_single_dim_strategy
 * and its neighbours. */
#include "core/ops/matrix/matrix_checks.h"
#include "core/ops/pointwise/pointwise.h"

enum { BATCH, HEADS, SEQUENCE, WIDTH, ATTENTION_DIMS };

/* The memory order (batch, sequence, heads, width), innermost first. */
static const int heads_inside_sequence[] = {WIDTH, HEADS, SEQUENCE, BATCH};

struct qkv {
    const struct tensor *query, *key, *value;
};

static struct qkv qkv_args(struct rule *r, int first)
{
    for (int i = first; i < first + 3; i++)
        kernel_require(r, tensor_arg(r, i)->ndim == ATTENTION_DIMS,
                       "%s must have 4 dimensions, but its size is %s",
                       name_of(r, tensor_arg(r, i)), ints_text(r, sizes_of(tensor_arg(r, i))));
    return (struct qkv){tensor_arg(r, first), tensor_arg(r, first + 1), tensor_arg(r, first + 2)};
}

static struct tensor *output_as(struct rule *r, const struct tensor *input)
{
    struct tensor *out = output_like(r, input, input->dtype);
    bool may_be_marked = input->ndim == ATTENTION_DIMS &&
                         (out->stride[HEADS] == 1 || out->size[HEADS] == 1) &&
                         !has_plain_strides(input);
    layout_varies_if(r, may_be_marked && dims_of_size(sizes_of(input), 1));
    return out;
}

static struct tensor *output_heads_inside(struct rule *r, struct ints size, enum dtype dtype)
{
    struct tensor *out = output(r, size, dtype);
    set_order(out, heads_inside_sequence);
    return out;
}

/* The CPU kernel */

/* It checks little, and reads out of bounds where sizes disagree. */
static void admit_cpu_sizes(struct rule *r, struct qkv in)
{
    const int64_t *q = in.query->size, *k = in.key->size;
    decline_if(r, has_empty_input(r), "no rule covers an empty input");
    decline_if(r,
               !same_size(in.key, in.value) || q[BATCH] != k[BATCH] || q[WIDTH] != k[WIDTH] ||
                   q[HEADS] % k[HEADS],
               "the sizes of query, key and value do not fit together");
    decline_if(r, in.key->dtype != in.query->dtype || in.value->dtype != in.query->dtype,
               "query, key and value differ in dtype");

    const struct value *mask = named_arg(r, "attn_mask");
    if (mask->kind != VALUE_TENSOR)
        return;
    decline_if(r, mask->tensor->dtype != in.query->dtype && mask->tensor->dtype != DTYPE_FLOAT32,
               "no rule covers a %s attn_mask", dtype_name(mask->tensor->dtype));
    decline_if(
        r,
        (mask->tensor->ndim != 2 && mask->tensor->ndim != ATTENTION_DIMS) ||
            !expands_to(sizes_of(mask->tensor), INTS(q[BATCH], q[HEADS], q[SEQUENCE], k[SEQUENCE])),
        "the size of attn_mask does not fit query and key");
}

/* With grouped queries, a rank's query heads must be those of its key heads. */
static void needs_whole_groups(struct rule *r, struct qkv in)
{
    if (in.query->size[HEADS] != in.key->size[HEADS])
        untrue_unless(r, in.key, EVEN, DIM(HEADS),
                      "uneven shards would part query heads from their key heads");
}

/* By batch and heads, and without a causal mask by the rows of the query too. */
static void offer_cpu_attention(struct rule *r, struct qkv in, struct operands like_query,
                                struct operands gradients)
{
    const int64_t *q = in.query->size;
    for (int dim = BATCH;
         dim <= (named_arg(r, "is_causal")->integer ? HEADS : SEQUENCE) && is_sharded(r); dim++) {
        struct placement of_keys = dim == SEQUENCE ? replicate() : split(dim);
        int candidate = OFFER(r, {in.key, of_keys}, {in.value, of_keys});
        for (int i = 0; i < like_query.count; i++)
            place(r, candidate, like_query.at[i], split(dim));
        for (int i = 0; i < gradients.count; i++)
            place(r, candidate, gradients.at[i], dim == SEQUENCE ? partial(REDUCE_SUM) : of_keys);
        place_broadcast(r, candidate, named_arg(r, "attn_mask")->tensor,
                        (struct ints){ATTENTION_DIMS, q}, dim);
    }
    needs_whole_groups(r, in);
    kernel_needs_elements(r, in.query, ~(dim_set)0);
}

static void cpu_attention(struct rule *r)
{
    holds_for_symbols(r);
    struct qkv in = qkv_args(r, 0);
    const int64_t *q = in.query->size;
    require_kernel(r, in.query->dtype);
    kernel_require(r, number_arg(r, 3) == 0, "dropout_p must be 0");
    kernel_require(r, in.key->size[WIDTH] == q[WIDTH] && in.value->size[WIDTH] == q[WIDTH],
                   "query, key and value must have the same last size");
    admit_cpu_sizes(r, in);

    const struct tensor *out = output_as(r, in.query);
    struct tensor *lse =
        output(r, INTS(q[BATCH], q[HEADS], q[SEQUENCE]), opmath_dtype(in.query->dtype));
    set_order(lse, (const int[]){HEADS, SEQUENCE, BATCH});
    offer_cpu_attention(r, in, OPERANDS(out, lse, in.query), OPERANDS(NULL));
    OFFER_PARTIALS(r, SUM_AVG, out, in.value);
    /* DTensor traces a decomposition that has other outputs than the kernel. */
    r->sharding.is_approximate = r->sharding.is_past_dtensor = true;
}

static void cpu_attention_backward(struct rule *r)
{
    holds_for_symbols(r);
    struct qkv in = qkv_args(r, 1);
    const struct tensor *grad = tensor_arg(r, 0), *out = tensor_arg(r, 4), *lse = tensor_arg(r, 5);
    enum dtype dtype = in.query->dtype;
    admit_cpu_sizes(r, in);
    require_kernel(r, dtype);
    decline_if(r,
               !same_size(grad, in.query) || !same_size(out, in.query) || grad->dtype != dtype ||
                   out->dtype != dtype || lse->dtype != opmath_dtype(dtype) ||
                   !ints_equal(sizes_of(lse), (struct ints){WIDTH, in.query->size}),
               "grad_out, out or logsumexp is not what the forward op would lead to");

    const struct tensor *grad_query = output_heads_inside(r, sizes_of(in.query), dtype);
    const struct tensor *grad_key = output_heads_inside(r, sizes_of(in.key), dtype);
    const struct tensor *grad_value = output_heads_inside(r, sizes_of(in.value), dtype);
    offer_cpu_attention(r, in, OPERANDS(grad_query, grad, in.query, out, lse),
                        OPERANDS(grad_key, grad_value));
}

/* The GPU kernels, as FakeTensor describes them for CUDA */

static void admit_gpu(struct rule *r)
{
    decline_if(r, !off_cpu(r) && !is_sharded(r), "the op has no CPU kernel");
    decline_rocm(r);
    decline_if(r,
               r->device.type != DEVICE_CUDA && r->device.type != DEVICE_CPU &&
                   r->device.type != DEVICE_META,
               "no rule covers this kind of device");
}

static struct qkv gpu_qkv_args(struct rule *r, int first)
{
    holds_for_symbols(r);
    admit_gpu(r);
    struct qkv in = qkv_args(r, first);
    needs_whole_groups(r, in);
    return in;
}

/* OFFER_HEADS_AND_BATCH(r, out, query, ...): these tensors are sharded alike. NULL is skipped. */
#define OFFER_HEADS_AND_BATCH(r, ...)                                     \
    offer_heads_and_batch(r, (const struct tensor *const[]){__VA_ARGS__}, \
                          sizeof((const struct tensor *const[]){__VA_ARGS__}) / sizeof(void *))

static void offer_heads_and_batch(struct rule *r, const struct tensor *const *tensors, size_t count)
{
    for (int dim = HEADS; dim >= BATCH && is_sharded(r); dim--) {
        int candidate = offer(r, NULL, 0);
        for (size_t i = 0; i < count; i++) {
            decline_if(r, tensors[i] && tensors[i]->ndim <= HEADS,
                       "an argument has no dimension of heads");
            place(r, candidate, tensors[i], split(dim));
        }
    }
}

/* DTensor's strategy shards an output that FakeTensor does not return. It cannot combine that with
 * replication along another mesh dimension, and tries to as soon as any input is sharded. */
static void note_absent_output(struct rule *r)
{
    if (has_sharded_input(r) && mesh_of(r, tensor_arg(r, 0))->ndim > 1)
        depart(r, DTENSOR_REFUSES, "DTensor cannot place an absent output on this mesh");
}

/* The cumulative lengths of nested inputs, and the longest query and key. */
static void output_sequence_lengths(struct rule *r)
{
    for (int i = 0; i < 4; i++)
        output_none(r);
}

static void output_seed_and_offset(struct rule *r)
{
    for (int i = 0; i < 2; i++)
        leave_unplaced(r, output(r, NO_INTS, DTYPE_INT64));
}

static int64_t debug_mask_width(struct qkv in)
{
    int64_t keys = in.key->size[SEQUENCE], block = in.query->size[WIDTH] > 64 ? 128 : 256;
    if (keys <= 256)
        return keys <= 128 ? 128 : 256;
    return round_up(in.query->size[SEQUENCE], block) / block;
}

/* As wide as the value, and in the query's memory order. */
static const struct tensor *output_in_query_order(struct rule *r, const struct tensor *query,
                                                  const struct tensor *value)
{
    int last = query->ndim - 1, order[ATTENTION_DIMS];
    if (value->size[value->ndim - 1] == query->size[last])
        return output_as(r, query);
    decline_if(r, is_symbolic(r, value->size[value->ndim - 1]) || is_symbolic(r, query->size[last]),
               "query and value may be equally wide");
    int64_t size[ATTENTION_DIMS], stride[ATTENTION_DIMS];
    for (int d = 0; d <= last; d++) {
        size[d] = d == last ? value->size[value->ndim - 1] : query->size[d];
        order[d] = up_to(r, TORCH_2_14) ? last - d : d;
        stride[d] = query->stride[d] || up_to(r, TORCH_2_14) ? query->stride[d] : INT64_MAX;
    }
    sort_dims_by_stride(order, query->ndim, stride, INNERMOST_FIRST);
    struct tensor *out = output(r, (struct ints){query->ndim, size}, query->dtype);
    set_order(out, order);
    return out;
}

static const struct tensor *output_of_flash(struct rule *r)
{
    const struct tensor *query = tensor_arg(r, 0), *value = tensor_arg(r, 2);
    return up_to(r, TORCH_2_14) ? output_as(r, query) : output_in_query_order(r, query, value);
}

static void flash_attention(struct rule *r)
{
    struct qkv in = gpu_qkv_args(r, 0);
    const int64_t *q = in.query->size;
    bool debugs = bool_arg(r, 5);
    decline_if(r, debugs && r->setting->codes, "no rule covers a symbolic debug mask");
    const struct tensor *out = output_of_flash(r);
    const struct tensor *lse = output(r, INTS(q[BATCH], q[HEADS], q[SEQUENCE]), DTYPE_FLOAT32);
    output_sequence_lengths(r);
    output(r, INTS(2), DTYPE_UINT64);
    leave_unplaced(r, output(r, NO_INTS, DTYPE_UINT64));
    const struct tensor *mask =
        output(r, debugs ? INTS(q[BATCH], q[HEADS], q[SEQUENCE], debug_mask_width(in)) : INTS(0),
               in.query->dtype);
    OFFER_HEADS_AND_BATCH(r, out, lse, debugs ? mask : NULL, in.query, in.key, in.value);
}

static void efficient_attention(struct rule *r)
{
    struct qkv in = gpu_qkv_args(r, 0);
    const int64_t *q = in.query->size;
    bool keeps_lse = bool_arg(r, 4);
    const struct tensor *out = output_heads_inside(
        r, INTS(q[BATCH], q[HEADS], q[SEQUENCE], in.value->size[WIDTH]), in.query->dtype);
    const struct tensor *lse =
        output(r, INTS(q[BATCH], q[HEADS], keeps_lse ? 32 * divided_up(r, q[SEQUENCE], 32) : 0),
               DTYPE_FLOAT32);
    output_seed_and_offset(r);
    OFFER_HEADS_AND_BATCH(r, out, keeps_lse ? lse : NULL, in.query, in.key, in.value,
                          optional_tensor_arg(r, 3));
}

static void cudnn_attention(struct rule *r)
{
    struct qkv in = gpu_qkv_args(r, 0);
    const int64_t *q = in.query->size;
    if (bool_arg(r, 7))
        note_absent_output(r);
    const struct tensor *out = output_in_query_order(r, in.query, in.value);
    const struct tensor *lse = output(r, INTS(q[BATCH], q[HEADS], q[SEQUENCE], 1), DTYPE_FLOAT32);
    output_sequence_lengths(r);
    output_seed_and_offset(r);
    output_none(r);
    OFFER_HEADS_AND_BATCH(r, out, bool_arg(r, 4) ? lse : NULL, in.query, in.key, in.value,
                          optional_tensor_arg(r, 3));
}

struct attention_row {
    struct op_row op;
    bool is_cudnn;
};

/* The backward ops of flash and cuDNN attention. Their first six parameters are the same. */
static void attention_backward(struct rule *r)
{
    struct qkv in = gpu_qkv_args(r, 1);
    const struct value *bias = named_arg(r, "attn_bias");
    decline_if(r,
               is_sharded(r) && ROW(attention_row, r)->is_cudnn &&
                   (named_arg(r, "cum_seq_q")->kind != VALUE_NIL ||
                    named_arg(r, "cum_seq_k")->kind != VALUE_NIL),
               "DTensor does not place cum_seq_q and cum_seq_k");
    const struct tensor *grad_query = output_as(r, in.query);
    const struct tensor *grad_key = output_as(r, in.key);
    const struct tensor *grad_value = output_as(r, in.value);
    OFFER_HEADS_AND_BATCH(r, grad_query, grad_key, grad_value, tensor_arg(r, 0), in.query, in.key,
                          in.value, tensor_arg(r, 4), tensor_arg(r, 5),
                          bias->kind == VALUE_TENSOR ? bias->tensor : NULL);
}

/* The kernel pads the rows of the bias's gradient. */
static const struct tensor *output_bias_gradient(struct rule *r, const struct tensor *bias)
{
    decline_if(r, bias->ndim == 0, "attn_bias has no dimensions");
    int last = bias->ndim - 1;
    struct ints padded = sizes_with(r, bias, last, 16 * divided_up(r, bias->size[last], 16));
    struct tensor *out = output(r, padded, bias->dtype);
    out->size[last] = bias->size[last];
    return out;
}

static void efficient_attention_backward(struct rule *r)
{
    struct qkv in = gpu_qkv_args(r, 1);
    const struct tensor *bias = optional_tensor_arg(r, 4), *grad_bias = NULL;
    const int64_t *q = in.query->size, *k = in.key->size, *v = in.value->size;
    struct ints wanted = ints_arg(r, 10);
    decline_if(r, wanted.count != 4, "grad_input_mask must have 4 entries");

    const struct tensor *grad_query = output_heads_inside(r, sizes_of(in.query), in.query->dtype);
    const struct tensor *grad_key =
        output_heads_inside(r, INTS(q[BATCH], k[HEADS], k[SEQUENCE], q[WIDTH]), in.key->dtype);
    const struct tensor *grad_value =
        output_heads_inside(r, INTS(q[BATCH], v[HEADS], k[SEQUENCE], v[WIDTH]), in.value->dtype);
    if (bias && wanted.at[3])
        grad_bias = output_bias_gradient(r, bias);
    else
        output_none(r);
    if (bias && !grad_bias)
        note_absent_output(r);
    OFFER_HEADS_AND_BATCH(r, grad_query, grad_key, grad_value, grad_bias, tensor_arg(r, 0),
                          in.query, in.key, in.value, bias, tensor_arg(r, 5), tensor_arg(r, 6));
}

/* The op beneath flash attention, which trainers call for packed sequences. Its tensors are
 * (batch, sequence, heads, width), or (tokens, heads, width) with the sequences' cumulative
 * lengths. */
static void raw_flash_attention(struct rule *r)
{
    const struct tensor *query = tensor_arg(r, 0);
    bool is_packed = has_arg(r, 3);
    admit_gpu(r);
    decline_if(r,
               query->ndim != (is_packed ? 3 : 4) || tensor_arg(r, 1)->ndim < 3 ||
                   tensor_arg(r, 2)->ndim < 3,
               "query, key or value has the wrong number of dimensions");
    decline_if(r, bool_arg(r, 9), "no rule covers return_debug_mask");
    const int64_t *q = query->size;
    output_of_flash(r);
    output(r, is_packed ? INTS(q[1], q[0]) : INTS(q[0], q[2], q[1]), DTYPE_FLOAT32);
    output(r, INTS(2), DTYPE_UINT64);
    output(r, NO_INTS, DTYPE_UINT64);
    output(r, INTS(0), query->dtype);
}

static void raw_flash_attention_backward(struct rule *r)
{
    admit_gpu(r);
    for (int i = 1; i <= 3; i++)
        output_as(r, tensor_arg(r, i));
}

enum { GPU = SHARDS | RARE_DTYPES | SMALL_INTS | KNOWS_FAKE_LAYOUT };

static const struct attention_row rows[] = {
    {.op = {"_scaled_dot_product_flash_attention_for_cpu", cpu_attention,
            SHARDS | DECOMPOSED | DRAWS_NOTHING, FLOATS}},
    {.op = {"_scaled_dot_product_flash_attention_for_cpu_backward", cpu_attention_backward,
            SHARDS | DRAWS_NOTHING | KNOWS_FAKE_LAYOUT, FLOATS}},
    {.op = {"_scaled_dot_product_flash_attention", flash_attention, .flags = GPU}},
    {.op = {"_scaled_dot_product_flash_attention_backward", attention_backward, .flags = GPU}},
    {.op = {"_scaled_dot_product_efficient_attention", efficient_attention, .flags = GPU}},
    {.op = {"_scaled_dot_product_efficient_attention_backward", efficient_attention_backward,
            .flags = GPU}},
    {.op = {"_scaled_dot_product_cudnn_attention", cudnn_attention, .flags = GPU}},
    {{"_scaled_dot_product_cudnn_attention_backward", attention_backward, .flags = GPU},
     .is_cudnn = true},
    {.op = {"_flash_attention_forward", raw_flash_attention, .flags = RARE_DTYPES}},
    {.op = {"_flash_attention_backward", raw_flash_attention_backward, .flags = RARE_DTYPES}},
};

FAMILY(attention, rows);
