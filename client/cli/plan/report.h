/* A search's result for people, and as JSON. */
#pragma once

#include "client/cli/plan/search.h"

#define NOT_SEARCHED "Pipeline, context and expert parallelism are not searched."

/* Unless `all`, each split of the GPUs is shown only at its best. `setup` is NULL if none fits. */
void print_search(const struct search *search, const char *title, const char *setup, bool all);

json_t *search_as_json(const struct search *search, const char *setup);

/* "replicate=1 shard=8 tp=8, micro-batch 2, full checkpointing". A new JSON string. */
json_t *describe_candidate(const struct candidate *candidate);
