/* A trace depends only on the tensor-parallel size and the micro-batch. So the graph is propagated
 * once for each of those, and core/training replays that for every split and level. */
#include "client/cli/plan/search.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"
#include "client/json.h"
#include "proto/frame.h"
#include "proto/rpc.h"
#include "proto/service/graph_call.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_DIVISORS = 1600 /* of a number under 2^31 */, BAR_WIDTH = 30 };

struct divisors {
    int count;
    int64_t at[MOST_DIVISORS];
};

struct searcher {
    struct search *search;
    const struct model *model;
    json_t *graph; /* its mesh and its inputs' sizes are rewritten for each propagation */
    struct catalog *catalog;
    int tp_dim; /* or -1 */
    size_t capacity;
    int done, total; /* propagations */
};

static void find_divisors(int64_t number, struct divisors *divisors)
{
    divisors->count = 0;
    for (int64_t d = 1; d * d <= number; d++)
        if (number % d == 0)
            divisors->at[divisors->count++] = d;
    for (int i = divisors->count - 1; i >= 0; i--)
        if (divisors->at[i] * divisors->at[i] != number)
            divisors->at[divisors->count++] = number / divisors->at[i];
}

static void advance(struct searcher *s, int propagations)
{
    int before = s->done;
    s->done += propagations;
    bool is_terminal = isatty(STDERR_FILENO);
    if (!propagations || !s->total ||
        (!is_terminal && 10LL * s->done / s->total == 10LL * before / s->total))
        return;
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '#', (size_t)BAR_WIDTH * s->done / s->total);
    fprintf(stderr, "%s[%-*s] %3lld%%%s", is_terminal ? "\r" : "", BAR_WIDTH, bar,
            100LL * s->done / s->total, is_terminal && s->done < s->total ? "" : "\n");
}

static void add(struct searcher *s, struct candidate candidate)
{
    struct search *search = s->search;
    if (search->count == s->capacity) {
        s->capacity = 2 * s->capacity + 64;
        search->candidates = reallocarray(search->candidates, s->capacity, sizeof candidate);
        if (!search->candidates)
            out_of_memory();
    }
    search->fitting += candidate.fits;
    search->candidates[search->count++] = candidate;
}

/* One trace */

struct replays {
    struct searcher *searcher;
    const struct graph_step *traced;
    struct candidate candidate;
};

static void replay_once(struct scope *scope, void *context)
{
    struct replays *r = context;
    struct candidate candidate = r->candidate;
    struct training_setup setup = r->traced->setup;
    struct mesh mesh = {3,
                        {candidate.replicate, candidate.shard, candidate.tp},
                        .devices_per_host = setup.meshes->devices_per_host};
    setup.replicate = process_group_of(&mesh, 0);
    setup.shard = process_group_of(&mesh, 1);
    setup.checkpointing = candidate.checkpointing;
    setup.micro_batches = candidate.micro_batches;

    struct step_estimate estimate =
        estimate_step(scope, r->traced->trace, &r->traced->step, &setup);
    candidate.time_us = estimate.time_us;
    candidate.computing_us = estimate.computing_us;
    candidate.peak_bytes = estimate.peak_bytes;
    memcpy(candidate.at_peak, estimate.at_peak, sizeof candidate.at_peak);
    candidate.fits = estimate.peak_bytes <= usable_bytes(setup.gpu);
    add(r->searcher, candidate);
}

static void replay_all(struct searcher *s, const struct graph_step *traced, struct candidate shared)
{
    struct replays r = {s, traced, shared};
    struct scope scope = {0};
    struct divisors splits;
    int64_t ranks = s->search->job.gpus / shared.tp;
    find_divisors(ranks, &splits);
    for (int i = 0; i < splits.count; i++) {
        r.candidate.replicate = splits.at[i];
        r.candidate.shard = ranks / splits.at[i];
        for (int level = 0; level < (traced->step.module_count ? CHECKPOINT_LEVELS : 1); level++) {
            r.candidate.checkpointing = level;
            if (!scope_try(&scope, replay_once, &r))
                out_of_memory();
            scope_reset(&scope);
        }
    }
    scope_destroy(&scope);
}

static void resize(struct searcher *s, struct candidate candidate)
{
    json_t *shape =
               json_object_get(json_array_get(json_object_get(s->graph, "meshes"), 0), "shape"),
           *dim;
    for (size_t d = 0; d < json_array_size(shape); d++)
        json_array_set_new(shape, d, json_integer((int)d == s->tp_dim ? candidate.tp : 1));
    const char *name;
    json_object_foreach (json_object_get(json_object_get(s->graph, "step"), "batch"), name, dim) {
        json_t *input = json_object_get(json_object_get(s->graph, "inputs"), name);
        json_array_set_new(json_object_get(input, "size"), json_integer_value(dim),
                           json_integer(candidate.micro_batch));
    }
}

static json_t *describe_failure(const struct searcher *s, const struct graph_call *call)
{
    struct rpc_answer answer;
    if (!rpc_read_answer((struct text){call->answer.data, call->answer.length}, &answer))
        out_of_memory();
    json_auto_t *error = unpack_json(answer.body);
    return describe_node_error(s->model, error);
}

/* Returns NULL, or why the graph cannot run like this. */
static json_t *propagate_and_replay(struct searcher *s, struct candidate shared)
{
    resize(s, shared);
    struct buffer graph = {0}, frame = {0};
    pack_json(&graph, s->graph);
    rpc_write_call(&frame, 1, "propagate_graph", (struct text){graph.data, graph.length});
    if (graph.failed || frame.failed)
        out_of_memory();
    buffer_free(&graph);

    json_t *problem = NULL;
    struct frame_scanner scanner = {0};
    size_t length;
    if (frame_scan(&scanner, frame.data, frame.length, &length) == FRAME_WHOLE) {
        struct graph_call call;
        graph_call_init(&call, s->catalog, (struct text){frame.data, length}, false);
        while (call.state == GRAPH_RUNNING)
            graph_call_step(&call);
        if (call.code == ERROR_NONE) {
            s->search->gpu = *call.training.setup.gpu;
            replay_all(s, &call.training, shared);
        } else {
            problem = describe_failure(s, &call);
        }
        graph_call_destroy(&call);
    } else {
        problem = json_string(scanner.problem);
    }
    buffer_free(&frame);
    return problem;
}

/* The search */

/* None if the samples do not divide among the ranks. */
static void find_micro_batches(struct job job, int64_t tp, struct divisors *sizes)
{
    int64_t ranks = job.gpus / tp;
    find_divisors(job.samples % ranks ? 0 : job.samples / ranks, sizes);
}

static void try_tensor_parallel(struct searcher *s, int64_t tp)
{
    struct job job = s->search->job;
    struct divisors sizes;
    find_micro_batches(job, tp, &sizes);
    json_t *problem = sizes.count ? NULL
                                  : json_sprintf("%" PRId64 " samples do not divide among %" PRId64
                                                 " data-parallel ranks",
                                                 job.samples, job.gpus / tp);
    int tried = 0;
    for (; tried < sizes.count && !problem; tried++) {
        int64_t size = sizes.at[tried];
        problem = propagate_and_replay(
            s, (struct candidate){.tp = tp,
                                  .micro_batch = size,
                                  .micro_batches = sizes.at[sizes.count - 1] / size});
        advance(s, 1);
    }
    advance(s, sizes.count - tried);
    if (problem)
        add(s, (struct candidate){.tp = tp,
                                  .micro_batch = tried > 1 ? sizes.at[tried - 1] : 0,
                                  .problem = problem});
}

static int compare(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_merit(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return compare(b->fits, a->fits) ?: compare(!b->problem, !a->problem) ?: (a->fits ? compare(a->time_us, b->time_us) : 0)
        ?: compare(a->peak_bytes, b->peak_bytes) ?: compare((double)a->tp, (double)b->tp) ?: compare(a->time_us, b->time_us);
}

/* The dimension that is not for data, if a tp_plan uses it. */
static int find_tp_dim(const json_t *graph)
{
    const json_t *names =
        json_object_get(json_array_get(json_object_get(graph, "meshes"), 0), "names");
    const json_t *setup = json_object_get(json_object_get(graph, "step"), "_setup");
    for (size_t d = 0; *string_at(setup, "tp_plan") && d < json_array_size(names); d++)
        if (!strcmp(json_string_value(json_array_get(names, d)) ?: "", "tp"))
            return (int)d;
    return -1;
}

bool search_run(struct search *search, const struct model *model, json_t *graph, const char *title)
{
    const json_t *step = json_object_get(graph, "step");
    if (!json_array_size(json_object_get(step, "units")))
        return !complain(
            "%s has no FSDP2 units; capture it with fully_shard, such as [\"layers.*\"]", title);
    if (!json_object_size(json_object_get(step, "batch")))
        return !complain("%s has no input with a dimension that counts samples", title);
    if (!json_object_get(step, "optimizer"))
        complain("%s was captured without an optimizer, so no state of one is counted", title);
    json_object_del(json_array_get(json_object_get(graph, "meshes"), 0), "coordinate");
    struct searcher s = {search, model, graph, catalog_create(), .tp_dim = find_tp_dim(graph)};
    if (!s.catalog)
        out_of_memory();

    struct divisors tps, sizes;
    find_divisors(s.tp_dim < 0 ? 1 : search->job.gpus, &tps);
    for (int i = 0; i < tps.count; i++) {
        find_micro_batches(search->job, tps.at[i], &sizes);
        s.total += sizes.count;
    }
    for (int i = 0; i < tps.count; i++)
        try_tensor_parallel(&s, tps.at[i]);
    qsort(search->candidates, search->count, sizeof *search->candidates, by_merit);
    catalog_destroy(s.catalog);
    return true;
}

void search_destroy(struct search *search)
{
    for (size_t i = 0; i < search->count; i++)
        json_decref(search->candidates[i].problem);
    free(search->candidates);
}

json_t *why_not(const struct search *search, const struct candidate *candidate)
{
    if (candidate->problem || candidate->fits)
        return json_incref(candidate->problem) ?: json_string("");
    int largest = 0;
    for (int kind = 1; kind < MEMORY_KINDS; kind++)
        largest = candidate->at_peak[kind] > candidate->at_peak[largest] ? kind : largest;
    return json_sprintf("%s too much; %s for %s",
                        bytes_text(candidate->peak_bytes - usable_bytes(&search->gpu)).text,
                        bytes_text(candidate->at_peak[largest]).text, memory_kind_names[largest]);
}
