#include "tests/unit/proto/fixtures.h"

#include "client/json.h"

json_t *parsed(const char *json)
{
    size_t bytes = strlen(json) + 1;
    char *copy = memcpy(malloc(bytes), json, bytes);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_error_t error;
    json_t *value = json_loads(copy, JSON_DECODE_ANY, &error);
    ck_assert_msg(value, "%s in %s", error.text, copy);
    free(copy);
    return value;
}

struct buffer packed(const char *json)
{
    json_t *value = parsed(json);
    struct buffer out = {0};
    pack_json(&out, value);
    json_decref(value);
    return out;
}

void assert_packed(struct text bytes, const char *json)
{
    json_t *got = unpack_json(bytes), *wanted = parsed(json);
    char *shown = json_dumps(got, JSON_ENCODE_ANY);
    ck_assert_msg(json_equal(got, wanted), "wanted %s, got %s", json, shown ? shown : "nothing");
    free(shown);
    json_decref(got);
    json_decref(wanted);
}
