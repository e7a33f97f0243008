/* The lines of Python that set a model up as a candidate says, with PyTorch alone. */
#pragma once

#include "client/cli/plan/search.h"

/* For free(). */
char *setup_lines(const json_t *graph, const struct candidate *candidate);
