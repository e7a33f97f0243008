#include "core/base/scope.h"
#include "tests/unit/suite.h"

#include <stdint.h>

static void fail_inside(struct scope *scope, void *context)
{
    scope_fail(scope, ERROR_OP, "size %d", *(int *)context);
}

static void fail_with_prefix(struct scope *scope, void *context)
{
    if (!scope_try(scope, fail_inside, context))
        scope_refail(scope, "element %d: ", 3);
}

START_TEST(a_failure_unwinds_through_nested_tries)
{
    struct scope scope = {0};
    ck_assert(!scope_try(&scope, fail_with_prefix, &(int){7}));
    ck_assert_int_eq(scope.error.code, ERROR_OP);
    ck_assert_str_eq(scope.error.message, "element 3: size 7");
    ck_assert_ptr_null(scope.escape);
    scope_destroy(&scope);
}
END_TEST

static void allocate(struct scope *scope, void *count)
{
    scope_alloc(scope, *(size_t *)count, 16);
}

START_TEST(an_enormous_allocation_is_a_limit_error)
{
    size_t counts[] = {(size_t)1 << 30, SIZE_MAX / 16, SIZE_MAX};
    struct scope scope = {0};
    ck_assert(!scope_try(&scope, allocate, &counts[_i]));
    ck_assert_int_eq(scope.error.code, ERROR_LIMIT);
    scope_destroy(&scope);
}
END_TEST

static void grow_and_check(struct scope *scope, void *context)
{
    int *array = NULL, count = *(int *)context;
    for (int i = 0; i < count; i++) {
        array = scope_grow(scope, array, i, sizeof *array);
        if (array[i] != 0)
            ck_abort_msg("element %d is not zeroed", i);
        array[i] = i + 1;
    }
    for (int i = 0; i < count; i++)
        if (array[i] != i + 1)
            ck_abort_msg("element %d was lost", i);
}

START_TEST(a_reset_gives_back_all_but_one_small_chunk)
{
    struct scope scope = {0};
    for (int round = 0; round < 2; round++) {
        ck_assert(scope_try(&scope, grow_and_check, &(int){200000}));
        ck_assert_uint_gt(scope.reserved, 800000);
        scope_reset(&scope);
        ck_assert_uint_le(scope.reserved, 65536);
    }
    scope_destroy(&scope);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scope");
    TCase *tests = tcase_create("scope");
    tcase_add_test(tests, a_failure_unwinds_through_nested_tries);
    tcase_add_loop_test(tests, an_enormous_allocation_is_a_limit_error, 0, 3);
    tcase_add_test(tests, a_reset_gives_back_all_but_one_small_chunk);
    suite_add_tcase(suite, tests);
    return suite;
}
