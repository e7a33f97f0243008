#include "client/cli/input.h"

#include "client/cli/command.h"
#include "client/cli/dialect.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum { READ_BYTES = 64 * 1024, MOST_HELD_BYTES = 256 << 20 };

bool input_open(struct input *input, const char *path)
{
    *input = (struct input){.name = "standard input", .fd = STDIN_FILENO, .line = 1};
    if (!path || !strcmp(path, "-"))
        return true;
    input->name = path;
    input->fd = open(path, O_RDONLY | O_CLOEXEC);
    return input->fd >= 0 || !complain("cannot read %s: %m", path);
}

void input_close(struct input *input)
{
    buffer_free(&input->unfinished);
    buffer_free(&input->text);
    if (input->fd != STDIN_FILENO)
        close(input->fd);
}

static bool fail(struct input *input, const char *problem)
{
    input->failed = input->ended = true;
    return problem && !complain("cannot read %s: %s", input->name, problem);
}

/* Adds the lines that one read completes to the text. Returns false if no more will come. */
static bool read_more(struct input *input)
{
    struct pollfd ready = {input->fd, POLLIN, 0};
    if (input->ended)
        return false;
    if (input->before_waiting && !poll(&ready, 1, 0) && !input->before_waiting(input->context))
        return fail(input, NULL);
    if (input->unfinished.length + input->text.length > MOST_HELD_BYTES)
        return fail(input, "one line or request is over 256 MiB");
    char bytes[READ_BYTES];
    ssize_t count = poll(&ready, 1, -1) < 0 ? -1 : read(input->fd, bytes, sizeof bytes);
    if (count < 0)
        return errno == EINTR || errno == EAGAIN || fail(input, strerror(errno));
    struct text rest = {bytes, count};
    if (input->line == 1 && !input->text.length && !input->unfinished.length &&
        (text_skip(&rest, "\xff\xfe") || text_skip(&rest, "\xfe\xff")))
        return fail(input, "it is UTF-16; save it as UTF-8");
    input->ended = !count;
    rest = count ? rest : TEXT("\n");

    struct buffer *line = &input->unfinished;
    for (const char *end; (end = memchr(rest.at, '\n', rest.length)); line->length = 0) {
        buffer_append(line, rest.at, end - rest.at);
        append_as_json(&input->text, (struct text){line->data, line->length}, &input->comma);
        rest = (struct text){end + 1, rest.length - (end + 1 - rest.at)};
    }
    buffer_append(line, rest.at, rest.length);
    if (line->failed || input->text.failed)
        out_of_memory();
    return true;
}

static size_t give_to_jansson(void *room, size_t size, void *context)
{
    struct input *input = context;
    size_t end;
    do
        end = input->comma && !input->ended ? input->comma - 1 : input->text.length;
    while (input->given >= end && read_more(input));
    size = MIN(size, end - input->given);
    memcpy(room, input->text.data + input->given, size);
    input->given += size;
    return size;
}

static void advance(struct input *input, size_t count)
{
    for (; count; count--)
        input->line += input->text.data[input->at++] == '\n';
}

static size_t indent_at(const struct input *input, size_t line_start)
{
    size_t end = line_start;
    while (input->text.data[end] == ' ' || input->text.data[end] == '\t')
        end++;
    return end - line_start;
}

static size_t next_line_start(const struct input *input, size_t place)
{
    const char *text = input->text.data;
    return (const char *)memchr(text + place, '\n', input->text.length - place) + 1 - text;
}

/* Whether the line belongs to the value before it, as the lines of indented JSON do. */
static bool continues_value(const struct input *input, size_t line_start)
{
    size_t indent = indent_at(input, line_start);
    char first = input->text.data[line_start + indent];
    if (first == '{' && memmem(input->text.data + line_start,
                               next_line_start(input, line_start) - line_start, "\"op\"", 4))
        return false;
    return indent > input->indent || (first && strchr("\"}\r\n", first)) ||
           (first == ']' && indent == input->indent);
}

/* Passes what lies between values, and keeps track of an array of them. False at the end. */
static bool find_value(struct input *input)
{
    for (;;) {
        if (input->at == input->text.length) {
            input->at = input->text.length = input->comma = 0;
            if (!read_more(input))
                return false;
            continue;
        }
        const char *at = input->text.data + input->at;
        if (!input->at || at[-1] == '\n') {
            input->in_broken_value = input->in_broken_value && continues_value(input, input->at);
            input->indent = input->in_broken_value ? input->indent : indent_at(input, input->at);
        }
        if (input->in_broken_value) {
            advance(input, next_line_start(input, input->at) - input->at);
            continue;
        }
        if (*at == '[' && strchr("{]\r\n", at[1 + indent_at(input, input->at + 1)]))
            input->array_line = input->line;
        else if (*at == ']' && input->array_line)
            input->array_line = 0;
        else if (*at != ',' && !isspace((unsigned char)*at))
            return true;
        advance(input, 1);
    }
}

/* If so, Jansson has run on to the end, or has failed at the start of a later line's value. */
static bool is_cut_short(const struct input *input, const json_error_t *error)
{
    if (json_error_code(error) == json_error_premature_end_of_input)
        return true;
    const char *text = input->text.data, *last = text + input->at + error->position - 1;
    if (error->line < 2 || *last != '{')
        return false;
    size_t line_start = (const char *)memrchr(text, '\n', last - text) + 1 - text;
    return text + line_start + indent_at(input, line_start) == last &&
           !continues_value(input, line_start);
}

/* So that a long file is not held whole. */
static void forget_what_was_read(struct input *input)
{
    if (input->at < input->text.length / 2 + READ_BYTES)
        return;
    size_t count = input->at - 1; /* the last character tells whether a line starts here */
    buffer_drop(&input->text, count);
    input->at -= count;
    input->comma = input->comma > count ? input->comma - count : 0;
}

bool input_next(struct input *input, struct record *record)
{
    forget_what_was_read(input);
    if (!find_value(input)) {
        *record = (struct record){.line = input->array_line,
                                  .problem = "the array's '[' is never closed"};
        input->array_line = 0;
        return record->line && !input->failed && !input->has_broken_value;
    }
    json_error_t error;
    input->given = input->at;
    *record = (struct record){.line = input->line};
    record->json = json_load_callback(
        give_to_jansson, input, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES,
        &error);
    if (json_is_object(record->json)) {
        advance(input, error.position);
        return true;
    }
    if (!record->json) {
        bool is_cut = is_cut_short(input, &error);
        record->line += is_cut ? 0 : error.line - 1;
        snprintf(record->problem, sizeof record->problem, "not valid JSON: %s",
                 is_cut ? "it is cut short: a quote or bracket is not closed" : error.text);
    }
    advance(input, next_line_start(input, input->at) - input->at);
    input->in_broken_value = input->has_broken_value = true;
    return record->json || !input->failed;
}
