/* How long the daemon polls after an answer. A trainer's misses come in bursts, where polling
 * saves each of them a wake-up. A slow, steady stream must not cost a core. */
#pragma once

#include <stdint.h>

/* Start from {0}. Times are nanoseconds. */
struct linger_policy {
    int64_t last_answer, granted;
    int64_t debt;          /* polling in long pauses, which the passing of time pays off */
    int64_t longest_pause; /* within a burst; it fades */
    int long_pauses;       /* in a row */
};

/* For a call that came and was answered at these times. 0 means to sleep at once. */
int64_t linger_after(struct linger_policy *linger, int64_t came, int64_t answered);
