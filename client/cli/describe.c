#include "client/cli/describe.h"

#include "client/cli/command.h"
#include "proto/buffer.h"

#include <stdio.h>

const char *string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

struct amount count_text(json_int_t count)
{
    char digits[24];
    struct amount amount = {0};
    char *next = amount.text;
    for (int i = 0, length = sprintf(digits, "%lld", (long long)count); i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return amount;
}

/* To three digits, in the first unit that keeps it under 1,000. */
static struct amount scaled(double value, double step, const char *const *unit)
{
    for (; value >= 999.5 && unit[1]; unit++)
        value /= step;
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, value < 999.5 ? "%.3g %s" : "%.0f %s", value, *unit);
    return amount;
}

struct amount bytes_text(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL};
    return scaled(bytes, 1024, units);
}

struct amount time_text(double us)
{
    static const char *const units[] = {"us", "ms", "s", NULL};
    return scaled(us, 1000, units);
}

static void append(struct buffer *text, const char *string)
{
    buffer_append(text, string, strlen(string));
}

static void append_value(struct buffer *text, const json_t *value)
{
    const char *word = json_string_value(value) ?: string_at(value, "symbol");
    char *dumped = *word ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    append(text, json_is_null(value) ? "None" : dumped ?: word);
    free(dumped);
}

static void append_list(struct buffer *text, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        append(text, i ? "," : "");
        append_value(text, json_array_get(list, i));
    }
}

static void append_sizes(struct buffer *text, const json_t *sizes)
{
    append(text, "[");
    append_list(text, sizes);
    append(text, "]");
}

static json_t *finish(struct buffer *text)
{
    if (text->failed)
        out_of_memory();
    json_t *string = json_stringn_nocheck(text->data ?: "", text->length);
    buffer_free(text);
    return string;
}

json_t *describe_list(const json_t *list)
{
    struct buffer text = {0};
    append_list(&text, list);
    return finish(&text);
}

json_t *describe_sizes(const json_t *sizes)
{
    if (!json_is_array(sizes))
        return NULL;
    struct buffer text = {0};
    append_sizes(&text, sizes);
    return finish(&text);
}

json_t *describe_tensor(const json_t *tensor)
{
    struct buffer text = {0};
    const json_t *sizes = json_object_get(tensor, "size");
    append(&text, string_at(tensor, "dtype"));
    if (sizes)
        append_sizes(&text, sizes);
    else
        append_value(&text, tensor);
    return finish(&text);
}

json_t *describe_error(const json_t *error)
{
    const char *message = string_at(error, "message");
    const char *cause = string_at(json_object_get(error, "cause"), "message");
    return strstr(message, cause) ? json_string(message) : json_sprintf("%s (%s)", message, cause);
}

static void add_tensors(json_t *found, const char *name, json_t *value)
{
    if (json_object_get(value, "size") || json_object_get(value, "ref"))
        json_array_append_new(found, json_pack("{ss sO}", "name", name, "tensor", value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *element = json_array_get(value, i);
        if (json_is_object(element) || json_is_array(element)) {
            json_auto_t *element_name = json_sprintf("%s[%zu]", name, i);
            add_tensors(found, json_string_value(element_name), element);
        }
    }
}

json_t *tensor_arguments(const struct tidier *tidier, const json_t *call)
{
    json_t *found = json_array(), *value;
    json_t *args = json_object_get(call, "args"), *kwargs = json_object_get(call, "kwargs");
    const char *key = string_at(call, "op");
    const struct op *op = tidier_find(tidier, key);
    if (op) {
        for (int i = 0; i < op->schema->parameter_count; i++) {
            key = op->schema->parameters[i].name;
            add_tensors(found, key, json_array_get(args, i) ?: json_object_get(kwargs, key));
        }
        return found;
    }
    add_tensors(found, "args", args);
    json_object_foreach (kwargs, key, value)
        add_tensors(found, key, value);
    return found;
}
