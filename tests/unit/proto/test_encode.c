#include "tests/unit/proto/fixtures.h"

#include <math.h>

static void assert_reply(struct setting setting, struct reply reply, const char *json)
{
    struct buffer out = {0};
    encode_reply(&out, &setting, &reply);
    assert_packed(text_of(out), json);
    buffer_free(&out);
}

START_TEST(a_metadata_reply_omits_defaults)
{
    struct tensor view = {.ndim = 1,
                          .dtype = DTYPE_COMPLEX64,
                          .size = (int64_t[]){3},
                          .stride = (int64_t[]){2},
                          .storage_offset = 5,
                          .id = 0,
                          .storage = 4,
                          .is_conj = true,
                          .device = {DEVICE_CUDA, true, 1}};
    struct tensor unknown = {.ndim = 2,
                             .dtype = DTYPE_INT64,
                             .size = (int64_t[]){-1, -2},
                             .stride = (int64_t[]){-2, 1},
                             .id = NO_ID,
                             .storage = -1};
    struct value outputs[] = {tensor_value(&view), {0}, tensor_value(&unknown)};
    assert_reply((struct setting){0},
                 (struct reply){.outputs = {3, outputs},
                                .symbol_count = 2,
                                .symbols = (struct symbol[]){{.max = 12}, {.min = 1, .max = -1}},
                                .mutated_count = 1,
                                .mutated = (int64_t[]){0}},
                 "{'tier': 'native', 'mutated': [0], 'outputs': ["
                 " {'size': [3], 'stride': [2], 'dtype': 'complex64', 'storage_offset': 5,"
                 "  'id': 0, 'storage': 4, 'is_conj': true, 'device': 'cuda:1'}, null,"
                 " {'size': [{'symbol': 'u0', 'min': 0, 'max': 12}, {'symbol': 'u1', 'min': 1}],"
                 "  'stride': [{'symbol': 'u1', 'min': 1}, 1], 'dtype': 'int64', 'storage': -1}]}");
}
END_TEST

START_TEST(a_sharded_reply_has_specs_and_the_local_call)
{
    struct mesh meshes[] = {{.ndim = 1}, {.ndim = 2}};
    struct spec plain = {(struct placement[]){shard(0)}, 0, false};
    struct spec strided = {(struct placement[]){strided_shard(0, 2), shard(0)}, 1, false};
    struct tensor placed = {.ndim = 1,
                            .dtype = DTYPE_FLOAT32,
                            .size = (int64_t[]){8},
                            .stride = (int64_t[]){1},
                            .spec = strided,
                            .local_size = (int64_t[]){2}};
    struct tensor unplaced = {.dtype = DTYPE_INT64};
    struct value outputs[] = {tensor_value(&placed), tensor_value(&unplaced)};
    struct value args[] = {tensor_value(&placed),
                           {.kind = VALUE_INTS, .ints = INTS(2, -1)},
                           {.kind = VALUE_DTYPE, .integer = DTYPE_BFLOAT16},
                           {.kind = VALUE_FLOAT, .real = -INFINITY},
                           {.kind = VALUE_FLOAT, .real = 1}};
    assert_reply((struct setting){.mesh_count = 2, .meshes = meshes},
                 (struct reply){.outputs = {2, outputs},
                                .input_count = 1,
                                .inputs = &plain,
                                .local_call = {"aten.f.default", {5, args}}},
                 "{'tier': 'native', 'inputs': [{'placements': ['S(0)']}], 'outputs': ["
                 " {'size': [8], 'stride': [1], 'dtype': 'float32', 'local_size': [2], 'mesh': 1,"
                 "  'placements': ['_S(0,2)', 'S(0)'], 'strided_as_order': false}, null],"
                 " 'local_call': {'op': 'aten.f.default',"
                 "                'args': [null, [2, -1], 'bfloat16', {'float': '-inf'}, 1.0]}}");
}
END_TEST

START_TEST(an_error_is_valid_utf8_and_carries_its_cause)
{
    struct error error = {ERROR_TIMEOUT,
                          .message = "é \xff \xc0\x80 \xed\xa0\x80 \xf4\x90\x80\x80 😀 \xe2\x82"};
    struct buffer out = {0};
    rpc_write_errors(&out, 300, (struct error[]){error, {ERROR_UNSUPPORTED, .message = "no rule"}},
                     2);
    struct rpc_answer answer;
    ck_assert(rpc_read_answer(text_of(out), &answer) && answer.is_error && answer.id == 300);
    assert_packed(answer.body, "{'code': 'timeout', 'message': 'é ? ?? ??? ???? 😀 ?\?',"
                               " 'cause': {'code': 'unsupported', 'message': 'no rule'}}");
    buffer_free(&out);
}
END_TEST

TCase *encode_tests(void)
{
    TCase *tests = tcase_create("encode");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_metadata_reply_omits_defaults);
    tcase_add_test(tests, a_sharded_reply_has_specs_and_the_local_call);
    tcase_add_test(tests, an_error_is_valid_utf8_and_carries_its_cause);
    return tests;
}
