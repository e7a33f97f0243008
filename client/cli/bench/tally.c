#include "client/cli/bench/tally.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { BAR_WIDTH = 40, MOST_BANDS = 64 };

static const char *const latency_names[LATENCY_COUNT] = {"all", "native", "workers"};

static const struct {
    const char *name;
    double share;
} quantiles[] = {{"p50", 0.5}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}};

enum { QUANTILE_COUNT = sizeof quantiles / sizeof *quantiles };

static double per_second(const struct tally *tally)
{
    return tally->seconds > 0 ? (double)tally->answered / tally->seconds : 0;
}

static double mebibytes(int64_t bytes)
{
    return (double)bytes / (1 << 20);
}

static uint64_t error_count(const struct tally *tally)
{
    uint64_t count = 0;
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        count += tally->errors[code];
    return count;
}

void tally_clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

void tally_show_progress(const struct tally *tally, double done)
{
    tally_clear_progress();
    fprintf(stderr,
            "%3.0f%%  %" PRIu64 " answers, %.0f/s, %" PRIu64 " errors, %" PRIu64 " wrong, %" PRIu64
            " lost, %.1f MiB%s",
            100 * MIN(done, 1), tally->answered, per_second(tally), error_count(tally),
            tally->verdicts[VERDICT_WRONG], tally->lost, mebibytes(tally->daemon_bytes.end),
            isatty(STDERR_FILENO) ? "" : "\n");
}

/* The answers that took less than `below` nanoseconds, and no less than the band before. */
struct band {
    uint64_t below, count;
};

/* Bands end at 1, 2, 5, 10, 20… µs. Returns those from the first to the last that is not empty. */
static int cut_bands(const struct histogram *histogram, struct band bands[MOST_BANDS])
{
    int count = 0;
    uint64_t seen = 0, below = 1000;
    for (int step = 0; seen < histogram->count; below = below * (step++ % 3 == 1 ? 5 : 4) / 2) {
        uint64_t now = histogram_below(histogram, below);
        if (now)
            bands[count++] = (struct band){below, now - seen};
        seen = now;
    }
    return count;
}

/* In ten columns. */
static void print_duration(uint64_t nanoseconds)
{
    static const char *const units[] = {"us", "ms", "s"};
    double value = (double)nanoseconds / 1000;
    int unit = 0;
    for (; unit < 2 && value >= 999.5; unit++)
        value /= 1000;
    printf("%*.3g %s", 9 - (int)strlen(units[unit]), value, units[unit]);
}

static void print_latencies(const struct tally *tally)
{
    printf("\n%-10s", "latency");
    for (int q = 0; q < QUANTILE_COUNT; q++)
        printf("%10s", quantiles[q].name);
    printf("%12s\n", "answers");
    bool mixed =
        tally->nanoseconds[LATENCY_NATIVE].count && tally->nanoseconds[LATENCY_WORKERS].count;
    for (enum latency kind = 0; kind < (mixed ? LATENCY_COUNT : LATENCY_ALL + 1); kind++) {
        printf("  %-8s", latency_names[kind]);
        for (int q = 0; q < QUANTILE_COUNT; q++)
            print_duration(histogram_quantile(&tally->nanoseconds[kind], quantiles[q].share));
        printf("%12" PRIu64 "\n", tally->nanoseconds[kind].count);
    }
}

static void print_histogram(const struct histogram *histogram)
{
    struct band bands[MOST_BANDS];
    int count = cut_bands(histogram, bands);
    uint64_t most = 1;
    for (int i = 0; i < count; i++)
        most = MAX(most, bands[i].count);
    putchar('\n');
    for (int i = 0; i < count; i++) {
        fputs("  under", stdout);
        print_duration(bands[i].below);
        fputs("  ", stdout);
        for (uint64_t column = 0; column < BAR_WIDTH; column++)
            putchar(column * most < bands[i].count * BAR_WIDTH ? '#' : ' ');
        printf(" %6.2f%% %10" PRIu64 "\n",
               100.0 * (double)bands[i].count / (double)histogram->count, bands[i].count);
    }
}

void tally_print(const struct tally *tally)
{
    printf("throughput  %.0f answers/s: %" PRIu64 " in %.2f s\n", per_second(tally),
           tally->answered, tally->seconds);
    if (tally->unsent)
        printf("            %" PRIu64 " more were due, and never sent: the rate is too high\n",
               tally->unsent);
    if (tally->answered) {
        print_latencies(tally);
        print_histogram(&tally->nanoseconds[LATENCY_ALL]);
    }
    printf("\nchecks      %" PRIu64 " right, %" PRIu64 " wrong, %" PRIu64 " lost, %" PRIu64
           " unchecked\n",
           tally->verdicts[VERDICT_RIGHT], tally->verdicts[VERDICT_WRONG], tally->lost,
           tally->verdicts[VERDICT_UNCHECKED]);
    printf("errors      %" PRIu64 "\n", error_count(tally));
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        if (tally->errors[code])
            printf("  %-16s %" PRIu64 "\n", error_code_name(code), tally->errors[code]);
    if (tally->daemon_bytes.start)
        printf("daemon      %.1f MiB at the start, %.1f at the peak, %.1f at the end\n",
               mebibytes(tally->daemon_bytes.start), mebibytes(tally->daemon_bytes.peak),
               mebibytes(tally->daemon_bytes.end));
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *latency_json(const struct histogram *histogram)
{
    if (!histogram->count)
        return json_null();
    json_t *json = json_object();
    set_count(json, "count", histogram->count);
    for (int q = 0; q < QUANTILE_COUNT; q++)
        json_object_set_new(
            json, quantiles[q].name,
            json_real((double)histogram_quantile(histogram, quantiles[q].share) / 1000));
    return json;
}

json_t *tally_json(const struct tally *tally)
{
    json_t *json = json_pack("{sf sf}", "seconds", tally->seconds, "per_second", per_second(tally));
    set_count(json, "sent", tally->sent);
    set_count(json, "unsent", tally->unsent);
    set_count(json, "answered", tally->answered);
    set_count(json, "lost", tally->lost);
    set_count(json, "right", tally->verdicts[VERDICT_RIGHT]);
    set_count(json, "wrong", tally->verdicts[VERDICT_WRONG]);
    set_count(json, "unchecked", tally->verdicts[VERDICT_UNCHECKED]);

    json_t *errors = json_object(), *latencies = json_object(), *histogram = json_array();
    for (enum error_code code = ERROR_NONE + 1; code < ERROR_CODE_COUNT; code++)
        if (tally->errors[code])
            set_count(errors, error_code_name(code), tally->errors[code]);
    for (enum latency kind = 0; kind < LATENCY_COUNT; kind++)
        json_object_set_new(latencies, latency_names[kind],
                            latency_json(&tally->nanoseconds[kind]));
    struct band bands[MOST_BANDS];
    for (int i = 0, count = cut_bands(&tally->nanoseconds[LATENCY_ALL], bands); i < count; i++)
        json_array_append_new(histogram,
                              json_pack("{sI sI}", "under_us", (json_int_t)bands[i].below / 1000,
                                        "count", (json_int_t)bands[i].count));
    json_object_set_new(json, "errors", errors);
    json_object_set_new(json, "latency_us", latencies);
    json_object_set_new(json, "histogram", histogram);
    json_object_set_new(json, "daemon_bytes",
                        json_pack("{sI sI sI}", "start", (json_int_t)tally->daemon_bytes.start,
                                  "peak", (json_int_t)tally->daemon_bytes.peak, "end",
                                  (json_int_t)tally->daemon_bytes.end));
    return json;
}
