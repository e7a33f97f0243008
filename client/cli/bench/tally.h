/* What a run has seen, and its reports. */
#pragma once

#include "client/cli/bench/check.h"
#include "client/cli/bench/histogram.h"

enum latency { LATENCY_ALL, LATENCY_NATIVE, LATENCY_WORKERS, LATENCY_COUNT };

/* All zeros is the start. */
struct tally {
    double seconds;
    uint64_t sent, answered, lost;
    uint64_t unsent; /* were due at a fixed rate, but found the pipelines full until the end */
    uint64_t verdicts[VERDICT_COUNT];
    uint64_t errors[ERROR_CODE_COUNT];
    struct histogram nanoseconds[LATENCY_COUNT];
    struct {
        int64_t start, peak, end; /* 0 if the daemon never told */
    } daemon_bytes;
};

/* To stderr: over the last one on a terminal, else as a line. `done` is from 0 to 1. */
void tally_show_progress(const struct tally *tally, double done);
void tally_clear_progress(void);

void tally_print(const struct tally *tally);
json_t *tally_json(const struct tally *tally);
