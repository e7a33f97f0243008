#include "client/cli/plan/report.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"
#include "client/cli/table.h"

#include <inttypes.h>
#include <stdio.h>

json_t *describe_candidate(const struct candidate *c)
{
    return json_sprintf(
        "replicate=%" PRId64 " shard=%" PRId64 " tp=%" PRId64 ", micro-batch %" PRId64
        ", %s checkpointing",
        c->replicate, c->shard, c->tp, c->micro_batch,
        c->checkpointing == CHECKPOINT_NONE ? "no" : checkpointing_names[c->checkpointing]);
}

static void add_row(struct table *table, const struct search *search, const struct candidate *c)
{
    table_row(table);
    const int64_t sizes[] = {c->replicate, c->shard, c->tp, c->micro_batch};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        table_cell(table, "%s", count_text(sizes[i]).text);
    table_cell(table, "%s", checkpointing_names[c->checkpointing]);
    table_cell(table, "%s", bytes_text(c->peak_bytes).text);
    if (!c->fits) {
        table_take(table, why_not(search, c));
        return;
    }
    table_cell(table, "%s", time_text(c->time_us).text);
    table_cell(table, "%.0f%%", c->time_us > 0 ? 100 * (1 - c->computing_us / c->time_us) : 0);
}

/* Whether it is the first of its split, which it then marks. */
static bool is_new_split(json_t *seen, const struct candidate *c)
{
    json_auto_t *split = json_sprintf("%" PRId64 " %" PRId64, c->shard, c->tp);
    bool is_new = !json_object_get(seen, json_string_value(split));
    json_object_set_new(seen, json_string_value(split), json_true());
    return is_new;
}

#define CHOICES "replicate\tshard\ttp\tmicro-batch\tcheckpointing\tmemory\t"

static void print_tables(const struct search *search, bool all)
{
    struct table fitting = {.alignment = "rrrrlr"}, others = {.alignment = "rrrrlrl"};
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < search->count && !search->candidates[i].problem; i++) {
        const struct candidate *c = &search->candidates[i];
        if (!is_new_split(seen, c) && !all)
            continue;
        struct table *table = c->fits ? &fitting : &others;
        if (!table->rows)
            table_head(table, c->fits ? CHOICES "step time\twaiting" : CHOICES "why");
        add_row(table, search, c);
    }
    if (fitting.rows) {
        printf("\nThese fit, fastest first%s:\n",
               all ? "" : ", each split at its best (--all shows the rest)");
        table_print(&fitting);
    }
    if (others.rows) {
        printf("\nThese do not fit%s:\n", all ? "" : ", even at their smallest");
        table_print(&others);
    }
}

static void print_problems(const struct search *search)
{
    const char *heading = "\nThese cannot run:\n";
    for (size_t i = 0; i < search->count; i++) {
        const struct candidate *c = &search->candidates[i];
        if (!c->problem)
            continue;
        printf("%s  tp=%" PRId64, heading, c->tp);
        if (c->micro_batch)
            printf(", from micro-batch %" PRId64 " up", c->micro_batch);
        print_line(": %s", json_string_value(c->problem));
        heading = "";
    }
}

static void print_best(const struct candidate *best, const char *setup)
{
    json_auto_t *words = describe_candidate(best);
    printf("\nThe best is %s. At its peak it holds\n", json_string_value(words));
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        printf("%s%s %s", kind ? ", " : "", memory_kind_names[kind],
               bytes_text(best->at_peak[kind]).text);
    printf(".\nThese lines set it up, given the `model`%s that you captured:\n\n%s",
           best->tp > 1 ? " and the `tp_plan`" : "", setup);
}

void print_search(const struct search *search, const char *title, const char *setup, bool all)
{
    print_line("%s on %s GPUs, with %s samples in a step", title, count_text(search->job.gpus).text,
               count_text(search->job.samples).text);
    if (search->gpu.name)
        printf("%s of %s set-ups fit in %s, which leaves a tenth of each %s's memory to CUDA and "
               "NCCL.\n",
               count_text((json_int_t)search->fitting).text,
               count_text((json_int_t)search->count).text,
               bytes_text(usable_bytes(&search->gpu)).text, search->gpu.name);
    puts("Times are estimates by a roofline, not measurements. " NOT_SEARCHED);
    print_tables(search, all);
    print_problems(search);
    if (setup)
        print_best(search->candidates, setup);
}

static json_t *candidate_as_json(const struct search *search, const struct candidate *c)
{
    json_t *json = json_pack("{sI sb}", "tp", (json_int_t)c->tp, "fits", c->fits);
    if (c->micro_batch)
        json_object_set_new(json, "micro_batch", json_integer(c->micro_batch));
    if (!c->fits)
        json_object_set_new(json, "why", why_not(search, c));
    if (c->problem)
        return json;
    json_t *memory = json_object();
    for (int kind = 0; kind < MEMORY_KINDS; kind++)
        json_object_set_new(memory, memory_kind_names[kind],
                            json_integer(whole_bytes(c->at_peak[kind])));
    json_object_update_new(
        json, json_pack("{sI sI sI ss sf sf sI so}", "replicate", (json_int_t)c->replicate, "shard",
                        (json_int_t)c->shard, "micro_batches", (json_int_t)c->micro_batches,
                        "checkpointing", checkpointing_names[c->checkpointing], "time_us",
                        c->time_us, "computing_us", c->computing_us, "peak_bytes",
                        (json_int_t)whole_bytes(c->peak_bytes), "memory", memory));
    return json;
}

json_t *search_as_json(const struct search *search, const char *setup)
{
    json_t *candidates = json_array();
    for (size_t i = 0; i < search->count; i++)
        json_array_append_new(candidates, candidate_as_json(search, &search->candidates[i]));
    return json_pack("{ss? sI so ss?}", "gpu", search->gpu.name, "usable_bytes",
                     (json_int_t)whole_bytes(usable_bytes(&search->gpu)), "candidates", candidates,
                     "setup", setup);
}
