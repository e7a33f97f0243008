/* A file of JSON, or standard input, read one whole record at a time. */
#pragma once

#include "client/cli/input.h"

struct source {
    const char *name;
    struct input input;
    bool failed; /* it could not be read to its end */
};

/* NULL and "-" are standard input. Complains and returns false on failure. */
bool source_open(struct source *source, const char *path);

/* Returns false at the end, or after complaining that it cannot read. */
bool source_next(struct source *source, struct record *record);

void source_close(struct source *source);
