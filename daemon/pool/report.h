/* Reads a worker's answer, which is trusted no more than a client's call:
 * [1, serial, error, [reply, bytes of the inputs, sandbox layers, whether it is worn out]] */
#pragma once

#include "daemon/pool/outcome.h"
#include "proto/buffer.h"

struct report {
    struct outcome outcome; /* points at the two below */
    struct error errors[MAX_OUTCOME_ERRORS];
    struct buffer reply;

    uint64_t input_bytes;
    unsigned layers;
    bool worn_out; /* its memory has grown, and a fresh worker should take its place */
};

/* Takes a frame that frame_scan() passed. False if it is no answer to that question. Either way
 * the caller frees report->reply. */
bool report_read(struct report *report, struct text frame, uint64_t serial,
                 const struct tiers *permitted);
