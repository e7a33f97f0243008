/* Asks a responder about drawn requests, and measures what each costs. */
#pragma once

#include "tests/fuzz/draw.h"
#include "tests/unit/proto/fixtures.h"

extern struct catalog *catalog;

struct outcome {
    enum error_code code;
    size_t bytes;   /* that the request's scope took */
    double seconds; /* of CPU time, which other processes do not add to */
};

/* Appends the call that carries a request. */
void pack_call(struct buffer *out, const char *method, json_t *request);

/* Fails the test unless the answer is sound. */
struct outcome ask(json_t *request);

/* Fails the test, showing the request. */
void reject(json_t *request, const char *fault);

/* Draws until C rules answer. NULL if they never do, or do not cover the op. */
json_t *draw_accepted(struct dice *dice, int schema, bool sharded, int most_draws);

TCase *huge_tests(void);
TCase *memory_tests(void);
