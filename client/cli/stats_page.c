#include "client/cli/stats_page.h"

#include "client/cli/command.h"
#include "proto/text/printable.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum { NAME_WIDTH = 22, MOST_OPS = 10, MOST_TEXT = 400 };

/* One place in the counters, now and before. Either is NULL where it is absent. */
struct pair {
    json_t *now, *before;
    double seconds; /* 0 if there are no rates */
};

struct cell {
    char text[32];
};

static struct pair child(struct pair pair, const char *key)
{
    return (struct pair){json_object_get(pair.now, key), json_object_get(pair.before, key),
                         pair.seconds};
}

static struct pair entry(struct pair list, size_t index)
{
    return (struct pair){json_array_get(list.now, index), json_array_get(list.before, index),
                         list.seconds};
}

static double value(struct pair pair, const char *key)
{
    return json_number_value(json_object_get(pair.now, key));
}

static double growth(struct pair pair)
{
    return MAX(json_number_value(pair.now) - json_number_value(pair.before), 0);
}

/* Numbers in words */

static struct cell grouped(double number)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%.0f", MIN(number, 1e19));
    struct cell cell = {0};
    for (int i = 0, at = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            cell.text[at++] = ',';
        cell.text[at++] = digits[i];
    }
    return cell;
}

struct unit {
    const char *name;
    double next; /* how many of it make the next; 0 for the last */
};

static struct cell scaled(double amount, const struct unit *unit)
{
    for (; unit->next && amount >= unit->next; unit++)
        amount /= unit->next;
    struct cell cell;
    snprintf(cell.text, sizeof cell.text, "%.*g %s", amount < 99.5 ? 2 : 6,
             amount < 99.5 ? amount : (double)(long long)(amount + 0.5), unit->name);
    return cell;
}

static struct cell size(double bytes)
{
    static const struct unit units[] = {{"B", 1024}, {"KiB", 1024}, {"MiB", 1024}, {"GiB", 0}};
    return scaled(bytes, units);
}

static struct cell duration(double microseconds)
{
    static const struct unit units[] = {{"us", 1000}, {"ms", 1000}, {"s", 60},
                                        {"min", 60},  {"h", 24},    {"days", 0}};
    return scaled(microseconds, units);
}

static struct cell rate(double count, double seconds)
{
    struct cell cell = grouped(count / seconds);
    if (count && count / seconds < 10)
        snprintf(cell.text, sizeof cell.text, "%.1f", count / seconds);
    return cell;
}

static void print_text(const char *text)
{
    char shown[PRINTABLE_BYTES(MOST_TEXT)];
    fputs(printable(shown, (struct text){text, strnlen(text, MOST_TEXT)}), stdout);
}

/* Calls */

static void print_heading(const char *name, struct pair stats)
{
    printf("%-*s %14s%s", NAME_WIDTH, name, "total", stats.seconds ? "  per second" : "");
}

static void print_count(const char *name, double total, double added, double seconds)
{
    fputs("  ", stdout);
    print_text(name);
    printf("%*s %14s", MAX(NAME_WIDTH - 2 - (int)strlen(name), 0), "", grouped(total).text);
    if (seconds)
        printf(" %11s", rate(added, seconds).text);
}

static void print_counter(const char *name, struct pair counter)
{
    print_count(name, json_number_value(counter.now), growth(counter), counter.seconds);
}

/* The bound of the bucket that holds the call of this rank. */
static struct cell within(struct pair counts, json_t *bounds, double rank)
{
    for (size_t i = 0; i < json_array_size(bounds); i++) {
        rank -= growth(entry(counts, i));
        if (rank <= 0)
            return duration(json_number_value(json_array_get(bounds, i)));
    }
    return (struct cell){"longer"};
}

static void print_latency(struct pair latency, const char *result)
{
    struct pair counts = child(child(latency, result), "counts");
    json_t *bounds = child(latency, "bounds_microseconds").now;
    double calls = 0;
    for (size_t i = 0; i < json_array_size(counts.now); i++)
        calls += growth(entry(counts, i));
    if (calls)
        printf(" %9s %11s %11s",
               duration(growth(child(child(latency, result), "nanoseconds")) / calls / 1000).text,
               within(counts, bounds, calls / 2).text, within(counts, bounds, calls * 0.99).text);
    putchar('\n');
}

static void print_answers(struct pair stats)
{
    struct pair answers = child(stats, "answers"), errors = child(stats, "errors");
    const char *name;
    json_t *count;
    print_heading("Answers", stats);
    printf(" %9s %11s %11s\n", "mean", "50% within", "99% within");
    json_object_foreach (answers.now, name, count) {
        print_counter(name, child(answers, name));
        print_latency(child(stats, "latency"), name);
    }
    double total = 0, added = 0;
    json_object_foreach (errors.now, name, count) {
        total += json_number_value(count);
        added += growth(child(errors, name));
    }
    print_count("errors", total, added, stats.seconds);
    print_latency(child(stats, "latency"), "error");
}

/* Leaves out what has not occurred. */
static void print_section(const char *title, struct pair section)
{
    const char *name;
    json_t *count;
    bool begun = false;
    json_object_foreach (section.now, name, count) {
        if (!json_number_value(count))
            continue;
        if (!begun)
            puts(title);
        begun = true;
        print_counter(name, child(section, name));
        putchar('\n');
    }
}

/* The state */

static void print_workers(struct pair workers)
{
    printf("Workers      %zu of %.0f; requests: %.0f running, %.0f queued; workers: %.0f started, "
           "%.0f crashed, %.0f timed out\n",
           json_array_size(child(workers, "pids").now), value(workers, "limit"),
           value(workers, "running"), value(workers, "queued"), value(workers, "started"),
           value(workers, "crashed"), value(workers, "timed_out"));
    const char *layer, *problem = json_string_value(child(workers, "problem").now);
    if (problem) {
        fputs("             cannot start: ", stdout);
        print_text(problem);
        putchar('\n');
    }
    json_t *in_force, *sandbox = child(workers, "sandbox").now;
    json_object_foreach (sandbox, layer, in_force) {
        if (json_is_true(in_force))
            continue;
        fputs("             not confined by ", stdout);
        print_text(layer);
        putchar('\n');
    }
}

static void print_state(struct pair stats)
{
    struct pair clients = child(stats, "connections"), memory = child(stats, "memory"),
                cache = child(stats, "cache");
    printf("Uptime       %s\n", duration(MAX(value(stats, "uptime_seconds"), 1) * 1e6).text);
    printf("Clients      %s connected, %s in all, %s dropped\n",
           grouped(value(clients, "open")).text, grouped(value(clients, "accepted")).text,
           grouped(value(clients, "dropped")).text);
    printf("Memory       daemon %s; buffers %s of %s", size(value(memory, "resident_bytes")).text,
           size(value(memory, "buffered_bytes")).text,
           size(value(memory, "buffer_limit_bytes")).text);
    if (value(memory, "worker_parent_bytes"))
        printf("; PyTorch %s; largest worker %s", size(value(memory, "worker_parent_bytes")).text,
               size(value(memory, "largest_worker_bytes")).text);
    printf("\nCache        %s of %s; entries: %s\n", size(value(cache, "bytes")).text,
           size(value(cache, "limit_bytes")).text, grouped(value(cache, "entries")).text);
    print_workers(child(stats, "workers"));
}

/* Fallbacks */

struct op {
    const char *name;
    struct pair counts;
    double total, added;
};

static int busiest_first(const void *left, const void *right)
{
    const struct op *a = left, *b = right;
    double lead = b->added != a->added ? b->added - a->added : b->total - a->total;
    return lead ? (lead > 0) - (lead < 0) : strcmp(a->name, b->name);
}

static struct op read_op(struct pair fallbacks, const char *name)
{
    static const char *const results[] = {"fake", "eager", "errors"};
    struct op op = {.name = name, .counts = child(fallbacks, name)};
    for (size_t i = 0; i < sizeof results / sizeof *results; i++) {
        op.total += value(op.counts, results[i]);
        op.added += growth(child(op.counts, results[i]));
    }
    return op;
}

static void print_op(const struct op *op)
{
    double runs = value(op->counts, "runs");
    printf("%12s", grouped(op->total).text);
    if (op->counts.seconds)
        printf(" %11s", rate(op->added, op->counts.seconds).text);
    printf(" %9s %9s %9s %9s %9s  ", grouped(value(op->counts, "fake")).text,
           grouped(value(op->counts, "eager")).text, grouped(value(op->counts, "errors")).text,
           grouped(runs).text,
           runs ? duration(value(op->counts, "run_microseconds") / runs).text : "-");
    print_text(op->name);
    putchar('\n');
}

static void print_fallbacks(struct pair fallbacks)
{
    size_t count = json_object_size(fallbacks.now), filled = 0;
    if (!count)
        return;
    struct op *ops = calloc(count, sizeof *ops);
    if (!ops)
        out_of_memory();
    const char *name;
    json_t *counts;
    json_object_foreach (fallbacks.now, name, counts)
        ops[filled++] = read_op(fallbacks, name);
    qsort(ops, count, sizeof *ops, busiest_first);

    printf("\n%-12s%s %9s %9s %9s %9s %9s  op\n", "Fallbacks",
           fallbacks.seconds ? "  per second" : "", "fake", "eager", "errors", "runs", "mean run");
    for (size_t i = 0; i < MIN(count, MOST_OPS); i++)
        print_op(&ops[i]);
    if (count > MOST_OPS)
        printf("and %zu more ops, which --json lists\n", count - MOST_OPS);
    free(ops);
}

static void print_worker_counts(struct pair stats)
{
    if (!value(child(stats, "workers"), "runs"))
        return;
    puts("Left to workers");
    print_counter("run", child(child(stats, "workers"), "runs"));
    putchar('\n');
    print_counter("shared a run", child(child(stats, "workers"), "joined"));
    putchar('\n');
    print_counter("found in the cache", child(child(stats, "cache"), "hits"));
    putchar('\n');
}

void print_stats_page(json_t *stats, json_t *before, double seconds)
{
    struct pair all = {stats, before, before ? seconds : 0};
    print_state(all);
    putchar('\n');
    print_answers(all);
    print_section("Errors", child(all, "errors"));
    print_section("Calls", child(all, "requests"));
    print_worker_counts(all);
    print_fallbacks(child(all, "fallbacks"));
}
