#include "daemon/fallback.h"

#include "daemon/input_bytes.h"
#include "daemon/ranks.h"

#include <inttypes.h>

bool fallback_init(struct fallback *fallback, uv_loop_t *loop, const struct catalog *catalog,
                   const struct pool_settings *settings)
{
    *fallback = (struct fallback){.loop = loop, .settings = settings};
    if (!brief_responder_init(&fallback->responder, catalog))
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

/* Steps. Reading a request can take long, so each is a computation. */

#define QUESTION_OF(pointer, member) \
    ((struct question *)((char *)(pointer)-offsetof(struct question, member)))

static struct error out_of_memory(const struct question *question)
{
    return error_about(question->op, ERROR_BUSY, "the daemon is out of memory");
}

static void on_step_done(struct computation *step, struct responder *responder)
{
    struct question *question = QUESTION_OF(step, step);
    if (!responder)
        question->error = out_of_memory(question);
    question->after_step(question);
}

static void take_step(struct question *question,
                      void (*run)(struct computation *, struct responder *),
                      void (*after)(struct question *))
{
    struct fallback *fallback = question->fallback;
    question->step = (struct computation){.run = run, .done = on_step_done};
    question->after_step = after;
    if (compute_briefly(&question->step, &fallback->responder,
                        question->request.length + question->worker_reply.length))
        after(question);
    else
        compute_on_thread(&question->step, fallback->loop, fallback->responder.catalog);
}

/* Passes on the reply that a step has written, or else its failure. */
static void conclude(struct question *question)
{
    struct buffer reply = question->reply;
    struct error error = reply.failed ? out_of_memory(question) : question->error;
    question->reply = (struct buffer){0};
    buffer_free(&question->worker_reply);
    if (error.code)
        go_on_after(question, &error, native_declined(&error, question->op));
    else
        question->done(question, &(struct outcome){.reply = {reply.data, reply.length},
                                                   .tier = question->tier});
    buffer_free(&reply);
}

/* C rules, when they are not the first tier */

static void apply_rules(struct computation *step, struct responder *responder)
{
    struct question *question = QUESTION_OF(step, step);
    buffer_free(&question->reply);
    if (responder_read_request(responder, question->request) && responder_propagate(responder))
        encode_reply(&question->reply, &responder->request.setting, &responder->reply);
    question->error = responder->scope.error;
    question->tier = TIER_NATIVE;
}

/* Workers */

static struct text text_in(const struct buffer *buffer)
{
    return (struct text){buffer->data, buffer->length};
}

static void add_explanation(struct computation *step, struct responder *responder)
{
    struct question *question = QUESTION_OF(step, step);
    buffer_free(&question->reply);
    if (responder_read_request(responder, question->request))
        responder_explain(responder, text_in(&question->worker_reply), &question->reply);
    question->error = responder->scope.error;
}

static void localize(struct computation *step, struct responder *responder)
{
    struct question *question = QUESTION_OF(step, step);
    buffer_free(&question->reply);
    bool holds = responder_read_request(responder, question->request) &&
                 reply_for_rank(responder, text_in(&question->worker_reply), &question->reply);
    question->error.code = holds ? ERROR_NONE : ERROR_UNSUPPORTED;
}

static void ask_for_own_rank(struct question *question)
{
    question->ticket.key.request = question->request;
    pool_submit(question->fallback->pool, &question->ticket);
}

static void after_localizing(struct question *question)
{
    buffer_free(&question->worker_reply);
    if (question->error.code) {
        buffer_free(&question->reply);
        ask_for_own_rank(question);
    } else if (question->explains) {
        question->worker_reply = question->reply;
        question->reply = (struct buffer){0};
        take_step(question, add_explanation, conclude);
    } else {
        conclude(question);
    }
}

static void accept_failure(struct question *question, const struct outcome *outcome)
{
    enum error_code code = outcome_code(outcome);
    for (int i = outcome->error_count - 1; i > 0; i--)
        note_failure(question, &outcome->errors[i]);
    go_on_after(question, outcome->errors,
                code == ERROR_UNSUPPORTED || code == ERROR_DATA_DEPENDENT);
}

/* Whether another rank's outcome could differ from the first's in more than the local sizes. */
static bool depends_on_rank(const struct outcome *outcome)
{
    enum error_code code = outcome_code(outcome);
    return code ? code == ERROR_OP || code == ERROR_NO_SHARDING : outcome->has_local_call;
}

static bool on_outcome(struct ticket *ticket, const struct outcome *outcome)
{
    struct question *question = QUESTION_OF(ticket, ticket);
    bool is_own = ticket->key.request.at == question->request.at || question->is_first_rank;
    buffer_free(&question->first_ranks);
    if (!is_own && depends_on_rank(outcome)) {
        ask_for_own_rank(question);
        return false;
    }
    if (outcome->error_count) {
        accept_failure(question, outcome);
    } else if (is_own && !question->explains) {
        question->done(question, outcome);
    } else {
        question->tier = outcome->tier;
        buffer_append(&question->worker_reply, outcome->reply.at, outcome->reply.length);
        question->reply.failed = question->worker_reply.failed;
        if (question->reply.failed)
            conclude(question);
        else if (is_own)
            take_step(question, add_explanation, conclude);
        else
            take_step(question, localize, after_localizing);
    }
    return true;
}

struct measuring {
    const struct request *request;
    uint64_t *bytes;
};

static void measure_inputs(struct scope *scope, void *context)
{
    const struct measuring *measuring = context;
    *measuring->bytes = input_bytes(scope, measuring->request);
}

static void prepare_ticket(struct computation *step, struct responder *responder)
{
    struct question *question = QUESTION_OF(step, step);
    struct measuring measuring = {&responder->request, &question->ticket.input_bytes};
    bool read = responder_read_request(responder, question->request) &&
                scope_try(&responder->scope, measure_inputs, &measuring);
    question->error = responder->scope.error;
    question->is_sharded = read && responder->request.setting.mesh_count;
    question->is_first_rank = read && is_first_rank(responder);
    question->explains = read && responder->request.setting.explain;
    buffer_free(&question->first_ranks);
    if (question->is_sharded && !request_for_first_rank(question->request, &question->first_ranks))
        buffer_free(&question->first_ranks);
}

static void submit_ticket(struct question *question)
{
    struct ticket *ticket = &question->ticket;
    const struct tiers *tiers = &ticket->key.tiers;
    struct error error = question->error;

    /* Saves waiting for a worker only to be told so. */
    size_t cap = question->fallback->settings->worker_memory;
    if (!question->is_sharded && tiers->count == 1 && tiers->at[0] == TIER_EAGER &&
        ticket->input_bytes > cap)
        error = error_about(question->op, ERROR_MEMORY_CAP,
                            "the inputs need %" PRIu64 " bytes; the cap is %zu bytes: "
                            "raise --worker-memory",
                            ticket->input_bytes, cap);
    if (error.code) {
        buffer_free(&question->first_ranks);
        go_on_after(question, &error, false);
        return;
    }
    if (question->first_ranks.length)
        ticket->key.request = text_in(&question->first_ranks);
    pool_submit(question->fallback->pool, ticket);
}

static void try_workers(struct question *question, const struct tiers *tiers)
{
    question->ticket = (struct ticket){
        .key = {question->request, *tiers},
        .op = question->op,
        .asker = question->asker,
        .done = on_outcome,
    };
    take_step(question, prepare_ticket, submit_ticket);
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
        take_step(question, apply_rules, conclude);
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
