/* A graph file, with its references followed. The same model serves every mesh. */
#pragma once

#include "client/cli/tidy.h"

enum { NO_STEP = -1 };

struct operand {
    const char *name;     /* of the parameter */
    const char *source;   /* the name of the input or node that it refers to, or "" */
    int step, output;     /* which node gives it, or NO_STEP */
    const json_t *tensor; /* its descriptor, if no node gives it */
    const json_t *asked;  /* the placements that the reference asks for, or NULL */
    bool is_gradient;     /* and goes back to where its tensor was */
};

/* A node; or one of the graph's outputs, which has no op and one operand. */
struct step {
    const char *name, *op, *module, *phase;
    int operand_count;
    struct operand *operands;
};

struct model {
    json_t *graph;
    int node_count, step_count;
    struct step *steps;
    json_t *arguments; /* holds the operands' names */
};

/* Respells the graph as `query` does a request, and keeps a reference to it. Returns false with the
 * reason in `note`. Most faults are left for propagate_graph to name. */
bool model_init(struct model *model, json_t *graph, char note[NOTE_BYTES]);
void model_destroy(struct model *model);

/* These look into a result of propagate_graph. */
const json_t *step_reply(const struct model *model, const json_t *result, int step);
const json_t *operand_tensor(const json_t *result, const struct operand *operand);
const json_t *chosen_placements(const struct model *model, const json_t *result, int step,
                                int operand);

/* An error of propagate_graph in words, with its node's module. A new JSON string. */
json_t *describe_node_error(const struct model *model, const json_t *error);

/* "mm" for aten.mm.default, and all but the overload for other namespaces. A new JSON string. */
json_t *short_op_name(const char *op);
