/* Follows a graph as eager PyTorch and DTensor would run it: what each name stands for, which
 * tensors share memory and for how long, and what the ranks send.
 *
 * The caller drives it, one input, node or output at a time and in that order, so between any two
 * calls it may yield, or ask a worker. The `scope` of these functions need last for only one such
 * part; what outlives that is copied to the graph's own. They fail through either. */
#pragma once

#include "core/graph/symbols.h"
#include "core/graph/trace.h"

struct graph;

struct totals {
    int64_t collectives[COLLECTIVE_COUNT];
    double cost;
    int64_t (*mesh_bytes)[MAX_MESH_DIMS]; /* by mesh */
    int64_t input_bytes, peak_bytes;
    const int64_t *live_bytes; /* by stage: the nodes, and then the outputs */
    int peak_stage;
    bool has_symbols; /* so the bytes are estimates: see estimated_tensor() */
};

struct node {
    struct request request; /* the caller fills in the call, with graph_operand()s for tensors */
    struct reply reply;     /* by propagate(), or from a worker */
    struct traffic traffic;
    struct naming naming;
    struct arguments arguments;
    bool is_local; /* a real run has plain tensors here, so nothing may be sent */
};

/* The catalog and the setting are borrowed. */
struct graph *graph_create(struct scope *own, const struct catalog *catalog,
                           const struct setting *setting, int node_count, int output_count);

/* Call it before the first input. The trace is whole after the last output. */
const struct trace *graph_keep_trace(struct graph *graph, int node_count);

/* A symbolic tensor's extents refer to `symbols`, as an output's do, and its strides may be NULL
 * for contiguous. */
struct described {
    struct tensor *tensor;
    int symbol_count;
    struct symbol *symbols;
};

void graph_add_input(struct graph *graph, struct scope *scope, struct text name,
                     struct described input);
void graph_end_inputs(struct graph *graph);

struct fault {
    enum error_code code;
    const char *message;
};

struct reference {
    struct text name;
    int64_t output;
};

/* A copy of the tensor that this stands for now, or NULL for an absent one. If it stands for
 * nothing, *fault is set, and its message goes after the argument's name. */
struct tensor *graph_operand(struct graph *graph, struct scope *scope, struct reference to,
                             struct fault *fault);

/* An operand for a tensor that a node describes in place. It lives from that node on. */
struct tensor *graph_constant(struct graph *graph, struct scope *scope, struct described constant);

/* Has the operand redistributed into a new tensor first, as by DTensor.redistribute(). */
void operand_request_spec(struct tensor *operand, struct spec spec);

/* The same for a gradient, which goes where DTensor's backward pass takes that of `tensor`. */
void operand_request_as_gradient(struct graph *graph, struct scope *scope, struct tensor *operand,
                                 const struct tensor *tensor);

/* Keeps its memory until this stage, although no op uses it. */
void operand_hold(struct graph *graph, struct scope *scope, const struct tensor *operand);

/* Its storage's index in the trace. */
int operand_storage(const struct tensor *operand);

/* The operand as it was before any rule saw it. */
struct described operand_description(struct scope *scope, const struct tensor *operand);

/* Completes node->request, for propagate() or a worker. A node without a tensor is asked for
 * metadata only, even in a sharded graph. */
void graph_open_node(struct graph *graph, struct scope *scope, struct node *node);

/* Takes node->reply, and rewrites it as the graph's result gives it. Fills in node->traffic. */
void graph_close_node(struct graph *graph, struct scope *scope, struct text name,
                      struct node *node);

/* Keeps an operand, which may be NULL, to the end, and leaves it with its last placements. */
void graph_add_output(struct graph *graph, struct scope *scope, struct tensor *operand,
                      struct traffic *traffic);

/* Call it once, last. */
struct totals *graph_finish(struct graph *graph);

void count_traffic(struct totals *totals, const struct traffic *traffic);
