#include "proto/polling/spin.h"

#include <sched.h>
#include <sys/resource.h>
#include <time.h>

enum {
    CONTENDED_NANOSECONDS = 500 * 1000, /* longer than the other end needs for a call */
    REST_NANOSECONDS = 200 * 1000 * 1000,
};

int64_t monotonic_nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static long times_preempted(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

bool spin_begin(struct spin *spin, int64_t nanoseconds)
{
    int64_t now = monotonic_nanoseconds();
    spin->until = now < spin->rests_until ? 0 : now + nanoseconds;
    spin->preemptions = -1; /* counted later, when there is nothing else to do */
    return spin->until;
}

bool spin_again(struct spin *spin)
{
    int64_t before = monotonic_nanoseconds();
    if (before >= spin->until)
        return false;
    if (spin->preemptions < 0)
        spin->preemptions = times_preempted();
    sched_yield();
    int64_t after = monotonic_nanoseconds();
    /* A virtual machine's core also stands still when no other thread wants it. */
    if (after - before < CONTENDED_NANOSECONDS || times_preempted() == spin->preemptions)
        return true;
    /* On a busy core a sleeper is run sooner than one who yields. */
    *spin = (struct spin){.rests_until = after + REST_NANOSECONDS};
    return false;
}
