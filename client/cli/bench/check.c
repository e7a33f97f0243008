#include "client/cli/bench/check.h"

#include "client/cli/command.h"
#include "client/json.h"

#include <inttypes.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum error_code code_of_error(struct text body)
{
    json_t *error = unpack_json(body);
    const char *name = json_string_value(json_object_get(error, "code"));
    enum error_code code = name ? ERROR_CODE_COUNT - 1 : ERROR_NONE;
    while (code && strcmp(name, error_code_name(code)) != 0)
        code--;
    json_decref(error);
    return code;
}

/* The others say that no tier could tell, which a killed or overloaded worker may cause. */
static bool is_refusal(enum error_code code)
{
    return code == ERROR_BAD_REQUEST || code == ERROR_OP || code == ERROR_NO_SHARDING;
}

static json_t *promised_strides(const json_t *tensor)
{
    const json_t *size = json_object_get(tensor, "size");
    json_t *strides = json_array();
    for (size_t dim = 0; dim < json_array_size(size); dim++) {
        json_int_t length = json_integer_value(json_array_get(size, dim));
        if (length > 1)
            json_array_append(strides, json_array_get(json_object_get(tensor, "stride"), dim));
        if (!length) {
            json_array_clear(strides);
            break;
        }
    }
    return strides;
}

static void add_tensors(json_t *facts, const json_t *tensors)
{
    static const char *const keys[] = {"size",       "dtype", "placements",
                                       "local_size", "id",    "storage"};
    for (size_t i = 0; i < json_array_size(tensors); i++) {
        const json_t *tensor = json_array_get(tensors, i);
        for (size_t k = 0; k < sizeof keys / sizeof *keys; k++)
            json_array_append(facts, json_object_get(tensor, keys[k]) ?: json_null());
        json_array_append_new(facts, promised_strides(tensor));
    }
}

/* A hash of what every tier must agree on, or 0 if it is not a reply. */
static uint64_t essence(const struct rpc_answer *answer)
{
    if (answer->is_error)
        return 1;
    json_t *reply = unpack_json(answer->body), *facts = json_array();
    add_tensors(facts, json_object_get(reply, "outputs"));
    add_tensors(facts, json_object_get(reply, "inputs"));
    json_array_append(facts, json_object_get(json_object_get(reply, "local_call"), "args"));
    struct buffer packed = {0};
    pack_json(&packed, facts);
    if (packed.failed)
        out_of_memory();
    bool is_reply = json_is_array(json_object_get(reply, "outputs"));
    uint64_t hash = is_reply ? XXH64(packed.data, packed.length, 0) | 2 : 0;
    buffer_free(&packed);
    json_decref(facts);
    json_decref(reply);
    return hash;
}

static enum error_code expect(struct workload *workload, uint64_t number, struct rpc_answer *answer)
{
    enum error_code code = workload_ask_core(workload, number);
    *answer = (struct rpc_answer){0};
    rpc_read_answer((struct text){workload->answer.data, workload->answer.length}, answer);
    return code;
}

static enum verdict right_if(bool holds)
{
    return holds ? VERDICT_RIGHT : VERDICT_WRONG;
}

static enum verdict compare_with_earlier(struct sample *sample, uint64_t found)
{
    if (sample->plain.holes.length) /* it is never sent twice */
        return VERDICT_UNCHECKED;
    if (sample->earlier_reply)
        return right_if(found == sample->earlier_reply);
    sample->earlier_reply = found;
    return VERDICT_UNCHECKED;
}

enum verdict check_answer(struct workload *workload, uint64_t number,
                          const struct rpc_answer *answer)
{
    struct rpc_answer expected;
    enum error_code outcome = expect(workload, number, &expected);
    if (!core_declined(outcome) && !workload_goes_to_workers(workload, number))
        return right_if(answer->is_error == expected.is_error &&
                        answer->body.length == expected.body.length &&
                        !memcmp(answer->body.at, expected.body.at, expected.body.length));

    if (answer->is_error && !is_refusal(code_of_error(answer->body)))
        return VERDICT_UNCHECKED;
    uint64_t found = essence(answer);
    if (!found)
        return VERDICT_WRONG;
    if (outcome == ERROR_NONE || is_refusal(outcome))
        return right_if(found == essence(&expected));
    return compare_with_earlier(workload_sample(workload, number), found);
}

static void show(const char *label, const json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    fprintf(stderr, "  %-8s %s\n", label, text ?: "(not JSON)");
    free(text);
}

void show_wrong_answer(struct workload *workload, uint64_t number, const struct rpc_answer *answer)
{
    struct rpc_answer expected;
    expect(workload, number, &expected);
    workload->call.length = 0;
    workload_write_call(workload, number, 1, &workload->call);
    json_t *call = unpack_json((struct text){workload->call.data, workload->call.length});
    json_t *theirs = unpack_json(answer->body), *ours = unpack_json(expected.body);
    complain("the answer to request %" PRIu64 " is wrong", number);
    show("request", json_array_get(json_array_get(call, 3), 0));
    show("daemon", theirs);
    show("C rules", ours);
    json_decref(call);
    json_decref(theirs);
    json_decref(ours);
}
