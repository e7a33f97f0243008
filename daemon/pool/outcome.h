/* What is asked of the workers, and what comes of it. */
#pragma once

#include "proto/decode.h"

/* Requests with equal keys have equal answers. */
struct key {
    struct text request; /* packed, and accepted by decode_request() */
    struct tiers tiers;  /* the worker tiers that may answer, in order */
};

enum { MAX_OUTCOME_ERRORS = 2 };

/* It borrows its memory. */
struct outcome {
    int error_count;            /* 0 for a reply */
    const struct error *errors; /* the failure, then its cause */
    struct text reply;          /* packed */
    enum tier tier;             /* that gave the reply */
    bool has_local_call;        /* in the reply */
};

/* Orders two structs that begin with a key, for tsearch(). */
int key_compare(const void *a, const void *b);

static inline struct outcome outcome_of_error(const struct error *error)
{
    return (struct outcome){.error_count = 1, .errors = error};
}

static inline enum error_code outcome_code(const struct outcome *outcome)
{
    return outcome->error_count ? outcome->errors->code : ERROR_NONE;
}

/* Whether the pool is to blame rather than the request, so that asking again may go better. */
static inline bool is_pool_failure(enum error_code code)
{
    return code == ERROR_MEMORY_CAP || code == ERROR_TIMEOUT || code == ERROR_WORKER_CRASHED ||
           code == ERROR_BUSY;
}

/* An error whose message begins with the op's name. */
struct error error_about(struct text op, enum error_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
