/* An endless series of requests, each of which can be made again from its number alone. */
#pragma once

#include "client/cli/bench/pattern.h"
#include "client/cli/tidy.h"

struct sample {
    struct pattern plain;
    struct pattern for_workers; /* the same, with the C rules left out of its tiers */
    bool needs_workers;         /* even `plain` goes to them */
    uint64_t earlier_reply;     /* a hash of what workers said, or 0 */
};

/* Start with only the first two set. */
struct workload {
    bool varies;
    double fallback_share;

    struct buffer samples;
    size_t count, varied_count;
    struct tidier tidier; /* its responder is the embedded core */
    struct buffer call, answer;
};

/* Reads a file, "-" for standard input or NULL for the built-in workload. Complains and returns
 * false if that gives no request. Destroy the workload either way. */
bool workload_load(struct workload *workload, const char *path);
void workload_destroy(struct workload *workload);

struct sample *workload_sample(const struct workload *workload, uint64_t number);
bool workload_goes_to_workers(const struct workload *workload, uint64_t number);
void workload_write_call(const struct workload *workload, uint64_t number, uint32_t id,
                         struct buffer *out);

/* Asks the embedded core. Leaves the request in `call` and the answer in `answer`. */
enum error_code workload_ask_core(struct workload *workload, uint64_t number);

static inline bool core_declined(enum error_code code)
{
    return code == ERROR_UNSUPPORTED || code == ERROR_UNKNOWN_OP;
}

/* Whether a number is among this share of all. They are spread evenly, with no period. */
static inline bool is_picked(uint64_t number, double share)
{
    return (double)((number + 1) * 0x9E3779B97F4A7C15 >> 11) < share * 0x1p53;
}
