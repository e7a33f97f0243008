/* Counts latencies in a fixed amount of memory, to within 1%. */
#pragma once

#include <stdint.h>

enum { STEP_BITS = 7, HISTOGRAM_BUCKETS = (64 - STEP_BITS + 1) << STEP_BITS };

/* All zeros is empty. */
struct histogram {
    uint64_t count, max;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);

/* The value that this share of all, from 0 to 1, does not exceed. */
uint64_t histogram_quantile(const struct histogram *histogram, double share);

/* How many lie in the buckets before this value's. */
uint64_t histogram_below(const struct histogram *histogram, uint64_t value);
