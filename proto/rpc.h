/* The MessagePack-RPC envelope: [0, id, method, params] is answered by [1, id, error, result]. */
#pragma once

#include "core/base/scope.h"
#include "proto/pack.h"

enum { PROTOCOL_VERSION = 1 };

/* It points into its frame and into the scope that it was unpacked in. */
struct rpc_call {
    uint64_t id;          /* 0 if the frame has none that can be read */
    bool is_notification; /* [2, method, params], which gets no answer */
    struct text method;
    msgpack_object_array params;
    struct text params_bytes; /* the parameters as they were sent, without their list's header */
};

/* Takes a frame that frame_scan() passed. Fails through the scope, having set the id. */
void rpc_read_call(struct scope *scope, struct text frame, struct rpc_call *call);

/* The id at the start of a call that may be cut or malformed, or 0. */
uint64_t rpc_peek_id(struct text bytes);

/* Whether a frame that frame_scan() passed is a call of this method. If so, it is cut down to its
 * params. Unpacks nothing else. */
bool rpc_peek_call(struct text *frame, const char *method, uint64_t *id);

/* `param` is one packed value, or empty for a call without parameters. */
void rpc_write_call(struct buffer *out, uint64_t id, const char *method, struct text param);

/* Writes all of an answer but its result, which the caller packs next as one value. */
void rpc_begin_result(struct buffer *out, uint64_t id);

/* The same for an error, after whose map the caller packs nil. */
void rpc_begin_error(struct buffer *out, uint64_t id);

/* Each of the errors after the first is the cause of the one before it. */
void rpc_write_errors(struct buffer *out, uint64_t id, const struct error *errors, int count);

/* Only the error's map. */
void pack_errors(struct buffer *out, const struct error *errors, int count);

struct rpc_answer {
    uint64_t id;
    bool is_error;
    struct text body; /* the packed error or result, inside the frame */
};

/* Takes a frame that frame_scan() passed, and unpacks nothing. False if it is no answer. */
bool rpc_read_answer(struct text frame, struct rpc_answer *answer);
