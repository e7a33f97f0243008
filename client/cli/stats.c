/* `shardprop stats`: the daemon's counters, once or live. */
#include "client/cli/pipeline.h"
#include "client/cli/stats_page.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_SCREEN "\033[H\033[J"

struct reading {
    json_t *stats; /* NULL if the daemon did not answer */
    double time;
};

static struct reading take_reading(const struct invocation *invocation)
{
    json_t *stats = fetch_result(invocation, false, "stats");
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (struct reading){stats, (double)now.tv_sec + (double)now.tv_nsec / 1e9};
}

/* A daemon counts each reading too. */
static bool is_same_daemon(json_t *stats, json_t *before)
{
    json_int_t readings[2] = {0}, uptime[2] = {0};
    const char *form = "{s{sI}sI}";
    json_unpack(before, form, "requests", "stats", &readings[0], "uptime_seconds", &uptime[0]);
    json_unpack(stats, form, "requests", "stats", &readings[1], "uptime_seconds", &uptime[1]);
    return readings[1] > readings[0] && uptime[1] >= uptime[0];
}

static void show(const struct invocation *invocation, struct reading now, struct reading before)
{
    if (invocation->json)
        print_json(now.stats, JSON_COMPACT);
    else
        print_stats_page(now.stats, is_same_daemon(now.stats, before.stats) ? before.stats : NULL,
                         now.time - before.time);
}

/* Outlasts a restart of the daemon, but does not wait for one that was never there. */
static int watch(const struct invocation *invocation, double interval, long count)
{
    const char *page_break = invocation->json ? "" : isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n";
    struct timespec pause = {(time_t)interval, (long)((interval - (double)(time_t)interval) * 1e9)};
    struct reading before = {0};
    for (long shown = 0; shown < count; shown++) {
        if (shown)
            nanosleep(&pause, NULL);
        struct reading now = take_reading(invocation);
        if (now.stats) {
            if (shown || (count > 1 && *page_break != '\n'))
                fputs(page_break, stdout);
            show(invocation, now, before);
        }
        json_decref(before.stats);
        before = now;
        if (fflush(stdout) != 0 || (!now.stats && !shown))
            break;
    }
    int status = before.stats ? EXIT_SUCCESS : EXIT_FAILURE;
    json_decref(before.stats);
    return status;
}

static int run_stats(const struct invocation *invocation)
{
    const char *interval_text = flag_value(invocation, "interval"),
               *count_text = flag_value(invocation, "count");
    if (!flag_value(invocation, "watch") && !interval_text && !count_text)
        return watch(invocation, 0, 1);

    char *end;
    double interval = strtod(interval_text ?: "1", &end);
    if ((*end && strcmp(end, "s") != 0) || !(interval >= 0.01 && interval <= 86400))
        return misused(invocation, "--interval needs seconds, from 0.01 to 86400");
    long count = count_text ? strtol(count_text, &end, 10) : LONG_MAX;
    if (count_text && (*end || count < 1))
        return misused(invocation, "--count needs a whole number, from 1");
    return watch(invocation, interval, count);
}

const struct command stats_command = {
    .name = "stats",
    .run = run_stats,
    .shared_flags = TAKES_SOCKET | TAKES_JSON,
    .flags =
        {
            {"watch", NULL, "show them again each second, with rates, until Ctrl-C"},
            {"interval", "SECONDS", "watch at this pace"},
            {"count", "N", "watch, and stop after this many"},
        },
    .operands = NO_OPERANDS,
    .usage = "[--socket PATH] [--json] [--watch] [--interval SECONDS] [--count N]",
    .summary = "show the daemon's counters, once or live",
    .details =
        "Shows answers and their latency by tier, errors, workers, the cache, memory, and the ops\n"
        "that fall back to workers most. While it watches, rates and latencies are those of the\n"
        "last interval. With --json each reading is one line, with every counter.",
};
