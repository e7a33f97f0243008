/* Waiting without sleeping. Waking an idle core costs ten times as much as answering a call, so
 * both ends poll for a moment first, unless another process wants their core. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Start from {0}. Times are the monotonic clock's. */
struct spin {
    int64_t until, rests_until;
    long preemptions; /* of this thread, when the polling began */
};

int64_t monotonic_nanoseconds(void);

/* Allows polling for this long. False if the core has been wanted lately. */
bool spin_begin(struct spin *spin, int64_t nanoseconds);

/* Offers the core to others, and says whether to poll once more. */
bool spin_again(struct spin *spin);
