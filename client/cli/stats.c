/* `shardprop stats`: the daemon's counters. */
#include "client/cli/command.h"

#include <stdlib.h>

static int run_stats(const struct invocation *invocation)
{
    json_t *stats = fetch_result(invocation, false, "stats");
    if (!stats)
        return EXIT_FAILURE;
    /* Measured times read better without the last digits of their binary form. */
    print_json(stats, JSON_REAL_PRECISION(12) | (invocation->json ? JSON_COMPACT : JSON_INDENT(2)));
    json_decref(stats);
    return EXIT_SUCCESS;
}

const struct command stats_command = {
    .name = "stats",
    .run = run_stats,
    .shared_flags = TAKES_SOCKET | TAKES_JSON,
    .operands = NO_OPERANDS,
    .usage = "[--socket PATH] [--json]",
    .summary = "print the daemon's counters",
    .details = "Prints them as indented JSON, or on one line with --json.",
};
