#include "client/cli/bench/histogram.h"

#include <math.h>
#include <sys/param.h>

enum { STEPS = 1 << STEP_BITS }; /* in each power of two */

static int bucket_of(uint64_t value)
{
    int dropped = 63 - __builtin_clzll(value | STEPS) - STEP_BITS;
    return dropped * STEPS + (int)(value >> dropped);
}

static uint64_t highest_in(int bucket)
{
    int dropped = MAX(bucket / STEPS - 1, 0);
    return ((uint64_t)(bucket - dropped * STEPS + 1) << dropped) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram->buckets[bucket_of(value)]++;
    histogram->count++;
    histogram->max = MAX(histogram->max, value);
}

uint64_t histogram_quantile(const struct histogram *histogram, double share)
{
    uint64_t wanted = MAX((uint64_t)ceil(share * (double)histogram->count), 1), seen = 0;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        if ((seen += histogram->buckets[i]) >= wanted)
            return MIN(highest_in(i), histogram->max);
    return histogram->max;
}

uint64_t histogram_below(const struct histogram *histogram, uint64_t value)
{
    uint64_t count = 0;
    for (int i = bucket_of(value) - 1; i >= 0; i--)
        count += histogram->buckets[i];
    return count;
}
