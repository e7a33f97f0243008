/* `shardprop bench`: its flags, and its course. */
#include "client/cli/bench/load.h"
#include "client/cli/command.h"

#include <math.h>

enum { DEFAULT_SECONDS = 5, DEFAULT_TIMEOUT = 120, MOST_IN_FLIGHT = 1 << 20 };

struct quantity {
    const char *wanted;
    double least, most;
    bool whole;
    struct unit {
        const char *suffix;
        double factor;
    } units[7];
};

static const struct quantity fan = {
    "a whole number from 1 to 65536", 1, 65536, true, {{"", 1}, {"k", 1e3}}};
static const struct quantity amount = {
    "a whole number, such as 5000 or 20M", 1, 1e15, true, {{"", 1}, {"k", 1e3}, {"M", 1e6}}};
static const struct quantity rate = {
    "a number of requests a second, such as 500 or 10k",
    1e-3,
    1e9,
    false,
    {{"", 1}, {"/s", 1}, {"k", 1e3}, {"k/s", 1e3}, {"M", 1e6}, {"M/s", 1e6}}};
static const struct quantity duration = {
    "a time, such as 10, 500ms or 2m",
    1e-3,
    1e8,
    false,
    {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}}};
static const struct quantity share = {
    "a share, such as 0.01 or 1%", 0, 1, false, {{"", 1}, {"%", 0.01}}};

/* Leaves *value alone if the flag is absent. */
static bool read_number(const struct invocation *invocation, const char *flag,
                        const struct quantity *quantity, double *value)
{
    const char *text = flag_value(invocation, flag);
    if (!text)
        return true;
    char *end;
    double number = strtod(text, &end);
    for (const struct unit *unit = quantity->units; end != text && unit->suffix; unit++) {
        *value = number * unit->factor;
        if (!strcasecmp(end + strspn(end, " "), unit->suffix) && *value >= quantity->least &&
            *value <= quantity->most && (!quantity->whole || fabs(*value - rint(*value)) < 1e-6)) {
            *value = quantity->whole ? rint(*value) : *value;
            return true;
        }
    }
    misused(invocation, "--%s needs %s, not \"%s\"", flag, quantity->wanted, text);
    return false;
}

static bool read_flags(const struct invocation *invocation, struct load_plan *plan,
                       struct workload *workload)
{
    *workload = (struct workload){.varies = flag_value(invocation, "vary")};
    *plan = (struct load_plan){
        .socket = invocation->socket,
        .count = INFINITY,
        .seconds = flag_value(invocation, "count") ? INFINITY : DEFAULT_SECONDS,
        .timeout = DEFAULT_TIMEOUT,
        .check_share = 1,
    };
    double connections = 1, depth = 1;
    if (!read_number(invocation, "connections", &fan, &connections) ||
        !read_number(invocation, "depth", &fan, &depth) ||
        !read_number(invocation, "rate", &rate, &plan->rate) ||
        !read_number(invocation, "count", &amount, &plan->count) ||
        !read_number(invocation, "seconds", &duration, &plan->seconds) ||
        !read_number(invocation, "timeout", &duration, &plan->timeout) ||
        !read_number(invocation, "fallback", &share, &workload->fallback_share) ||
        !read_number(invocation, "check", &share, &plan->check_share))
        return false;
    plan->connections = (uint32_t)connections;
    plan->depth = (uint32_t)depth;
    return connections * depth <= MOST_IN_FLIGHT ||
           !misused(invocation, "--connections times --depth is over %d", MOST_IN_FLIGHT);
}

static void report(const struct invocation *invocation, const struct load_plan *plan,
                   const struct workload *workload, const struct tally *tally)
{
    if (invocation->json) {
        json_t *json = tally_json(tally);
        json_object_set_new(json, "workload",
                            json_pack("{sI sI}", "requests", (json_int_t)workload->count, "varied",
                                      (json_int_t)workload->varied_count));
        print_json(json, JSON_COMPACT | JSON_REAL_PRECISION(9));
        json_decref(json);
        return;
    }
    printf("workload    %zu requests", workload->count);
    if (workload->varies)
        printf(", %zu of them varied", workload->varied_count);
    printf("; connections %u, depth %u, ", plan->connections, plan->depth);
    if (plan->rate > 0)
        printf("%.10g a second\n", plan->rate);
    else
        puts("flat out");
    tally_print(tally);
}

static int run_bench(const struct invocation *invocation)
{
    struct load_plan plan;
    struct workload workload;
    if (!read_flags(invocation, &plan, &workload))
        return EXIT_USAGE;
    struct tally tally = {0};
    enum load_end end = workload_load(&workload, invocation->operands[0])
                            ? load_run(&plan, &workload, &tally)
                            : LOAD_NOT_STARTED;
    if (end != LOAD_NOT_STARTED)
        report(invocation, &plan, &workload, &tally);
    workload_destroy(&workload);
    bool sound = end == LOAD_FINISHED && !tally.verdicts[VERDICT_WRONG] && !tally.lost;
    return sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command bench_command = {
    .name = "bench",
    .run = run_bench,
    .shared_flags = TAKES_SOCKET | TAKES_JSON,
    .flags =
        {
            {"connections", "N", "how many to open (1)"},
            {"depth", "N", "requests in flight on each (1)"},
            {"rate", "N",
             "send N a second in all, and count latency from when each was due (flat out)"},
            {"count", "N", "stop after N requests, such as 20M"},
            {"seconds", "TIME", "stop after this time (5, unless there is a --count)"},
            {"vary", NULL, "give the requests new sizes on each pass, so that no cache helps"},
            {"fallback", "SHARE", "send this share, such as 1%, to the workers (0)"},
            {"check", "SHARE", "compare this share of the answers with the embedded rules' (100%)"},
            {"timeout", "TIME", "count an answer as lost after this time (120)"},
        },
    .operands = ONE_OPTIONAL,
    .usage = "[--socket PATH] [--json] [FLAGS] [FILE]",
    .summary = "put a daemon under load, and check its answers",
    .details =
        "Replays the requests in FILE, as `query` reads them, or a built-in transformer layer.\n"
        "The exit status is 1 if an answer is wrong or lost. For example:\n\n"
        "  shardprop bench --connections 8 --depth 16 --vary --fallback 0.01% --seconds 30",
};
