/* Reads the JSON values of a file or a stream, as they arrive: JSON Lines, indented JSON, and the
 * elements of arrays. After a broken one, reading goes on at the next line that starts another. */
#pragma once

#include "proto/buffer.h"

#include <jansson.h>

struct input {
    const char *name;
    int fd;
    bool failed; /* it could not be read to its end, and a complaint has been made */

    /* May be NULL. Called before waiting for more input, which its false ends. */
    bool (*before_waiting)(void *context);
    void *context;

    /* Private. */
    bool ended;
    struct buffer unfinished; /* the line that is arriving */
    struct buffer text;       /* whole lines, in Jansson's dialect */
    size_t at;                /* in the text: all before has been read */
    long line;                /* of `at` */
    size_t given;             /* to Jansson, which is reading from `at` on */
    size_t comma;             /* just after one that ends the text and may prove spare, or 0 */
    size_t indent;            /* of the last value's first line */
    bool in_broken_value, has_broken_value;
    long array_line; /* where the array that holds the values was opened, or 0 */
};

struct record {
    json_t *json; /* the caller's to release; NULL if the text is broken */
    long line;    /* where it starts, or where it is broken */
    char problem[256];
};

/* NULL and "-" are standard input. Complains and returns false on failure. */
bool input_open(struct input *input, const char *path);

/* Returns false at the end, or if it has failed. */
bool input_next(struct input *input, struct record *record);

void input_close(struct input *input);
