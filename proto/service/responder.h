/* From a call's bytes to its answer's bytes, by C rules alone.
 *
 * respond() is the whole of it, for the embedded mode, tests and fuzzing. The daemon takes the
 * same steps one by one, so that it can add methods and hand what is declined to a worker. */
#pragma once

#include "proto/decode.h"
#include "proto/encode.h"
#include "proto/frame.h"
#include "proto/rpc.h"

/* Serves one call at a time, and reuses its memory for the next. */
struct responder {
    const struct catalog *catalog;
    struct scope scope; /* scope.error is the current call's failure, or ERROR_NONE */
    msgpack_zone zone;  /* for what is unpacked without a frame around it */

    /* The current call. These point into its frame, and last until responder_release(). */
    struct rpc_call call;   /* for `propagate`, call.params_bytes is the packed request */
    struct request request; /* request.op is empty until it has been read */
    struct tiers tiers;
    struct reply reply;
};

/* False if out of memory. The catalog is borrowed. */
bool responder_init(struct responder *responder, const struct catalog *catalog);
void responder_destroy(struct responder *responder);

/* Appends the answer to a frame that frame_scan() passed. Returns its error's code, if any. */
enum error_code respond(struct responder *responder, struct text frame, struct buffer *out);

/* Appends the answer to FRAME_REFUSED or FRAME_JUNK. `bytes` are those that were scanned. */
void respond_to_refused(const struct frame_scanner *scanner, struct text bytes, struct buffer *out);

/* The steps. Those that return false leave the reason in scope.error. */

/* Reads the envelope into `call`. */
bool responder_open(struct responder *responder, struct text frame);

/* Answers an opened call: `hello`, `ops`, `propagate`, and any other method with an error. Returns
 * the error's code, if any. Writes nothing for a notification. */
enum error_code responder_answer(struct responder *responder, struct buffer *out);

/* The parts of answering `propagate`: fill in `request` and `tiers`; fill in `reply` by C rules,
 * whatever the tiers; write the answer, which is scope.error if that is set. */
bool responder_decode(struct responder *responder);
bool responder_propagate(struct responder *responder);
enum error_code responder_write(struct responder *responder, struct buffer *out);

/* In place of opening and decoding, for a request without a call around it. Its bytes must be
 * within the limits of frame_scan(). */
bool responder_read_request(struct responder *responder, struct text packed);

/* Appends a worker's reply to the request that has been read, with its explanation added. */
bool responder_explain(struct responder *responder, struct text reply, struct buffer *out);

/* Gives back what a large call took. responder_open() also does. */
void responder_release(struct responder *responder);
