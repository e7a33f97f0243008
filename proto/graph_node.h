/* A graph's node on the wire: from its map to a request, and from that to a worker's request. */
#pragma once

#include "core/graph/graph.h"
#include "proto/buffer.h"
#include "proto/field.h"

/* Reads a tensor that the graph describes. Without placements it is replicated. */
struct described decode_graph_tensor(const struct decoder *decoder, const struct field *map);

/* Reads a map with "ref", as an operand. NULL stands for an absent tensor. */
struct tensor *decode_reference(struct graph *graph, const struct decoder *decoder,
                                const struct field *map);

/* Fills in node->request, and opens the node. `batch` is a rank's number of samples, or 0. */
void decode_node(struct graph *graph, struct scope *scope, const struct setting *setting,
                 int64_t batch, const msgpack_object *map, struct node *node);

/* Packs the open node as a request, with the graph's meshes as they were sent. */
void encode_node_request(struct scope *scope, struct buffer *out, const msgpack_object *map,
                         const msgpack_object *meshes, struct node *node);
