#pragma once

#include <check.h>

void add_path_cache_tests(TCase *tests);
void add_part_tests(TCase *tests);
void add_plan_tests(TCase *tests);
void add_search_tests(TCase *tests);
