/* A `propagate_graph` call, from its bytes to its answer's bytes, in short steps.
 *
 * The graph is never unpacked whole: a step reads one input, node or output, and a node's reply is
 * packed at once. So the caller may yield between any two steps, and ask a worker about a node. */
#pragma once

#include "proto/decode.h"
#include "proto/graph_step.h"

/* With its answer. */
enum { MAX_GRAPH_BYTES = 256 << 20 };

enum graph_state {
    GRAPH_RUNNING, /* take another step */
    GRAPH_STUCK,   /* C rules have not answered a node: see below */
    GRAPH_DONE,    /* `answer` is whole, unless it has `failed` */
};

/* What is left of the graph's inputs, nodes or outputs. */
struct graph_part {
    struct text bytes; /* to the end of the call */
    uint32_t count, taken;
};

struct graph_call {
    enum graph_state state;
    struct buffer answer;
    enum error_code code;          /* of the answer */
    uint64_t answered[TIER_COUNT]; /* nodes */
    struct tiers tiers;
    struct graph_step training; /* whole if it is done without an error */

    /* When stuck. The error is that of C rules, or ERROR_NONE if they are not the first tier. */
    struct node node;
    struct error declined;

    /* The rest is private. */
    const struct catalog *catalog;
    bool has_workers;
    uint64_t id;
    void (*step)(struct scope *scratch, struct graph_call *call);
    struct scope own, scratch;
    struct setting setting;
    struct graph *graph;
    struct graph_part top, inputs, nodes, outputs;
    uint64_t unskipped;
    const msgpack_object *settings[9];
    msgpack_object node_map;
    struct text node_name; /* NULL outside a node */
    struct text worker_reply;
    enum tier worker_tier;
    struct buffer worker_request;
    uint32_t *live_bytes_at; /* by stage: where in the answer the number goes, once it is known */
};

/* Whether a frame that frame_scan() passed is a well-formed call of this method. It is quick. */
bool is_graph_call(struct text frame);

/* The frame and the catalog are borrowed. Without workers, the call never gets stuck. */
void graph_call_init(struct graph_call *call, const struct catalog *catalog, struct text frame,
                     bool has_workers);
void graph_call_destroy(struct graph_call *call);

void graph_call_step(struct graph_call *call);

/* The memory that it holds now. */
size_t graph_call_bytes(const struct graph_call *call);

/* A stuck node as a packed request, which lasts until the next. If the call is done instead, there
 * was no memory for it. */
struct text graph_call_request(struct graph_call *call);

/* Takes the packed reply to that request. */
void graph_call_resume(struct graph_call *call, struct text reply, enum tier tier);

/* Ends the call, in any state but done. Each error after the first is the cause of the one before.
 */
void graph_call_fail(struct graph_call *call, const struct error *errors, int count);

/* All of it by C rules alone. Appends the answer, and returns its error's code, if any. */
enum error_code respond_to_graph(const struct catalog *catalog, struct text frame,
                                 struct buffer *out);
