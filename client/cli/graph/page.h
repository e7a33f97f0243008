/* The plans of a graph as one HTML page. page/ has its sources. */
#pragma once

#include "client/cli/graph/model.h"

/* Complains and returns false on failure. */
bool write_page(const char *path, const char *title, const struct model *model,
                const json_t *plans);
