#include "client/cli/graph/print.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"
#include "client/cli/table.h"

#include <stdio.h>

enum { GROUPS_OF_ONE_PLAN = 10, GROUPS_OF_EACH_PLAN = 5, MOST_KEYS = 4 };

static struct amount as_count(double count)
{
    return count_text((json_int_t)count);
}

/* A path ends in NULL. */
static json_t *follow(json_t *value, const char *const *path)
{
    for (; *path; path++)
        value = json_object_get(value, *path);
    return value;
}

/* The path leads to a number in each plan. */
static void add_row(struct table *table, const json_t *plans, const char *label,
                    struct amount (*format)(double), const char *const *path)
{
    table_row(table);
    table_cell(table, "%s", label);
    for (size_t p = 0; p < json_array_size(plans); p++) {
        json_t *plan = json_array_get(plans, p);
        bool failed = json_object_get(plan, "error");
        table_cell(table, "%s",
                   failed ? "failed" : format(json_number_value(follow(plan, path))).text);
    }
}

#define PATH(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A row for each key that any plan has under this path. */
static void add_rows(struct table *table, const json_t *plans, const char *prefix,
                     struct amount (*format)(double), const char *const *path)
{
    json_auto_t *all = json_object();
    for (size_t p = 0; p < json_array_size(plans); p++)
        json_object_update(all, follow(json_array_get(plans, p), path));
    const char *longer[MOST_KEYS + 1] = {0};
    int last = 0;
    for (; path[last]; last++)
        longer[last] = path[last];
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        longer[last] = json_object_iter_key(at);
        json_auto_t *label = json_sprintf("%s%s", prefix, longer[last]);
        add_row(table, plans, json_string_value(label), format, longer);
    }
}

static void add_step_rows(struct table *table, const json_t *plans, const json_t *training)
{
    double usable = number_at(training, "usable_bytes");
    table_row(table);
    table_cell(table, "fits in %s, of %s", bytes_text(usable).text, string_at(training, "gpu"));
    for (size_t p = 0; p < json_array_size(plans); p++) {
        const json_t *totals = json_object_get(json_array_get(plans, p), "totals");
        table_cell(table, "%s",
                   !totals                                     ? "failed"
                   : number_at(totals, "peak_bytes") <= usable ? "yes"
                                                               : "no");
    }
    if (json_object_get(training, "batch"))
        add_row(table, plans, "samples of a rank", as_count, PATH("totals", "step", "batch"));
    add_row(table, plans, "estimated time of the step", time_text,
            PATH("totals", "step", "time_us"));
    add_row(table, plans, "  of that, computing", time_text,
            PATH("totals", "step", "computing_us"));
}

static void print_comparison(const json_t *plans, const json_t *training)
{
    struct table table = {.alignment = "lr"};
    table_head(&table, "mesh");
    for (size_t p = 0; p < json_array_size(plans); p++)
        table_cell(&table, "%s", string_at(json_array_get(plans, p), "mesh"));
    add_row(&table, plans, "ranks", as_count, PATH("ranks"));
    add_row(&table, plans, "estimated time in collectives", time_text, PATH("totals", "time_us"));
    add_rows(&table, plans, "", as_count, PATH("totals", "collectives"));
    add_rows(&table, plans, "bytes over ", bytes_text, PATH("bytes_over"));
    add_row(&table, plans, "peak memory of a rank", bytes_text, PATH("totals", "peak_bytes"));
    if (json_object_get(training, "memory"))
        add_rows(&table, plans, "  of that, ", bytes_text, PATH("totals", "step", "memory"));
    else
        add_row(&table, plans, "  of that, inputs and weights", bytes_text,
                PATH("totals", "input_bytes"));
    if (training)
        add_step_rows(&table, plans, training);
    table_print(&table);
}

static json_t *describe_place(const char *module, const char *phase)
{
    return json_sprintf("%s%s%s%s%s", *module ? " in " : "", module, *phase ? " (" : "", phase,
                        *phase ? ")" : "");
}

static void add_group(struct table *table, const json_t *group, double total_us)
{
    json_auto_t *place = !json_object_get(group, "output")
                             ? describe_place(string_at(group, "module"), string_at(group, "phase"))
                             : json_string(" at the end");
    table_row(table);
    table_cell(table, "%s", time_text(number_at(group, "time_us")).text);
    table_cell(table, "%.0f%%", total_us ? 100 * number_at(group, "time_us") / total_us : 0);
    table_cell(table, "%s", count_text(integer_at(group, "count")).text);
    table_cell(table, "%s", bytes_text(number_at(group, "bytes")).text);
    table_cell(table, "%s over %s of %s%s", string_at(group, "kind"), string_at(group, "over"),
               string_at(group, "tensor"), json_string_value(place));
    table_head(table, "\t\t\t\t");
    table_cell(table, "  %s", string_at(group, "why"));
    if (json_object_get(group, "origin")) {
        table_head(table, "\t\t\t\t");
        table_cell(table, "  %s", string_at(group, "origin"));
    }
}

static void print_costliest(const json_t *plan, size_t most)
{
    const json_t *groups = json_object_get(plan, "groups");
    size_t count = json_array_size(groups);
    if (!count) {
        print_line("No collectives on %s.", string_at(plan, "mesh"));
        return;
    }
    print_line("The costliest collectives on %s:", string_at(plan, "mesh"));
    struct table table = {.alignment = "rrrrl"};
    table_head(&table, "time\tshare\tcount\tbytes\twhere and why");
    double rest_us = 0, total_us = number_at(json_object_get(plan, "totals"), "time_us");
    json_int_t rest_count = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *group = json_array_get(groups, i);
        if (i < most) {
            add_group(&table, group, total_us);
        } else {
            rest_us += number_at(group, "time_us");
            rest_count += integer_at(group, "count");
        }
    }
    table_print(&table);
    if (rest_count)
        printf("  %s more, estimated at %s, are in --html and --json.\n",
               count_text(rest_count).text, time_text(rest_us).text);
}

static void print_peak(const struct model *model, const json_t *plan)
{
    const json_t *totals = json_object_get(plan, "totals");
    if (json_is_true(json_object_get(totals, "symbolic")))
        puts("  Some sizes depend on data, so bytes and times rest on their hints or bounds.");
    json_int_t peak = json_object_get(totals, "peak_node") ? integer_at(totals, "peak_node") : -1;
    if (peak < 0 || peak >= model->node_count) {
        bool optimizes = json_object_get(json_object_get(model->graph, "step"), "optimizer");
        printf("  Memory peaks at the end, %s.\n",
               optimizes && !json_object_get(totals, "peak_output")
                   ? "in the optimizer's step"
                   : "as the outputs take their placements");
        return;
    }
    const struct step *step = &model->steps[peak];
    json_auto_t *place = describe_place(step->module, step->phase);
    print_line("  Memory peaks at %s%s.", step->name, json_string_value(place));
}

void print_plans(const char *title, const struct model *model, const json_t *plans)
{
    size_t p, planned = 0, inputs = json_object_size(json_object_get(model->graph, "inputs"));
    json_t *plan, *training = NULL;
    json_array_foreach (plans, p, plan) {
        planned += !json_object_get(plan, "error");
        training = training ?: follow(plan, PATH("totals", "step"));
    }
    if (!planned)
        return;
    print_line("%s: %s op%s on %s input%s", title, count_text(model->node_count).text,
               model->node_count == 1 ? "" : "s", count_text((json_int_t)inputs).text,
               inputs == 1 ? "" : "s");
    putchar('\n');
    print_comparison(plans, training);
    json_array_foreach (plans, p, plan) {
        if (json_object_get(plan, "error"))
            continue;
        putchar('\n');
        print_costliest(plan, planned == 1 ? GROUPS_OF_ONE_PLAN : GROUPS_OF_EACH_PLAN);
        print_peak(model, plan);
    }
    puts(training ? "\nTimes are estimates, not measurements: the collectives' by DTensor's cost "
                    "model, each alone,\nand the step's by a roofline, with FSDP2's overlap."
                  : "\n" TIMES_ARE_ESTIMATES);
}
