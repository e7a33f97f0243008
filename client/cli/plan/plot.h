/* A search's result as one HTML page, with a plot of memory against time. It has no script. */
#pragma once

#include "client/cli/plan/search.h"

/* At least one candidate must have an estimate. Complains and returns false on failure. */
bool plot_write(const struct search *search, const char *path, const char *title,
                const char *setup);
