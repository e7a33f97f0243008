/* Counts, for each op, what the workers were needed for. */
#pragma once

#include "daemon/pool/outcome.h"

enum { MAX_COUNTED_OPS = 1024, MAX_COUNTED_NAME = 127 };

struct op_usage {
    char op[MAX_COUNTED_NAME + 1];
    uint64_t answers[TIER_COUNT], errors; /* to clients, from the cache too */
    uint64_t runs, run_nanoseconds;       /* in a worker */
};

/* All zeros is empty. */
struct usage {
    int count;
    struct op_usage *ops[MAX_COUNTED_OPS + 1]; /* by name */
};

/* The op's counters, or NULL if out of memory. Clients choose the names, so those that are unknown,
 * unprintable, too long or too many share the entry "other". */
struct op_usage *usage_of(struct usage *usage, struct text op, const struct outcome *outcome);

void usage_clear(struct usage *usage);
