#include "client/cli/pipeline.h"

#include "client/cli/command.h"
#include "client/json.h"

#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

enum { MOST_HELD_BYTES = 16 << 20 };
enum { LONGEST_PAUSE_MS = 250, QUIET_TRIES = 10, BUSY_MINUTES = 5 };
enum { QUIET_MS = 2000, SILENT_SECONDS = 10 }; /* until the user is told, and until giving up */

static int64_t now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static struct slot *slot_at(struct pipeline *pipeline, size_t number)
{
    return &pipeline->slots[number % PIPELINE_DEPTH];
}

static bool give_up(struct pipeline *pipeline, const char *problem)
{
    pipeline->is_lost = true;
    return !complain("%s", problem);
}

static bool lost(struct pipeline *pipeline)
{
    return give_up(pipeline, shardprop_error(pipeline->client));
}

static bool has_code(const json_t *error, enum error_code code)
{
    const char *name = json_string_value(json_object_get(error, "code"));
    return name && !strcmp(name, error_code_name(code));
}

/* A message may quote bytes of the input that are not UTF-8, or be cut inside a character. */
static json_t *text_json(const char *text)
{
    struct buffer packed = {0};
    pack_text(&packed, TEXT(text));
    json_t *json = packed.failed ? NULL : unpack_json((struct text){packed.data, packed.length});
    buffer_free(&packed);
    if (!json)
        out_of_memory();
    return json;
}

static bool is_malformed(const json_t *error)
{
    return has_code(error, ERROR_BAD_REQUEST) || has_code(error, ERROR_UNKNOWN_OP);
}

/* Takes the error. One that is the input's fault is given its line. */
static json_t *error_output(json_t *error, long line, const char *hint)
{
    const char *message = json_string_value(json_object_get(error, "message"));
    if (message && (is_malformed(error) || has_code(error, ERROR_LIMIT))) {
        hint = is_malformed(error) ? hint : "";
        char place[32] = "", located[2048];
        if (line) {
            snprintf(place, sizeof place, "line %ld: ", line);
            json_object_set_new(error, "line", json_integer(line));
        }
        snprintf(located, sizeof located, "%s%s%s%s", place, message, *hint ? "; " : "", hint);
        json_object_set_new(error, "message", text_json(located));
    }
    return json_pack("{sosO*}", "error", error, "corrected", json_object_get(error, "corrected"));
}

json_t *rejection(long line, const char *problem)
{
    json_t *error = json_pack("{ss so}", "code", error_code_name(ERROR_BAD_REQUEST), "message",
                              text_json(problem));
    return error_output(error, line, "");
}

static void finish(struct pipeline *pipeline, struct slot *slot, json_t *output)
{
    pipeline->faulty += is_malformed(json_object_get(output, "error"));
    slot->output = output;
    slot->state = SLOT_DONE;
}

static bool send_slot(struct pipeline *pipeline, struct slot *slot)
{
    slot->state = SLOT_SENT;
    slot->tries++;
    if (!pipeline->hello_id)
        pipeline->quiet_since_ms = now_ms();
    return shardprop_send(pipeline->client, pipeline->method ?: "propagate", slot->request.data,
                          slot->request.length, &slot->id) == SHARDPROP_OK ||
           lost(pipeline);
}

static void settle(struct pipeline *pipeline, struct slot *slot, json_t *body, bool is_error)
{
    if (slot->tries == 1)
        slot->give_up_at_ms = now_ms() + BUSY_MINUTES * 60000L;
    if (is_error && has_code(body, ERROR_BUSY) && now_ms() < slot->give_up_at_ms) {
        if (slot->tries > QUIET_TRIES && !pipeline->said_busy)
            pipeline->said_busy =
                complain("the daemon is busy, so trying again for up to %d minutes: %s",
                         BUSY_MINUTES, json_string_value(json_object_get(body, "message")) ?: "");
        json_decref(body);
        slot->state = SLOT_BUSY;
        slot->retry_at_ms = now_ms() + MIN(1 << MIN(slot->tries, 16), LONGEST_PAUSE_MS);
        return;
    }
    pipeline->held_bytes -= slot->request.length;
    buffer_free(&slot->request);
    finish(pipeline, slot, is_error ? error_output(body, slot->line, slot->hint) : body);
}

static bool check_silence(struct pipeline *pipeline)
{
    int64_t quiet_ms = now_ms() - pipeline->quiet_since_ms;
    if (quiet_ms >= SILENT_SECONDS * 1000L && pipeline->hello_id)
        return give_up(pipeline, "the daemon does not answer: it may be stopped or stuck");
    if (quiet_ms < QUIET_MS || pipeline->hello_id)
        return true;
    if (!pipeline->said_waiting)
        pipeline->said_waiting = complain("waiting for the daemon...");
    pipeline->quiet_since_ms = now_ms();
    return shardprop_send(pipeline->client, "hello", NULL, 0, &pipeline->hello_id) ==
               SHARDPROP_OK ||
           lost(pipeline);
}

static bool receive(struct pipeline *pipeline, int timeout_ms)
{
    struct shardprop_answer answer;
    enum shardprop_status status = shardprop_receive(pipeline->client, 0, &answer);
    if (status == SHARDPROP_TIMEOUT) {
        fflush(stdout);
        status = shardprop_receive(pipeline->client, timeout_ms, &answer);
    }
    if (!answer.data)
        return status == SHARDPROP_TIMEOUT ? check_silence(pipeline) : lost(pipeline);
    pipeline->quiet_since_ms = now_ms();
    if (answer.id == pipeline->hello_id) {
        pipeline->hello_id = 0;
        return true;
    }
    for (size_t n = pipeline->printed; n < pipeline->added; n++) {
        struct slot *slot = slot_at(pipeline, n);
        if (slot->state != SLOT_SENT || slot->id != answer.id)
            continue;
        json_t *body = unpack_json((struct text){answer.data, answer.size});
        if (!body)
            break;
        settle(pipeline, slot, body, status == SHARDPROP_REFUSED);
        return true;
    }
    return give_up(pipeline, "the daemon's answer cannot be read, or belongs to no request");
}

/* Sends again what is due, then waits for one answer or the next retry. */
static bool wait_for_progress(struct pipeline *pipeline)
{
    bool expects_answer = pipeline->hello_id;
    int timeout_ms = QUIET_MS;
    for (size_t n = pipeline->printed; n < pipeline->added; n++) {
        struct slot *slot = slot_at(pipeline, n);
        if (slot->state == SLOT_BUSY) {
            int pause_ms = (int)(slot->retry_at_ms - now_ms());
            if (pause_ms > 0)
                timeout_ms = MIN(timeout_ms, pause_ms);
            else if (!send_slot(pipeline, slot))
                return false;
        }
        expects_answer |= slot->state == SLOT_SENT;
    }
    if (expects_answer)
        return receive(pipeline, timeout_ms);
    fflush(stdout);
    poll(NULL, 0, timeout_ms);
    return true;
}

/* Prints or waits until at most this many requests are left. */
static bool reduce_to(struct pipeline *pipeline, size_t count)
{
    while (pipeline->added - pipeline->printed > count) {
        struct slot *first = slot_at(pipeline, pipeline->printed);
        if (first->state == SLOT_DONE) {
            print_json(first->output, JSON_COMPACT | JSON_ENSURE_ASCII);
            json_decref(first->output);
            first->output = NULL;
            pipeline->printed++;
        } else if (!wait_for_progress(pipeline)) {
            return false;
        }
    }
    return !ferror(stdout);
}

bool pipeline_drain(struct pipeline *pipeline)
{
    return reduce_to(pipeline, 0) && fflush(stdout) == 0;
}

static struct slot *add_slot(struct pipeline *pipeline, long line, const char *hint)
{
    /* Freeing half at once lets requests leave in batches. */
    bool full = pipeline->added - pipeline->printed == PIPELINE_DEPTH;
    if ((full && !reduce_to(pipeline, PIPELINE_DEPTH / 2)) ||
        (pipeline->held_bytes > MOST_HELD_BYTES && !reduce_to(pipeline, 0)))
        return NULL;
    struct slot *slot = slot_at(pipeline, pipeline->added++);
    *slot = (struct slot){.line = line};
    snprintf(slot->hint, sizeof slot->hint, "%s", hint);
    return slot;
}

bool pipeline_send(struct pipeline *pipeline, long line, json_t *request, const char *hint)
{
    struct slot *slot = add_slot(pipeline, line, hint);
    if (!slot)
        return false;
    if (request)
        pack_json(&slot->request, request);
    if (slot->request.failed)
        out_of_memory();
    pipeline->held_bytes += slot->request.length;
    return send_slot(pipeline, slot);
}

bool pipeline_reject(struct pipeline *pipeline, long line, const char *problem)
{
    struct slot *slot = add_slot(pipeline, line, "");
    if (slot)
        finish(pipeline, slot, rejection(line, problem));
    return slot != NULL;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    for (int i = 0; i < PIPELINE_DEPTH; i++) {
        buffer_free(&pipeline->slots[i].request);
        json_decref(pipeline->slots[i].output);
    }
}

json_t *fetch_result(const struct invocation *invocation, bool or_embedded, const char *method)
{
    struct shardprop *client = open_client(invocation, or_embedded);
    json_t *result = client ? pipeline_ask(client, method, 0, NULL, "") : NULL;
    const json_t *error = json_object_get(result, "error");
    shardprop_close(client);
    if (!error)
        return result;
    complain("%s", json_string_value(json_object_get(error, "message")) ?: "the daemon refused");
    json_decref(result);
    return NULL;
}

json_t *pipeline_ask(struct shardprop *client, const char *method, long line, json_t *request,
                     const char *hint)
{
    struct pipeline pipeline = {.client = client, .method = method};
    bool alive = pipeline_send(&pipeline, line, request, hint);
    while (alive && (pipeline.slots[0].state != SLOT_DONE || pipeline.hello_id))
        alive = wait_for_progress(&pipeline);
    json_t *output = json_incref(pipeline.slots[0].output);
    pipeline_destroy(&pipeline);
    return output;
}
