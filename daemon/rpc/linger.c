#include "daemon/rpc/linger.h"

#include <stdbool.h>
#include <sys/param.h>

enum {
    MOST_LINGER = 5000 * 1000,
    FREE_PAUSE = 300 * 1000,  /* polling through a shorter one is always worth it */
    ANSWERS_REMEMBERED = 256, /* more than a step has misses */
    MOST_DEBT = 50 * 1000 * 1000,
    TIME_PER_POLLING = 20, /* so the longer ones take a twentieth of a core at most */
    PAUSES_THAT_END_A_BURST = 16,
};

int64_t linger_after(struct linger_policy *linger, int64_t came, int64_t answered)
{
    int64_t pause = came - linger->last_answer;
    bool is_long = pause >= FREE_PAUSE;
    int64_t spent = is_long ? MIN(pause, linger->granted) : 0;
    int64_t paid = (answered - linger->last_answer) / TIME_PER_POLLING;
    linger->debt = MAX(linger->debt + spent - paid, 0);
    linger->long_pauses = is_long ? MIN(linger->long_pauses + 1, PAUSES_THAT_END_A_BURST) : 0;
    linger->last_answer = answered;

    /* Polling slows the cores beside it, so it lasts little longer than it has lately had to. */
    linger->longest_pause -= linger->longest_pause / ANSWERS_REMEMBERED;
    if (pause < MOST_LINGER)
        linger->longest_pause = MAX(linger->longest_pause, pause);
    bool polls = linger->debt < MOST_DEBT && linger->long_pauses < PAUSES_THAT_END_A_BURST;
    linger->granted = polls ? MIN(FREE_PAUSE + linger->longest_pause * 3 / 2, MOST_LINGER) : 0;
    return linger->granted;
}
