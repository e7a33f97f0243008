/* `shardprop query`: a line of JSON for each request in the input. */
#include "client/cli/command.h"
#include "client/cli/input.h"
#include "client/cli/pipeline.h"

#include <unistd.h>

struct query {
    const struct invocation *invocation;
    struct input input;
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

/* Whoever feeds the input may be waiting for the answers so far. */
static bool print_answers(void *query)
{
    return pipeline_drain(&((struct query *)query)->pipeline);
}

static bool answer_all(struct query *query)
{
    query->input.before_waiting = print_answers;
    query->input.context = query;
    for (struct record record; input_next(&query->input, &record);)
        if (!ask(query, &record))
            return false;
    return !query->pipeline.is_lost && pipeline_drain(&query->pipeline) && !query->input.failed;
}

static int run_query(const struct invocation *invocation)
{
    struct query query = {.invocation = invocation};
    if (!input_open(&query.input, invocation->operands[0]))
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
    input_close(&query.input);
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
