/* A graph's `step` and `gpu` on the wire, and what they add to its totals. */
#pragma once

#include "core/training/estimate.h"
#include "proto/encoder.h"
#include "proto/field.h"

/* Start from zeros, and what the graph has under the two keys. */
struct graph_step {
    const msgpack_object *step_map, *gpu_value;

    const struct trace *trace; /* NULL if it has neither */
    struct training_step step;
    struct training_setup setup;
    int64_t batch; /* a rank's samples; 0 if no input has any */

    /* Private. */
    struct gpu gpu;
    struct map batch_dims;
    dim_set data_dims;
};

/* Reads what the inputs and nodes depend on. The ranks along `data_dims` each run the graph by
 * themselves, so those sizes become 1 in `meshes`; the caller then decodes its setting again. */
void begin_step(const struct decoder *decoder, struct graph_step *step,
                const msgpack_object *meshes);

/* Leaves an input only a rank's samples. The scope is that of begin_step(). */
void localize_input(struct scope *scope, struct graph_step *step, struct text name,
                    struct tensor *input);

/* Reads the rest, once the graph has all its nodes and outputs. */
void end_step(const struct decoder *decoder, struct graph_step *whole, struct graph *graph);

void encode_step(struct buffer *out, const struct graph_step *step,
                 const struct step_estimate *estimate);
