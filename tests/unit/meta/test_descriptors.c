/* Names, placements, strides and the catalog. Agreement with PyTorch is tests/differential's job.
 */
#include "core/ops/catalog.h"
#include "core/rule/steps.h"
#include "tests/unit/suite.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define TENSOR(sizes, strides)                                                                 \
    ((struct tensor){(sizes).count, DTYPE_FLOAT32, .size = (int64_t *)(sizes).at, .id = NO_ID, \
                     .stride = (int64_t *)(strides).at})

static const char *const placements[] = {
    "R",
    "S(0)",
    "S(63)",
    "P(sum)",
    "P(product)",
    "_S(1,128)",
    "_NormP(2)",
    "_NormP(2.5)",
    "_NormP(-0.1)",
    "_NormP(inf)",
    "MaskP(sum,[32000,4096],0)",
    "MaskP(sum,[],0)",
};
static const char *const not_placements[] = {
    "",
    "RR",
    "S()",
    "S(0",
    "S(0))",
    "S(99999999999)",
    "P(mean)",
    "_S(0,0)",
    "_NormP()",
    "_NormP(nan)",
    "MaskP(sum,[1,],0)",
    "MaskP(sum,[-1],0)",
};

static void round_trip(struct scope *scope, void *context)
{
    const char *text = *(const char **)context;
    struct placement placement;
    char written[PLACEMENT_TEXT_BYTES];
    ck_assert(placement_parse(scope, TEXT(text), &placement));
    ck_assert_uint_eq(placement_format(placement, written), strlen(text));
    ck_assert_str_eq(written, text);
}

static void refuse_placement(struct scope *scope, void *context)
{
    const char *text = *(const char **)context;
    ck_assert(!placement_parse(scope, TEXT(text), &(struct placement){0}));
}

START_TEST(a_placement_is_written_as_it_was_read)
{
    struct scope scope = {0};
    ck_assert(scope_try(&scope, round_trip, (void *)&placements[_i]));
    scope_destroy(&scope);
}
END_TEST

START_TEST(other_text_is_no_placement)
{
    struct scope scope = {0};
    ck_assert(scope_try(&scope, refuse_placement, (void *)&not_placements[_i]));
    scope_destroy(&scope);
}
END_TEST

START_TEST(devices_keep_their_index)
{
    struct device device;
    char text[DEVICE_TEXT_BYTES];
    ck_assert(device_parse(TEXT("cuda:12"), &device));
    ck_assert_str_eq(device_format(device, text), "cuda:12");
    ck_assert(device_parse(TEXT("cpu:0"), &device));
    ck_assert_str_eq(device_format(device, text), "cpu");
    ck_assert(!device_parse(TEXT("cuda:"), &device));
    ck_assert(!device_parse(TEXT("cuda:-1"), &device));
    ck_assert(!device_parse(TEXT("gpu"), &device));
}
END_TEST

START_TEST(promotion_is_symmetric_and_its_result_takes_both)
{
    for (enum dtype a = DTYPE_NONE + 1; a < DTYPE_COUNT; a++) {
        ck_assert_int_eq(dtype_parse(TEXT(dtype_name(a))), a);
        for (enum dtype b = DTYPE_NONE + 1; b < a; b++) {
            enum dtype both = promote_types(a, b);
            ck_assert_int_eq(both, promote_types(b, a));
            ck_assert(both == DTYPE_NONE || (can_cast(a, both) && can_cast(b, both)));
        }
    }
    ck_assert_int_eq(promote_types(DTYPE_UINT8, DTYPE_INT8), DTYPE_INT16);
    ck_assert_int_eq(promote_types(DTYPE_FLOAT16, DTYPE_BFLOAT16), DTYPE_FLOAT32);
}
END_TEST

START_TEST(a_tensor_fits_if_its_last_byte_can_be_addressed)
{
    const int64_t huge = (int64_t)1 << 40;
    ck_assert(tensor_fits(&TENSOR(INTS(huge, 1024), INTS(1024, 1))));
    ck_assert(!tensor_fits(&TENSOR(INTS(huge, huge), INTS(0, 0))));
    ck_assert(!tensor_fits(&TENSOR(INTS(huge), INTS(huge))));
    ck_assert(!tensor_fits(&TENSOR(INTS(-1), INTS(1))));
}
END_TEST

START_TEST(a_view_cannot_join_dimensions_that_are_apart)
{
    struct tensor sliced = TENSOR(INTS(2, 3, 4), INTS(30, 4, 1));
    int64_t stride[3];
    ck_assert(view_strides(&sliced, INTS(2, 6, 2), stride));
    ck_assert(ints_equal((struct ints){3, stride}, INTS(30, 2, 1)));
    ck_assert(!view_strides(&sliced, INTS(6, 4), stride));
}
END_TEST

START_TEST(the_catalog_finds_every_op_and_derives_variants)
{
    struct catalog *catalog = catalog_create();
    for (int i = 0; i < schema_count; i++)
        for (int release = schemas[i].first_release; release <= schemas[i].last_release; release++)
            if (catalog_find(catalog, release, TEXT(schemas[i].name))->schema != &schemas[i])
                ck_abort_msg("%s is not found", schemas[i].name);
    ck_assert_ptr_null(catalog_find(catalog, NEWEST_RELEASE, TEXT("aten.mm")));

    const struct op *mm = catalog_find(catalog, NEWEST_RELEASE, TEXT("aten.mm.default"));
    const struct op *mm_out = catalog_find(catalog, NEWEST_RELEASE, TEXT("aten.mm.out"));
    ck_assert_ptr_nonnull(mm->row);
    ck_assert_ptr_eq(mm_out->row, mm->row);
    ck_assert_ptr_eq(mm_out->base, mm);
    catalog_destroy(catalog);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("descriptors");
    TCase *tests = tcase_create("descriptors");
    tcase_add_loop_test(tests, a_placement_is_written_as_it_was_read, 0, COUNT(placements));
    tcase_add_loop_test(tests, other_text_is_no_placement, 0, COUNT(not_placements));
    tcase_add_test(tests, devices_keep_their_index);
    tcase_add_test(tests, promotion_is_symmetric_and_its_result_takes_both);
    tcase_add_test(tests, a_tensor_fits_if_its_last_byte_can_be_addressed);
    tcase_add_test(tests, a_view_cannot_join_dimensions_that_are_apart);
    tcase_add_test(tests, the_catalog_finds_every_op_and_derives_variants);
    suite_add_tcase(suite, tests);
    return suite;
}
