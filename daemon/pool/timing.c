/* When the pool next looks at its queue, and how it backs off after failures. */
#include "daemon/pool/internal.h"

enum { FIRST_FORK_DELAY_MS = 10, LONGEST_FORK_DELAY_MS = 2000 };

void dispatch_at(struct pool *pool, uint64_t time)
{
    uint64_t now = uv_now(pool->loop);
    if (!pool->stopped)
        uv_timer_start(&pool->dispatch, pool->on_dispatch, time > now ? time - now : 0, 0);
}

uint64_t back_off(const struct pool *pool, int *failures, uint64_t first, uint64_t longest)
{
    uint64_t delay = first << *failures;
    *failures += delay < longest;
    return uv_now(pool->loop) + (delay < longest ? delay : longest);
}

void delay_forks(struct pool *pool)
{
    pool->next_fork =
        back_off(pool, &pool->crashes_in_a_row, FIRST_FORK_DELAY_MS, LONGEST_FORK_DELAY_MS);
}
