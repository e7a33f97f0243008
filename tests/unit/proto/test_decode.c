#include "tests/unit/proto/fixtures.h"

#include <math.h>

static struct responder responder;
static struct buffer frame;

static void set_up(void)
{
    ck_assert(responder_init(&responder, NULL));
}

static void tear_down(void)
{
    responder_destroy(&responder);
    buffer_free(&frame);
}

/* Takes the buffer. */
static bool decode_packed(struct buffer request)
{
    frame.length = 0;
    rpc_write_call(&frame, 1, "propagate", text_of(request));
    ck_assert(responder_open(&responder, text_of(frame)));
    ck_assert_uint_eq(responder.call.params_bytes.length, request.length);
    ck_assert_mem_eq(responder.call.params_bytes.at, request.data, request.length);
    buffer_free(&request);
    return responder_decode(&responder);
}

static const struct value *decode_args(const char *json)
{
    ck_assert_msg(decode_packed(packed(json)), "%s", responder.scope.error.message);
    return responder.request.args.at;
}

#define ARGS(args) "{'op': 'f', 'args': [" args "]}"
#define TENSOR(fields) ARGS("{'dtype': 'float32', " fields "}")
#define SHARDED(fields)                                                                            \
    "{'op': 'f', 'meshes': [{'shape': [2]}], 'args': [{'dtype': 'int8', 'size': [4], " fields "}]" \
    "}"
#define MESH(fields) "{'op': 'f', 'meshes': [{" fields "}]}"

START_TEST(absent_fields_take_their_defaults)
{
    const struct tensor *tensor =
        decode_args(TENSOR("'size': [2, 3, 4], 'stride': null, '_later': [1]"))->tensor;
    ck_assert(ints_equal(strides_of(tensor), INTS(12, 4, 1)));
    ck_assert(tensor->id == NO_ID && tensor->storage == NO_ID && !tensor->spec.placements);
    ck_assert(tensor->device.type == DEVICE_CPU && !tensor->symbolic);
    ck_assert_int_eq(responder.request.setting.default_dtype, DTYPE_FLOAT32);
    ck_assert_int_eq(responder.tiers.count, TIER_COUNT);
}
END_TEST

START_TEST(a_sharded_tensor_follows_its_mesh)
{
    const struct tensor *tensor =
        decode_args("{'args': [{'size': [4, 6], 'dtype': 'bool', 'mesh': 1,"
                    "           'placements': ['S(-1)', '_S(-2,2)']}],"
                    " 'tiers': ['eager', 'native', 'eager'], 'op': 'f', 'meshes': [{'shape': [2]},"
                    " {'shape': [2, 3], 'device': 'cuda', 'coordinate': [1, 2]}]}")
            ->tensor;
    ck_assert(same_placement(tensor->spec.placements[0], shard(1)));
    ck_assert(same_placement(tensor->spec.placements[1], strided_shard(0, 2)));
    ck_assert(tensor->spec.strided_as_order && tensor->device.type == DEVICE_CUDA);
    const struct mesh *mesh = &responder.request.setting.meshes[tensor->spec.mesh];
    ck_assert(mesh->coordinate[1] == 2 && mesh->devices_per_host == 8);
    struct tiers tiers = responder.tiers;
    ck_assert(tiers.count == 2 && tiers.at[0] == TIER_EAGER && tiers.at[1] == TIER_NATIVE);
}
END_TEST

START_TEST(numbers_keep_their_kind)
{
    const struct value *args =
        decode_args(ARGS("1, 1.0, true, {'float': '-inf'}, {'complex': [1, {'float': 'nan'}]},"
                         "{'uint64': '9223372036854775808'}, {'symbol': 's0'},"
                         "{'size': [{'symbol': 'u0', 'min': 0, 'max': 12}], 'dtype': 'int64'}"));
    ck_assert(args[0].kind == VALUE_INT && args[1].kind == VALUE_FLOAT);
    ck_assert(args[2].kind == VALUE_BOOL && args[3].real == -INFINITY);
    ck_assert(args[4].kind == VALUE_COMPLEX && args[4].real == 1 && isnan(args[4].imag));
    ck_assert(args[5].kind == VALUE_OPAQUE && args[6].kind == VALUE_SYMBOL);
    ck_assert(args[7].tensor->symbolic);
}
END_TEST

static const struct {
    const char *request, *message;
} malformed[] = {
    {"[]", "the request must be a map, not a list"},
    {"{}", "op is missing"},
    {"{'op': 'f', 'args': 3}", "f: args must be a list, not an integer"},
    {"{'op': 'f', 'tiers': []}", "f: tiers is empty"},
    {"{'op': 'f', 'tiers': ['gpu']}", "f: tiers[0] 'gpu' is not native"},
    {"{'op': 'f', 'default_dtype': 'int8'}", "f: default_dtype must be float32"},
    {"{'op': 'f', 'kwargs': {'out': [{'size': [1]}]}}", "f: kwargs.out[0].dtype is missing"},
    {ARGS("1, {'size': [-1], 'dtype': 'int8'}"), "f: args[1].size[0] is negative"},
    {ARGS("{'size': [1], 'dtype': 'real'}"), "f: args[0].dtype 'real' is not a dtype"},
    {ARGS("{'dtype': 'int8'}"), "f: args[0].size is missing"},
    {ARGS("{'complex': [1]}"), "f: args[0].complex must be [real, imaginary]"},
    {ARGS("{'float': 'big'}"), "f: args[0].float must be"},
    {ARGS("{'symbol': 'u0', 'min': 3, 'max': 2}"), "f: args[0] has a min above its max"},
    {TENSOR("'size': [2.0]"), "f: args[0].size[0] must be an integer, not a float"},
    {TENSOR("'size': [{'uint64': '9223372036854775808'}]"), "f: args[0].size[0] is over"},
    {TENSOR("'size': [4294967296, 4294967296]"), "f: args[0].size overflows"},
    {TENSOR("'size': [3], 'stride': [4611686018427387904]"), "f: args[0] has a stride or"},
    {TENSOR("'size': [3], 'storage_offset': 9223372036854775807"), "f: args[0] has a stride or"},
    {TENSOR("'size': [3], 'stride': [1, 1]"), "f: args[0].stride has 2 entries, but size has 1"},
    {TENSOR("'size': [3], 'id': -1"), "f: args[0].id is negative"},
    {TENSOR("'size': [3], 'device': 'gpu'"), "f: args[0].device 'gpu' is not a device"},
    {TENSOR("'size': [3], 'layout': 'dense'"), "f: args[0].layout 'dense' is not a layout"},
    {TENSOR("'size': [3], 'is_conj': 1"), "f: args[0].is_conj must be true or false"},
    {TENSOR("'size': [3], 'placements': ['R']"), "f: args[0] has placements, but the request"},
    {SHARDED("'id': 0"), "f: args[0].placements is missing"},
    {SHARDED("'placements': ['R', 'R']"), "f: args[0].placements has 2 entries"},
    {SHARDED("'placements': ['S(1)']"), "f: args[0].placements[0] shards dimension 1 of"},
    {SHARDED("'placements': ['S(-2)']"), "f: args[0].placements[0] shards dimension -2 of"},
    {SHARDED("'placements': ['_S(0,0)']"), "f: args[0].placements[0] '_S(0,0)' is not a"},
    {SHARDED("'placements': ['R'], 'mesh': 1"), "f: args[0].mesh is 1"},
    {MESH("'shape': []"), "f: meshes[0].shape is empty"},
    {MESH("'shape': [2, 0]"), "f: meshes[0].shape[1] must be at least 1"},
    {MESH("'shape': [65536, 65536]"), "f: meshes[0].shape has 2^31 devices"},
    {MESH("'shape': [2], 'coordinate': [2]"), "f: meshes[0].coordinate[0] is outside"},
    {MESH("'shape': [2], 'coordinate': []"), "f: meshes[0].coordinate has 0 entries"},
    {MESH("'shape': [2], 'devices_per_host': 0"), "f: meshes[0].devices_per_host must be at"},
};

static void assert_error(enum error_code code, const char *start)
{
    const struct error *error = &responder.scope.error;
    ck_assert_msg(!strncmp(error->message, start, strlen(start)), "wanted \"%s\", got \"%s\"",
                  start, error->message);
    ck_assert_int_eq(error->code, code);
}

START_TEST(an_error_names_the_op_and_the_argument)
{
    ck_assert(!decode_packed(packed(malformed[_i].request)));
    assert_error(ERROR_BAD_REQUEST, malformed[_i].message);
}
END_TEST

static struct buffer request_of_tensors(int count, int ndim)
{
    struct buffer out = {0};
    pack_map(&out, 2);
    pack_string(&out, "op");
    pack_string(&out, "f");
    pack_string(&out, "args");
    pack_array(&out, count);
    for (int i = 0; i < count; i++) {
        pack_map(&out, 2);
        pack_string(&out, "dtype");
        pack_string(&out, "bool");
        pack_string(&out, "size");
        pack_array(&out, ndim);
        for (int d = 0; d < ndim; d++)
            pack_int(&out, 1);
    }
    return out;
}

START_TEST(the_limits_on_dimensions_and_tensors_are_exact)
{
    ck_assert(decode_packed(request_of_tensors(1, MAX_DIMS)));
    ck_assert(!decode_packed(request_of_tensors(1, MAX_DIMS + 1)));
    assert_error(ERROR_LIMIT, "f: args[0].size has 65 dimensions");
    ck_assert(decode_packed(request_of_tensors(MAX_TENSORS, 0)));
    ck_assert(!decode_packed(request_of_tensors(MAX_TENSORS + 1, 0)));
    assert_error(ERROR_LIMIT, "f: args[262144] is over the limit");
    ck_assert(decode_packed(packed(MESH("'shape': [1, 1, 1, 1, 1, 1, 1, 1]"))));
    ck_assert(!decode_packed(packed(MESH("'shape': [1, 1, 1, 1, 1, 1, 1, 1, 1]"))));
    assert_error(ERROR_LIMIT, "f: meshes[0].shape has 9 dimensions");
}
END_TEST

TCase *decode_tests(void)
{
    TCase *tests = tcase_create("decode");
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, absent_fields_take_their_defaults);
    tcase_add_test(tests, a_sharded_tensor_follows_its_mesh);
    tcase_add_test(tests, numbers_keep_their_kind);
    tcase_add_loop_test(tests, an_error_names_the_op_and_the_argument, 0,
                        sizeof malformed / sizeof *malformed);
    tcase_add_test(tests, the_limits_on_dimensions_and_tensors_are_exact);
    return tests;
}
