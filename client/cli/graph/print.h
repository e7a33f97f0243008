/* The plans of a graph side by side, for a terminal. */
#pragma once

#include "client/cli/graph/model.h"

void print_plans(const char *title, const struct model *model, const json_t *plans);
