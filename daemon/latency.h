/* A histogram of how long calls took. */
#pragma once

#include <stdint.h>

enum { LATENCY_BOUNDS = 24 };

static const uint64_t latency_bounds_microseconds[LATENCY_BOUNDS] = {
    1,      2,      5,       10,      20,      50,       100,      200,
    500,    1000,   2000,    5000,    10000,   20000,    50000,    100000,
    200000, 500000, 1000000, 2000000, 5000000, 10000000, 20000000, 50000000,
};

struct latency {
    uint64_t counts[LATENCY_BOUNDS + 1]; /* above the bound before, up to its own; then the rest */
    uint64_t nanoseconds;
};

/* Searches from the low end, where nearly all calls are. */
static inline void latency_record(struct latency *latency, uint64_t nanoseconds)
{
    int at = 0;
    while (at < LATENCY_BOUNDS && nanoseconds > latency_bounds_microseconds[at] * 1000)
        at++;
    latency->counts[at]++;
    latency->nanoseconds += nanoseconds;
}
