#include "client/cli/bench/workload.h"

#include "client/cli/bench/transformer.h"
#include "client/cli/command.h"
#include "client/cli/input.h"

#include <time.h>
#include <unistd.h>

enum { MOST_LENGTHS = 8, MOST_POSITIONS = 6 };

static bool fits_limits(const struct buffer *call)
{
    size_t used;
    return frame_scan(&(struct frame_scanner){0}, call->data, call->length, &used) == FRAME_WHOLE;
}

static enum error_code ask_core(struct workload *workload, const struct pattern *pattern,
                                int64_t scale)
{
    struct buffer *call = &workload->call;
    call->length = workload->answer.length = 0;
    pattern_write_call(pattern, scale, 1, call);
    if (!fits_limits(call))
        return ERROR_LIMIT;
    enum error_code code = respond(&workload->tidier.responder,
                                   (struct text){call->data, call->length}, &workload->answer);
    if (workload->answer.failed)
        out_of_memory();
    return code;
}

/* Finding what can vary */

struct lengths {
    int count;
    int64_t at[MOST_LENGTHS];
};

static void note_length(struct lengths *lengths, int64_t length)
{
    for (int i = 0; i < lengths->count; i++)
        if (lengths->at[i] == length)
            return;
    if (length > 1 && lengths->count < MOST_LENGTHS)
        lengths->at[lengths->count++] = length;
}

static void find_lengths(const json_t *json, struct lengths *lengths)
{
    const json_t *size = json_object_get(json, "size");
    for (size_t dim = 0; dim < json_array_size(size); dim++)
        note_length(lengths, json_integer_value(json_array_get(size, dim)));
    for (size_t i = 0; i < json_array_size(json); i++)
        find_lengths(json_array_get(json, i), lengths);
}

static bool keeps_outcome(struct workload *workload, json_t *request, struct stretch stretch,
                          enum error_code outcome)
{
    struct pattern pattern = pattern_cut(request, stretch);
    bool keeps = !pattern.overflows && ask_core(workload, &pattern, 3) == outcome &&
                 ask_core(workload, &pattern, MOST_SCALE) == outcome;
    pattern_free(&pattern);
    return keeps;
}

/* Which sizes must agree depends on the op, so the core is asked about each guess. */
static struct stretch find_stretch(struct workload *workload, json_t *request,
                                   enum error_code outcome)
{
    struct lengths lengths = {0};
    find_lengths(json_object_get(request, "args"), &lengths);
    for (int position = 0; position <= MOST_POSITIONS; position++)
        for (int i = 0; i < lengths.count; i++)
            if (keeps_outcome(workload, request, (struct stretch){lengths.at[i], position},
                              outcome))
                return (struct stretch){lengths.at[i], position};
    return (struct stretch){0};
}

/* Loading */

/* The daemon ignores the key, but its cache of workers' answers no longer knows an earlier run's.
 */
static void make_unique(json_t *request)
{
    json_object_set_new(request, "_run", json_integer((json_int_t)time(NULL) << 24 | getpid()));
}

/* Returns NULL, or why the request cannot be sent. */
static const char *add_request(struct workload *workload, json_t *request)
{
    if (!json_is_object(request))
        return "the request is not an object";
    struct sample sample = {.plain = pattern_cut(request, (struct stretch){0})};
    enum error_code outcome = ask_core(workload, &sample.plain, 1);
    pattern_free(&sample.plain);
    if (!fits_limits(&workload->call))
        return "the request is over the protocol's limits";
    const char *first_tier =
        json_string_value(json_array_get(json_object_get(request, "tiers"), 0));
    sample.needs_workers =
        core_declined(outcome) || (first_tier && strcmp(first_tier, tier_names[TIER_NATIVE]) != 0);

    struct stretch stretch = {0};
    if (workload->varies)
        stretch = find_stretch(workload, request, outcome);
    if (workload->varies && sample.needs_workers)
        make_unique(request);
    sample.plain = pattern_cut(request, stretch);
    if (workload->fallback_share > 0) {
        if (workload->varies)
            make_unique(request);
        json_object_set_new(request, "tiers",
                            json_pack("[ss]", tier_names[TIER_FAKE], tier_names[TIER_EAGER]));
        sample.for_workers = pattern_cut(request, stretch);
    }
    buffer_append(&workload->samples, &sample, sizeof sample);
    if (workload->samples.failed)
        out_of_memory();
    workload->count++;
    workload->varied_count += stretch.length > 0;
    return NULL;
}

static void add_record(struct workload *workload, const struct record *record)
{
    char note[NOTE_BYTES];
    const char *problem = record->problem;
    if (record->json)
        problem = tidy_request(&workload->tidier, record->json, note)
                      ? add_request(workload, record->json)
                      : note;
    if (problem)
        complain("line %ld is left out: %s", record->line, problem);
    json_decref(record->json);
}

static bool read_requests(struct workload *workload, const char *path)
{
    struct input input;
    if (!input_open(&input, path))
        return false;
    for (struct record record; input_next(&input, &record);)
        add_record(workload, &record);
    if (!input.failed && !workload->count)
        complain("%s holds no request", input.name);
    input_close(&input);
    return !input.failed && workload->count;
}

bool workload_load(struct workload *workload, const char *path)
{
    tidier_init(&workload->tidier);
    if (!path) {
        json_t *requests = transformer_requests();
        for (size_t i = 0; i < json_array_size(requests); i++)
            add_request(workload, json_array_get(requests, i));
        json_decref(requests);
        return true;
    }
    return read_requests(workload, path);
}

void workload_destroy(struct workload *workload)
{
    for (size_t i = 0; i < workload->count; i++) {
        pattern_free(&workload_sample(workload, i)->plain);
        pattern_free(&workload_sample(workload, i)->for_workers);
    }
    buffer_free(&workload->samples);
    buffer_free(&workload->call);
    buffer_free(&workload->answer);
    tidier_destroy(&workload->tidier);
}

/* The series */

struct sample *workload_sample(const struct workload *workload, uint64_t number)
{
    return (struct sample *)workload->samples.data + number % workload->count;
}

static int64_t scale_of(const struct workload *workload, uint64_t number)
{
    return (int64_t)(number / workload->count % MOST_SCALE) + 1;
}

bool workload_goes_to_workers(const struct workload *workload, uint64_t number)
{
    return is_picked(number, workload->fallback_share) ||
           workload_sample(workload, number)->needs_workers;
}

void workload_write_call(const struct workload *workload, uint64_t number, uint32_t id,
                         struct buffer *out)
{
    const struct sample *sample = workload_sample(workload, number);
    bool falls_back = is_picked(number, workload->fallback_share);
    pattern_write_call(falls_back ? &sample->for_workers : &sample->plain,
                       scale_of(workload, number), id, out);
}

enum error_code workload_ask_core(struct workload *workload, uint64_t number)
{
    return ask_core(workload, &workload_sample(workload, number)->plain,
                    scale_of(workload, number));
}
