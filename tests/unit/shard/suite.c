#include "tests/unit/suite.h"

#include "tests/unit/shard/cases.h"

Suite *test_suite(void)
{
    TCase *tests = tcase_create("shard");
    tcase_set_timeout(tests, 0);
    add_path_cache_tests(tests);
    add_part_tests(tests);
    add_plan_tests(tests);
    add_search_tests(tests);
    Suite *suite = suite_create("shard");
    suite_add_tcase(suite, tests);
    return suite;
}
