/* `shardprop query`: a line of JSON for each request in the input. */
#include "client/cli/command.h"
#include "client/cli/pipeline.h"
#include "client/cli/source.h"

#include <unistd.h>

struct query {
    const struct invocation *invocation;
    struct source source;
    struct tidier tidier;
    struct pipeline pipeline;
};

static bool ask(struct query *query, const struct record *record)
{
    if (!record->json)
        return pipeline_reject(&query->pipeline, record->line, record->problem);
    apply_torch_flag(query->invocation, record->json);
    char note[NOTE_BYTES];
    bool alive = tidy_request(&query->tidier, record->json, note)
                     ? pipeline_send(&query->pipeline, record->line, record->json, note)
                     : pipeline_reject(&query->pipeline, record->line, note);
    json_decref(record->json);
    return alive;
}

static bool read_more(struct query *query)
{
    /* Whoever feeds the input may be waiting for the answers so far. */
    if (!input_is_ready(&query->source.input) && !pipeline_drain(&query->pipeline))
        return false;
    const char *problem = input_read(&query->source.input);
    if (problem) {
        pipeline_drain(&query->pipeline);
        complain("cannot read %s: %s", query->source.name, problem);
    }
    return !problem;
}

static bool answer_all(struct query *query)
{
    struct record record;
    enum input_status status;
    while ((status = input_next(&query->source.input, &record)) != INPUT_END)
        if (!(status == INPUT_RECORD ? ask(query, &record) : read_more(query)))
            return false;
    return pipeline_drain(&query->pipeline);
}

static int run_query(const struct invocation *invocation)
{
    struct query query = {.invocation = invocation};
    if (!source_open(&query.source, invocation->operands[0]))
        return EXIT_FAILURE;
    bool answered = false;
    query.pipeline.client = open_client(invocation, true);
    if (query.pipeline.client) {
        tidier_init(&query.tidier);
        answered = answer_all(&query);
        tidier_destroy(&query.tidier);
    }
    /* Whoever sends the output to a file would not see these errors. */
    if (query.pipeline.faulty && !isatty(STDOUT_FILENO))
        complain("malformed requests: %zu of %zu; their errors give the lines",
                 query.pipeline.faulty, query.pipeline.added);
    pipeline_destroy(&query.pipeline);
    shardprop_close(query.pipeline.client);
    source_close(&query.source);
    return answered ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command query_command = {
    .name = "query",
    .run = run_query,
    .shared_flags = TAKES_SOCKET | TAKES_EMBEDDED | TAKES_TORCH,
    .operands = ONE_OPTIONAL,
    .usage = "[--socket PATH | --embedded] [--torch RELEASE] [FILE]",
    .summary = "answer JSON requests, one line for each",
    .details =
        "Reads JSON Lines, indented JSON or a JSON array from FILE or standard input. Prints each\n"
        "reply, or {\"error\": ...}, in order. With no daemon running and no socket named, it\n"
        "answers by itself. For example:\n\n"
        "  echo '{\"op\": \"aten.t\", \"args\": [{\"size\": [8, 16], \"dtype\": \"bf16\"}]}' | "
        "shardprop query",
};
