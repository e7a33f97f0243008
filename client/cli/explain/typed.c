#include "client/cli/explain/typed.h"

#include "client/cli/spelling.h"
#include "core/meta/dtype.h"
#include "proto/keys.h"
#include "proto/text/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>

enum { MOST_LEVELS = 8 };

struct reader {
    const char *word, *at;
    int level; /* of lists */
    char *note;
};

static json_t *fail(struct reader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static json_t *fail(struct reader *reader, const char *format, ...)
{
    struct text word = TEXT(reader->word);
    int length = snprintf(reader->note, NOTE_BYTES, "in '%.*s': ", TEXT_ARGS(word));
    va_list values;
    va_start(values, format);
    vsnprintf(reader->note + length, NOTE_BYTES - length, format, values);
    va_end(values);
    return NULL;
}

static json_t *unexpected(struct reader *reader, const char *wanted)
{
    return *reader->at ? fail(reader, "expected %s at '%.40s'", wanted, reader->at)
                       : fail(reader, "expected %s at the end", wanted);
}

static const char *after_space(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

static char peek(struct reader *reader)
{
    reader->at = after_space(reader->at);
    return *reader->at;
}

static bool take(struct reader *reader, char wanted)
{
    bool found = peek(reader) == wanted;
    reader->at += found;
    return found;
}

static struct text name_at(const char *at)
{
    at = after_space(at);
    return (struct text){at, strcspn(at, " \t\r\n,=()[]|'\"")};
}

static char character_after(struct text name)
{
    return *after_space(name.at + name.length);
}

static bool is_dtype(struct text name)
{
    json_auto_t *dtype = json_stringn(name.at, name.length);
    respell_dtype(dtype);
    return dtype_parse(TEXT(json_string_value(dtype))) != DTYPE_NONE;
}

static bool starts_tensor(struct text name)
{
    char next = character_after(name);
    return name.length && (name.at[name.length] == '[' || (next == '(' && text_is(name, "Spec")) ||
                           ((next == '[' || next == '(') && is_dtype(name)));
}

static bool is_any_of(struct text name, const char *first, const char *second)
{
    return (name.length == strlen(first) && !strncasecmp(name.at, first, name.length)) ||
           (name.length == strlen(second) && !strncasecmp(name.at, second, name.length));
}

/* Reads "name=" if that is what comes. Otherwise the text is empty. */
static struct text read_keyword(struct reader *reader)
{
    struct text name = name_at(reader->at);
    if (!name.length || character_after(name) != '=')
        return (struct text){0};
    reader->at = strchr(name.at, '=') + 1;
    return name;
}

static json_t *read_value(struct reader *reader);

static json_t *read_sequence(struct reader *reader)
{
    char closer = *reader->at++ == '[' ? ']' : ')';
    if (++reader->level > MOST_LEVELS)
        return fail(reader, "lists are nested too deeply");
    json_auto_t *list = json_array();
    while (!take(reader, closer)) {
        if (json_array_append_new(list, read_value(reader)))
            return NULL;
        if (!take(reader, ',') && peek(reader) != closer)
            return unexpected(reader, closer == ']' ? "',' or ']'" : "',' or ')'");
    }
    reader->level--;
    return json_incref(list);
}

static json_t *read_quoted(struct reader *reader)
{
    const char *start = reader->at + 1, *end = strchr(start, *reader->at);
    if (!end)
        return fail(reader, "a quote is not closed");
    reader->at = end + 1;
    return json_stringn(start, end - start);
}

static json_t *real_of(double real)
{
    return isfinite(real) ? json_real(real)
                          : json_pack("{ss}", "float",
                                      isnan(real) ? "nan"
                                      : real > 0  ? "inf"
                                                  : "-inf");
}

/* A number, a constant or a bare string. */
static json_t *read_scalar(struct reader *reader)
{
    struct text name = name_at(reader->at);
    if (!name.length)
        return unexpected(reader, "a value");
    reader->at = name.at + name.length;
    char *end;
    errno = 0;
    long long integer = strtoll(name.at, &end, 10);
    if (end == reader->at)
        return errno ? fail(reader, "%.*s does not fit in 64 bits", TEXT_ARGS(name))
                     : json_integer(integer);
    double real = strtod(name.at, &end);
    if (end == reader->at)
        return real_of(real);
    if (is_any_of(name, "True", "False"))
        return json_boolean(tolower((unsigned char)*name.at) == 't');
    return is_any_of(name, "None", "null") ? json_null() : json_stringn(name.at, name.length);
}

/* As opposed to a device, or to the next element of the list that the tensor is in. */
static bool starts_placement(const char *at)
{
    struct text name = name_at(at);
    if (!name.length || starts_tensor(name) || character_after(name) == '=' ||
        is_any_of(name, "None", "null"))
        return false;
    return isupper((unsigned char)*name.at) || *name.at == '_' || character_after(name) == '(' ||
           is_any_of(name, "r", "replicate") || is_any_of(name, "p", "partial");
}

static json_t *read_placement(struct reader *reader)
{
    struct text name = name_at(reader->at);
    if (!name.length)
        return unexpected(reader, "a placement such as R, S(0) or P(sum)");
    /* PyTorch prints them with nothing between: RS(0)R. */
    if (*name.at == 'R' && name.length > 1 && strchr("RSP_M", name.at[1]))
        name.length = 1;
    reader->at = name.at + name.length;
    if (character_after(name) == '(' && !text_is(name, "R")) {
        const char *closer = strchr(reader->at, ')');
        if (!closer)
            return fail(reader, "the '(' after %.*s is not closed", TEXT_ARGS(name));
        reader->at = closer + 1;
    }
    return json_stringn(name.at, reader->at - name.at);
}

/* DTensor numbers the mesh dimensions that cut one tensor dimension: S(0)[0]S(0)[1]. */
static bool read_shard_order(struct reader *reader, const json_t *placements)
{
    if (reader->at[0] != '[' || !isdigit((unsigned char)reader->at[1]) || reader->at[2] != ']')
        return true;
    size_t last = json_array_size(placements) - 1;
    int earlier = 0;
    for (size_t m = 0; m < last; m++)
        earlier += json_equal(json_array_get(placements, m), json_array_get(placements, last));
    if (reader->at[1] - '0' != earlier)
        return fail(reader, "only the default shard order, from left to right, can be explained");
    reader->at += strlen("[0]");
    return true;
}

static json_t *read_placements(struct reader *reader)
{
    char closer = take(reader, '[') ? ']' : take(reader, '(') ? ')' : '\0';
    json_auto_t *placements = json_array();
    do {
        if (json_array_append_new(placements, read_placement(reader)) ||
            !read_shard_order(reader, placements))
            return NULL;
        if (peek(reader) == ',' && (closer || starts_placement(reader->at + 1) ||
                                    (!reader->level && !starts_tensor(name_at(reader->at + 1)))))
            reader->at++;
    } while (starts_placement(reader->at));
    if (closer && !take(reader, closer))
        return unexpected(reader, "the end of the placements");
    return json_incref(placements);
}

static const char *attribute_named(struct reader *reader, struct text name)
{
    if (text_is(name, "offset"))
        return "storage_offset";
    struct suggestion suggestion = {.word = name};
    for (int k = 0; k < KEY_DESCRIBER_ID; k++) {
        if (text_is(name, tensor_keys[k].at))
            return tensor_keys[k].at;
        suggestion_consider(&suggestion, tensor_keys[k]);
    }
    if (suggestion.best.at)
        fail(reader, "a tensor has no '%.*s'; did you mean '%s'?", TEXT_ARGS(name),
             suggestion.best.at);
    else
        fail(reader, "a tensor has no '%.*s'; a keyword argument goes in quotes of its own",
             TEXT_ARGS(name));
    return NULL;
}

/* Which attribute comes, when it is written without its name. */
static const char *attribute_ahead(struct reader *reader)
{
    if (*reader->at == '[' || *reader->at == '(')
        return starts_placement(reader->at + 1) ? "placements" : "stride";
    if (starts_placement(reader->at))
        return "placements";
    if (islower((unsigned char)*reader->at) && !starts_tensor(name_at(reader->at)))
        return "device";
    if (starts_tensor(name_at(reader->at)))
        fail(reader, "several tensors go in a list, with commas: '[f32[8], f32[4]]'");
    else
        unexpected(reader, "placements, strides or a device");
    return NULL;
}

static bool read_attribute(struct reader *reader, json_t *tensor)
{
    struct text name = read_keyword(reader);
    const char *key = name.length ? attribute_named(reader, name) : attribute_ahead(reader);
    if (!key)
        return false;
    if (json_object_get(tensor, key))
        return fail(reader, "the tensor has its '%s' already", key);
    char first = peek(reader);
    bool is_word = first && !strchr("[('\"", first);
    json_t *value = !strcmp(key, "placements") ? read_placements(reader)
                    : is_word                  ? read_scalar(reader)
                                               : read_value(reader);
    return !json_object_set_new(tensor, key, value);
}

static json_t *read_tensor(struct reader *reader, struct text dtype)
{
    reader->at = after_space(dtype.at + dtype.length);
    json_auto_t *tensor = json_pack("{ss%}", "dtype", dtype.at, dtype.length);
    if (json_object_set_new(tensor, "size", read_sequence(reader)))
        return NULL;
    while (take(reader, '|'), peek(reader) && !strchr(",])", *reader->at))
        if (!read_attribute(reader, tensor))
            return NULL;
    return json_incref(tensor);
}

/* As DTensor prints it in its errors: Spec(bf16[64, 32](S(0)S(1))). */
static json_t *read_spec(struct reader *reader, struct text name)
{
    reader->at = strchr(name.at, '(') + 1;
    struct text dtype = name_at(reader->at);
    if (!starts_tensor(dtype))
        return unexpected(reader, "a dtype and sizes, such as bf16[64, 32]");
    json_auto_t *tensor = read_tensor(reader, dtype);
    return tensor && !take(reader, ')') ? unexpected(reader, "')'") : json_incref(tensor);
}

static json_t *read_value(struct reader *reader)
{
    char first = peek(reader);
    if (first == '[' || first == '(')
        return read_sequence(reader);
    if (first == '"' || first == '\'')
        return read_quoted(reader);
    struct text name = name_at(reader->at);
    if (!starts_tensor(name))
        return read_scalar(reader);
    return text_is(name, "Spec") ? read_spec(reader, name) : read_tensor(reader, name);
}

static bool is_stray_placement(struct text name)
{
    return text_is(name, "R") || (character_after(name) == '(' && starts_placement(name.at));
}

/* The shell has taken the quotes off a string, and a list of numbers needs no brackets. */
static json_t *read_whole_word(struct reader *reader)
{
    const char *start = after_space(reader->at);
    json_auto_t *value = read_value(reader);
    if (json_is_string(value) && peek(reader) && !strchr("'\"", *start))
        return json_string(start);
    if (json_is_number(value) && peek(reader) == ',' && *after_space(reader->at + 1)) {
        value = json_pack("[o]", value);
        while (take(reader, ',') && peek(reader))
            if (json_array_append_new(value, read_value(reader)))
                return NULL;
    }
    take(reader, ',');
    return value && peek(reader) ? unexpected(reader, "the end of the argument")
                                 : json_incref(value);
}

static bool read_argument(struct reader *reader, json_t *args, json_t *kwargs)
{
    struct text key = read_keyword(reader);
    if (key.length && json_object_getn(kwargs, key.at, key.length))
        return fail(reader, "%.*s is given twice", TEXT_ARGS(key));
    if (is_stray_placement(name_at(reader->at)))
        return fail(reader, "placements go in the same quotes as their tensor: 'f32[8,8] S(0)'");
    json_t *value = read_whole_word(reader);
    return key.length ? !json_object_setn_new(kwargs, key.at, key.length, value)
                      : !json_array_append_new(args, value);
}

json_t *read_typed_call(char *const *words, char note[NOTE_BYTES])
{
    json_auto_t *args = json_array(), *kwargs = json_object();
    for (char *const *word = words; *word; word++) {
        struct reader reader = {.word = *word, .at = *word, .note = note};
        json_auto_t *checked = json_string(*word);
        if (!checked)
            return fail(&reader, "this is not UTF-8");
        if (word != words && !read_argument(&reader, args, kwargs))
            return NULL;
    }
    return json_pack("{ss sO sO}", "op", words[0], "args", args, "kwargs", kwargs);
}
