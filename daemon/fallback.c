#include "daemon/fallback.h"

#include "daemon/input_bytes.h"
#include "daemon/ranks.h"

#include <inttypes.h>

bool fallback_init(struct fallback *fallback, uv_loop_t *loop, const struct catalog *catalog,
                   const struct pool_settings *settings)
{
    *fallback = (struct fallback){.settings = settings};
    if (!responder_init(&fallback->responder, catalog))
        return false;
    fallback->pool = pool_create(loop, settings);
    if (!fallback->pool)
        responder_destroy(&fallback->responder);
    return fallback->pool;
}

void fallback_destroy(struct fallback *fallback)
{
    pool_destroy(fallback->pool);
    responder_destroy(&fallback->responder);
}

/* C knows every aten op, so only a name in another namespace may be one that a worker has. */
static bool may_be_custom(struct text op)
{
    const char *dot = memchr(op.at, '.', op.length);
    return dot && !text_is((struct text){op.at, dot - op.at}, "aten");
}

bool native_declined(const struct error *error, struct text op)
{
    return error->code == ERROR_UNSUPPORTED ||
           (error->code == ERROR_UNKNOWN_OP && may_be_custom(op));
}

/* Failing */

static void try_next_tier(struct question *question);

static enum error_code last_failure(const struct question *question)
{
    return question->failure_count ? question->failures->code : ERROR_NONE;
}

static void note_failure(struct question *question, const struct error *error)
{
    /* That a later tier has nothing to add must not hide that the answer depends on values. */
    if (error->code == ERROR_UNSUPPORTED && last_failure(question) == ERROR_DATA_DEPENDENT)
        return;
    memmove(question->failures + 1, question->failures, (TIER_COUNT - 1) * sizeof *error);
    question->failures[0] = *error;
    question->failure_count += question->failure_count < TIER_COUNT;
}

static void give_up(struct question *question)
{
    question->done(question, &(struct outcome){.error_count = question->failure_count,
                                               .errors = question->failures});
}

static void go_on_after(struct question *question, const struct error *error, bool declined)
{
    note_failure(question, error);
    if (declined)
        try_next_tier(question);
    else
        give_up(question);
}

/* Takes the reply that the responder has written, or else its failure. Frees the reply. */
static void conclude(struct question *question, struct buffer *reply, enum tier tier)
{
    struct responder *responder = &question->fallback->responder;
    struct error error = responder->scope.error;
    responder_release(responder);
    if (reply->failed)
        error = error_about(question->op, ERROR_BUSY, "the daemon is out of memory");
    if (error.code)
        go_on_after(question, &error, native_declined(&error, question->op));
    else
        question->done(question,
                       &(struct outcome){.reply = {reply->data, reply->length}, .tier = tier});
    buffer_free(reply);
}

/* C rules, when they are not the first tier */

static void try_native(struct question *question)
{
    struct responder *responder = &question->fallback->responder;
    struct buffer reply = {0};
    if (responder_read_request(responder, question->request) && responder_propagate(responder))
        encode_reply(&reply, &responder->request.setting, &responder->reply);
    conclude(question, &reply, TIER_NATIVE);
}

/* Workers */

static void explain_outcome(struct question *question, const struct outcome *outcome)
{
    struct responder *responder = &question->fallback->responder;
    struct buffer reply = {0};
    if (responder_read_request(responder, question->request))
        responder_explain(responder, outcome->reply, &reply);
    conclude(question, &reply, outcome->tier);
}

static void accept_outcome(struct question *question, const struct outcome *outcome)
{
    enum error_code code = outcome_code(outcome);
    if (code == ERROR_NONE) {
        if (question->explains)
            explain_outcome(question, outcome);
        else
            question->done(question, outcome);
        return;
    }
    for (int i = outcome->error_count - 1; i > 0; i--)
        note_failure(question, &outcome->errors[i]);
    go_on_after(question, outcome->errors,
                code == ERROR_UNSUPPORTED || code == ERROR_DATA_DEPENDENT);
}

/* False if this rank's own outcome might differ in more than the local sizes. */
static bool accept_first_ranks(struct question *question, const struct outcome *outcome)
{
    struct responder *responder = &question->fallback->responder;
    enum error_code code = outcome_code(outcome);
    struct outcome own = *outcome;
    struct buffer reply = {0};
    bool holds = responder_read_request(responder, question->request);
    if (holds && !is_first_rank(responder)) {
        holds = code ? code != ERROR_OP && code != ERROR_NO_SHARDING
                     : reply_for_rank(responder, outcome->reply, &reply);
        own.reply = (struct text){reply.data, reply.length};
    }
    responder_release(responder);
    if (holds)
        accept_outcome(question, &own);
    buffer_free(&reply);
    return holds;
}

static bool on_outcome(struct ticket *ticket, const struct outcome *outcome)
{
    struct question *question = (void *)((char *)ticket - offsetof(struct question, ticket));
    if (ticket->key.request.at == question->request.at) {
        accept_outcome(question, outcome);
        return true;
    }
    buffer_free(&question->first_ranks);
    if (accept_first_ranks(question, outcome))
        return true;
    ticket->key.request = question->request;
    pool_submit(question->fallback->pool, ticket);
    return false;
}

static void measure_inputs(struct scope *scope, void *context)
{
    struct question *question = context;
    question->ticket.input_bytes = input_bytes(scope, &question->fallback->responder.request);
}

static void try_workers(struct question *question, const struct tiers *tiers)
{
    struct fallback *fallback = question->fallback;
    struct responder *responder = &fallback->responder;
    struct ticket *ticket = &question->ticket;
    *ticket = (struct ticket){
        .key = {question->request, *tiers},
        .op = question->op,
        .asker = question->asker,
        .done = on_outcome,
    };
    bool read = responder_read_request(responder, question->request) &&
                scope_try(&responder->scope, measure_inputs, question);
    bool sharded = read && responder->request.setting.mesh_count;
    question->explains = read && responder->request.setting.explain;
    struct error error = responder->scope.error;
    responder_release(responder);

    /* Saves waiting for a worker only to be told so. */
    size_t cap = fallback->settings->worker_memory;
    if (!sharded && tiers->count == 1 && tiers->at[0] == TIER_EAGER && ticket->input_bytes > cap)
        error = error_about(question->op, ERROR_MEMORY_CAP,
                            "the inputs need %" PRIu64 " bytes; the cap is %zu bytes: "
                            "raise --worker-memory",
                            ticket->input_bytes, cap);
    if (error.code) {
        go_on_after(question, &error, false);
        return;
    }

    struct buffer *shared = &question->first_ranks;
    if (sharded && request_for_first_rank(question->request, shared))
        ticket->key.request = (struct text){shared->data, shared->length};
    else
        buffer_free(shared);
    pool_submit(fallback->pool, ticket);
}

/* The order */

/* Names the operator's ceiling, if a tier above it might have answered. */
static void blame_ceiling(struct question *question)
{
    enum tier ceiling = question->fallback->settings->ceiling;
    bool forbidden = false;
    for (int i = 0; i < question->tiers.count; i++)
        forbidden |= question->tiers.at[i] > ceiling;
    if (!forbidden || (question->failure_count && last_failure(question) != ERROR_UNSUPPORTED))
        return;
    struct error error = error_about(
        question->op, ERROR_UNSUPPORTED, "%s",
        ceiling == TIER_NATIVE ? "it needs a worker, and the daemon has none (--fallback off)"
                               : "it needs the eager tier, which --fallback fake forbids");
    note_failure(question, &error);
}

/* Worker tiers that follow one another go to one worker together. */
static void try_next_tier(struct question *question)
{
    const struct tiers *asked = &question->tiers;
    struct tiers together = {0};
    for (; question->tried < asked->count && asked->at[question->tried] != TIER_NATIVE;
         question->tried++)
        if (asked->at[question->tried] <= question->fallback->settings->ceiling)
            together.at[together.count++] = asked->at[question->tried];

    if (together.count) {
        try_workers(question, &together);
    } else if (question->tried < asked->count) {
        question->tried++;
        try_native(question);
    } else {
        blame_ceiling(question);
        give_up(question);
    }
}

void fallback_ask(struct fallback *fallback, struct question *question,
                  const struct error *declined)
{
    question->fallback = fallback;
    if (declined) {
        note_failure(question, declined);
        question->tried++;
    }
    try_next_tier(question);
}
