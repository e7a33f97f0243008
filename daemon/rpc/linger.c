#include "daemon/rpc/linger.h"

#include <stdbool.h>
#include <sys/param.h>

enum {
    LINGER = 2000 * 1000,
    FREE_PAUSE = 300 * 1000, /* polling through a shorter one is always worth it */
    MOST_DEBT = 30 * 1000 * 1000,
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

    linger->granted =
        linger->debt < MOST_DEBT && linger->long_pauses < PAUSES_THAT_END_A_BURST ? LINGER : 0;
    return linger->granted;
}
