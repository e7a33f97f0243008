/* What each Check program defines for main.c. */
#pragma once

#include <check.h>

Suite *test_suite(void);
