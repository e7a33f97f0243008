/* An output flag replaces only an earlier output of its own kind. */
#pragma once

#include "client/cli/command.h"

#include <stdio.h>

/* Whether the flag is absent, or names no file with content, or one that `is_own` recognises.
 * Otherwise it complains that the file is not `kind`, such as "a recording". */
bool may_write_output(const struct invocation *invocation, const char *flag, const char *kind,
                      bool (*is_own)(FILE *file));
