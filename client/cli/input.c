#include "client/cli/input.h"

#include "client/cli/command.h"
#include "core/meta/text.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum { READ_BYTES = 64 * 1024, MOST_HELD_BYTES = 256 << 20 };

bool input_is_ready(const struct input *input)
{
    return poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, 0) != 0;
}

const char *input_read(struct input *input)
{
    struct buffer *bytes = &input->bytes;
    buffer_drop(bytes, input->line_end);
    input->searched -= input->line_end;
    input->line_start = input->at = input->line_end = 0;
    if (bytes->length + input->text.length > MOST_HELD_BYTES)
        return "one line or request is over 256 MiB";
    if (!buffer_reserve(bytes, READ_BYTES))
        out_of_memory();

    ssize_t count;
    while ((count = read(input->fd, bytes->data + bytes->length, READ_BYTES)) < 0) {
        if (errno == EAGAIN)
            poll(&(struct pollfd){input->fd, POLLIN, 0}, 1, -1);
        else if (errno != EINTR)
            return strerror(errno);
    }
    bytes->length += count;
    input->ended = !count;
    struct text start = {bytes->data, bytes->length};
    if (!input->line && (text_skip(&start, "\xff\xfe") || text_skip(&start, "\xfe\xff")))
        return "it is UTF-16; save it as UTF-8";
    return NULL;
}

void input_destroy(struct input *input)
{
    buffer_free(&input->bytes);
    buffer_free(&input->text);
}

static bool next_line(struct input *input)
{
    const struct buffer *bytes = &input->bytes;
    if (input->line_end == bytes->length)
        return false;
    const char *newline =
        memchr(bytes->data + input->searched, '\n', bytes->length - input->searched);
    input->searched = newline ? (size_t)(newline + 1 - bytes->data) : bytes->length;
    if (!newline && !input->ended)
        return false;
    /* Files that were joined have a byte order mark on more than their first line. */
    struct text line = {bytes->data + input->line_end, input->searched - input->line_end};
    text_skip(&line, "\xef\xbb\xbf");
    input->line_start = input->at = (size_t)(line.at - bytes->data);
    input->line_end = input->searched;
    input->line++;
    return true;
}

static struct text without_leading_space(struct text text)
{
    while (text.length && isspace((unsigned char)*text.at))
        text = (struct text){text.at + 1, text.length - 1};
    return text;
}

/* From its next character other than space. */
static struct text rest_of_line(const struct input *input)
{
    return without_leading_space(
        (struct text){input->bytes.data + input->at, input->line_end - input->at});
}

static size_t indent_of_line(const struct input *input)
{
    struct text line = {input->bytes.data + input->line_start, input->line_end - input->line_start};
    return line.length - without_leading_space(line).length;
}

static void parse_record(struct input *input, struct record *record)
{
    if (input->text.failed)
        out_of_memory();
    struct text text = {input->text.data, input->text.length};
    while (text.length && isspace((unsigned char)text.at[text.length - 1]))
        text.length--;
    json_error_t error;
    record->json =
        json_loadb(text.at, text.length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &error);
    record->line = input->first_line;
    if (!record->json) {
        record->line += error.line > 1 ? error.line - 1 : 0;
        bool cut = json_error_code(&error) == json_error_premature_end_of_input;
        snprintf(record->problem, sizeof record->problem, "not valid JSON: %s",
                 cut ? "the request is cut short: a quote or bracket is not closed" : error.text);
    }
    input->recovering = !record->json;
    input->text.length = 0;
    input->depth = 0;
}

static void keep(struct input *input, const char *string)
{
    buffer_append(&input->text, string, strlen(string));
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

static bool is_beyond_int64(struct text word)
{
    if (word.length < 19 || word.length > 20)
        return false;
    for (size_t i = 0; i < word.length; i++)
        if (!isdigit((unsigned char)word.at[i]))
            return false;
    return word.length == 19 ? memcmp(word.at, "9223372036854775807", 19) > 0
                             : memcmp(word.at, "18446744073709551615", 20) <= 0;
}

/* Python's json module writes numbers that Jansson does not read. */
static void keep_word(struct input *input, struct text word)
{
    if (text_is(word, "Infinity")) {
        keep(input, "{\"float\":\"inf\"}");
    } else if (text_is(word, "-Infinity")) {
        keep(input, "{\"float\":\"-inf\"}");
    } else if (text_is(word, "NaN")) {
        keep(input, "{\"float\":\"nan\"}");
    } else if (is_beyond_int64(word)) {
        keep(input, "{\"uint64\":\"");
        buffer_append(&input->text, word.at, word.length);
        keep(input, "\"}");
    } else {
        buffer_append(&input->text, word.at, word.length);
    }
}

/* The length of a string with its quotes, or 0 if the line ends first. */
static size_t string_length(struct text rest)
{
    for (size_t i = 1; i < rest.length; i += rest.at[i] == '\\' ? 2 : 1)
        if (rest.at[i] == '"')
            return i + 1;
    return 0;
}

static void drop_last_comma(struct input *input)
{
    char *comma = input->text.length ? memrchr(input->text.data, ',', input->text.length) : NULL;
    if (comma)
        *comma = ' ';
}

/* Adds to the request from the current line. Returns whether the request ends there. */
static bool collect(struct input *input)
{
    while (input->at < input->line_end) {
        struct text rest = {input->bytes.data + input->at, input->line_end - input->at};
        char first = *rest.at;
        size_t length = first == '"' ? string_length(rest) : 1;
        if (!length) {
            buffer_append(&input->text, rest.at, rest.length);
            input->at = input->line_end;
            return true;
        }
        bool closes = first == '}' || first == ']';
        if (closes && input->last == ',')
            drop_last_comma(input);
        if (is_word_character(first)) {
            while (length < rest.length && is_word_character(rest.at[length]))
                length++;
            keep_word(input, (struct text){rest.at, length});
        } else {
            buffer_append(&input->text, rest.at, length);
        }
        input->at += length;
        if (!isspace((unsigned char)first))
            input->last = first;
        input->depth += (first == '{' || first == '[') - closes;
        if (!input->depth)
            return true;
    }
    return false;
}

/* Of all the maps in the input, only a request has this key. */
static const char *find_op_key(struct text text)
{
    return memmem(text.at, text.length, "\"op\"", 4);
}

/* Whether the line starts another request, although the current one is not closed. */
static bool interrupts(struct input *input)
{
    struct text line = rest_of_line(input);
    if (!line.length || input->single)
        return false;
    if (indent_of_line(input) > input->first_indent) {
        input->indented = true;
        return false;
    }
    bool awaits_value = input->last == '[' || input->last == ',' || input->last == ':';
    return *line.at == '{' && (input->indented || !awaits_value || find_op_key(line));
}

/* As opposed to a list that stands where a request should. */
static bool opens_array(struct text rest)
{
    if (!text_skip(&rest, "["))
        return false;
    rest = without_leading_space(rest);
    return !rest.length || *rest.at == '{' || *rest.at == ']';
}

/* Drops what is left of a broken request on this line, up to where another seems to start. */
static void skip_broken(struct input *input)
{
    struct text rest = rest_of_line(input);
    if (!rest.length)
        return;
    if (input->at != input->line_start) {
        const char *op = find_op_key(rest);
        const char *start = op ? memrchr(rest.at, '{', op - rest.at) : NULL;
        input->at = start ? (size_t)(start - input->bytes.data) : input->line_end;
        return;
    }
    size_t indent = indent_of_line(input);
    bool is_deeper = indent > input->first_indent;
    bool closes_array = *rest.at == ']' && indent < input->first_indent;
    if (*rest.at == '{' ? is_deeper && !find_op_key(rest)
                        : is_deeper || *rest.at == '}' ||
                              (input->indented && !closes_array && !opens_array(rest)))
        input->at = input->line_end;
}

static bool is_comment(struct text rest)
{
    return text_skip(&rest, "#") || text_skip(&rest, "//") || text_skip(&rest, "```");
}

/* Passes what lies between requests. Returns whether something else starts on this line. */
static bool find_start(struct input *input)
{
    if (input->recovering)
        skip_broken(input);
    for (struct text rest; (rest = rest_of_line(input)).length && !is_comment(rest); input->at++) {
        input->at = (size_t)(rest.at - input->bytes.data);
        if (*rest.at == ']' && input->array_line)
            input->array_line = 0;
        else if (opens_array(rest))
            input->array_line = input->line;
        else if (*rest.at != ',')
            return true;
    }
    input->at = input->line_end;
    return false;
}

/* Reads on in the current line. Returns whether a request's text is complete. */
static bool advance(struct input *input)
{
    if (input->depth)
        return (input->at == input->line_start && interrupts(input)) || collect(input);
    if (!find_start(input))
        return false;
    input->first_line = input->line;
    input->first_indent = indent_of_line(input);
    input->indented = false;
    struct text rest = rest_of_line(input);
    if (*rest.at == '{' || *rest.at == '[' || (input->array_line && rest.length > 1))
        return collect(input);
    buffer_append(&input->text, rest.at, rest.length);
    input->at = input->line_end;
    return true;
}

static enum input_status finish(struct input *input, struct record *record)
{
    long array_line = input->array_line;
    input->array_line = 0;
    if (input->depth) {
        parse_record(input, record);
        return INPUT_RECORD;
    }
    if (!array_line || input->recovering)
        return INPUT_END;
    *record = (struct record){.line = array_line, .problem = "the array's '[' is never closed"};
    return INPUT_RECORD;
}

enum input_status input_next(struct input *input, struct record *record)
{
    while (input->at < input->line_end || next_line(input)) {
        if (advance(input)) {
            parse_record(input, record);
            return INPUT_RECORD;
        }
    }
    return input->ended ? finish(input, record) : INPUT_HUNGRY;
}
