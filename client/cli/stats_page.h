/* The daemon's counters, laid out for a person. */
#pragma once

#include <jansson.h>

/* With `before`, the counters of `seconds` earlier, it adds rates, and latencies are those of the
 * calls in between. */
void print_stats_page(json_t *stats, json_t *before, double seconds);
