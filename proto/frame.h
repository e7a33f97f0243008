/* Finds where each message of a stream ends, and checks the protocol's limits on the way.
 *
 * Unpacking allocates from declared lengths, so nothing may be unpacked before it has passed here.
 * The scanner allocates nothing and reads each byte once, however the bytes arrive. */
#pragma once

#include "core/base/scope.h"
#include "core/base/text.h"

#include <msgpack.h>
#include <stdint.h>

enum {
    MAX_FRAME_BYTES = 16 << 20,
    MAX_FRAME_VALUES = 2000000,
    MAX_FRAME_LEVELS = 32,
};

enum frame_status {
    FRAME_PARTIAL, /* scan again when there are more bytes */
    FRAME_WHOLE,   /* the first *used bytes are one frame */
    FRAME_REFUSED, /* over a limit: answer it and scan again; the frame's bytes will be skipped */
    FRAME_SKIPPED, /* the first *used bytes end a refused frame: scan again */
    FRAME_JUNK,    /* not MessagePack-RPC, so no later frame can be found: answer and close */
};

/* All zeros is a scanner of calls at the start of a stream. */
struct frame_scanner {
    bool reads_answers; /* an answer may be much larger than a call */
    size_t room;        /* the reader's memory for one frame, if less than the limit; else 0 */

    /* Why the last scan gave FRAME_REFUSED or FRAME_JUNK. */
    enum error_code code;
    const char *problem;

    bool started, skipping;
    int level;
    uint64_t offset;                   /* of the next value; may lie beyond what has arrived */
    uint64_t values, unseen;           /* declared so far, and of those not yet reached */
    uint32_t closes[MAX_FRAME_LEVELS]; /* `unseen` at the end of each open list or map */
};

/* `bytes` is everything received and not yet used; it may move between calls. Whatever the status,
 * the caller then drops the first *used bytes. */
enum frame_status frame_scan(struct frame_scanner *scanner, const char *bytes, size_t length,
                             size_t *used);

/* Gives what msgpack_unpack() does, but only for a frame that frame_scan() passed. It is written by
 * hand since that pays: with msgpack_unpack(), the benchmark's core row takes 22% longer. */
msgpack_object frame_unpack(struct scope *scope, struct text frame);

/* These read such a frame piece by piece. Each takes what it has read off the front of `bytes`. */

msgpack_object frame_take(struct scope *scope, struct text *bytes);

/* Takes only the head of a list or map. False if the next value is not of this type. */
bool frame_enter(struct text *bytes, msgpack_object_type type, uint32_t *count);

/* Passes over up to `most` values, until *unseen is 0. A list's or map's own are added to that. */
void frame_skip(struct text *bytes, uint64_t *unseen, int most);
