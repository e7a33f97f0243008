/* A Llama-style layer's forward pass, backward pass and update, on an 8 × 8 mesh for data and
 * tensor parallelism: batch 16, length 2048, width 4096 in 32 heads, hidden width 14336. */
#include "client/cli/bench/transformer.h"

#define TENSOR(dtype, data, tensor, ...)                                \
    "{\"dtype\":\"" dtype "\",\"placements\":[\"" #data "\",\"" #tensor \
    "\"],\"size\":[" #__VA_ARGS__ "]}"
#define BF16(...) TENSOR("bfloat16", __VA_ARGS__)

#define SEQUENCE BF16(S(0), S(1), 16, 2048, 4096)
#define SCALES BF16(S(0), S(1), 16, 2048, 1)
#define ROWS BF16(S(0), R, 32768, 4096)
#define HEADS BF16(S(0), S(1), 16, 32, 2048, 128)
#define HALF_HEADS BF16(S(0), S(1), 16, 32, 2048, 64)
#define HIDDEN BF16(S(0), S(2), 16, 2048, 14336)
#define HIDDEN_ROWS BF16(S(0), S(1), 32768, 14336)
#define WEIGHTS "[" BF16(S(1), S(0), 14336, 4096) "," BF16(S(0), S(1), 4096, 14336) "]"

static const struct {
    const char *op, *args[8];
} calls[] = {
    {"embedding.default", {BF16(R, S(0), 128256, 4096), TENSOR("int64", S(0), R, 16, 2048)}},
    {"pow.Tensor_Scalar", {SEQUENCE, "2"}},
    {"mean.dim", {SEQUENCE, "[-1]", "true"}},
    {"add.Tensor", {SCALES, "1e-5"}},
    {"rsqrt.default", {SCALES}},
    {"mul.Tensor", {SEQUENCE, SCALES}},
    {"mul.Tensor", {SEQUENCE, BF16(R, R, 4096)}},
    {"view.default", {BF16(S(0), R, 16, 2048, 4096), "[32768,4096]"}},
    {"t.default", {BF16(R, S(0), 14336, 4096)}},
    {"mm.default", {ROWS, BF16(R, S(1), 4096, 4096)}},
    {"view.default", {BF16(S(0), S(2), 16, 2048, 4096), "[16,2048,32,128]"}},
    {"transpose.int", {BF16(S(0), S(2), 16, 2048, 32, 128), "1", "2"}},
    {"slice.Tensor", {HEADS, "3", "0", "64"}},
    {"neg.default", {HALF_HEADS}},
    {"cat.default", {"[" HALF_HEADS "," HALF_HEADS "]", "-1"}},
    {"bmm.default", {BF16(S(0), S(0), 512, 2048, 128), BF16(S(0), S(0), 512, 128, 2048)}},
    {"_safe_softmax.default", {BF16(S(0), S(1), 16, 32, 2048, 2048), "-1"}},
    {"add.Tensor", {SEQUENCE, BF16(S(0), P(sum), 16, 2048, 4096)}},
    {"mm.default", {ROWS, BF16(R, S(1), 4096, 14336)}},
    {"_unsafe_view.default", {HIDDEN_ROWS, "[16,2048,14336]"}},
    {"silu.default", {HIDDEN}},
    {"mul.Tensor", {HIDDEN, HIDDEN}},
    {"mm.default", {HIDDEN_ROWS, BF16(R, S(0), 14336, 4096)}},
    {"_log_softmax.default", {BF16(S(0), S(1), 32768, 128256), "1", "false"}},
    {"silu_backward.default", {HIDDEN, HIDDEN}},
    {"mm.default", {BF16(S(1), S(0), 14336, 32768), ROWS}},
    {"sum.dim_IntList", {SEQUENCE, "[0,1]", "true"}},
    {"expand.default", {SCALES, "[16,2048,4096]"}},
    {"div.Scalar", {SEQUENCE, "4096"}},
    {"_foreach_norm.Scalar", {WEIGHTS, "2"}},
    {"_foreach_lerp_.Scalar", {WEIGHTS, WEIGHTS, "0.1"}},
};

json_t *transformer_requests(void)
{
    json_t *requests = json_array();
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        json_t *args = json_array();
        for (const char *const *arg = calls[i].args; *arg; arg++)
            json_array_append_new(args, json_loads(*arg, JSON_DECODE_ANY, NULL));
        json_array_append_new(requests, json_pack("{ss+ so s[{s[ii]}]}", "op", "aten.", calls[i].op,
                                                  "args", args, "meshes", "shape", 8, 8));
    }
    return requests;
}
