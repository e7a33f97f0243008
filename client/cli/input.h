/* Cuts a stream of JSON Lines, indented JSON or JSON arrays into its requests, as they arrive.
 * A broken request costs only itself: reading picks up at the next one. */
#pragma once

#include "proto/buffer.h"

#include <jansson.h>

/* Start with only `fd` and `single` set. */
struct input {
    int fd;
    bool single; /* it holds one value, so no line inside that starts another */
    struct buffer bytes;
    size_t line_start, at, line_end; /* the current line in `bytes`, and the place in it */
    size_t searched;                 /* no newline lies between line_end and here */
    long line;
    bool ended;
    long array_line; /* where the array that holds the requests was opened, or 0 */
    bool recovering; /* the lines that still belong to a broken request are being dropped */

    /* The request being collected. */
    struct buffer text;
    long first_line;
    size_t first_indent;
    long depth;
    char last;     /* its last character other than space */
    bool indented; /* it has a line that is indented more than its first */
};

struct record {
    json_t *json; /* the caller's to release; NULL if the text is broken */
    long line;    /* where it starts, or where it is broken */
    char problem[256];
};

enum input_status { INPUT_RECORD, INPUT_HUNGRY, INPUT_END };

/* Never reads or waits. After INPUT_HUNGRY, call input_read(). */
enum input_status input_next(struct input *input, struct record *record);

/* Whether input_read() would return at once. */
bool input_is_ready(const struct input *input);

/* Reads once. Returns NULL, or why the input cannot be read. */
const char *input_read(struct input *input);

void input_destroy(struct input *input);
