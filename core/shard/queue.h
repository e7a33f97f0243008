/* The collectives that wait in a search for shortest paths: nearest first, then first come.
 *
 * There are thousands of them but few costs. Those of one cost come in order already, so they stand
 * in a line, and only the head of each line is in a heap. */
#pragma once

#include "core/shard/budget.h"

/* One collective, of a piece of one size. */
struct line {
    double cost;
    int mesh_dim;
    bool to_shards; /* to each plain shard, else to Replicate */
    struct ticket *first, *last;
};

struct waiting {
    double distance; /* once the collective is paid for */
    int turn, node;
    struct line *line;
};

/* All zeros but the budget is empty. */
struct queue {
    struct budget *budget;
    int count, capacity, turns;
    struct waiting *heap; /* heap[0] is the next */
    struct ticket *spare;
};

/* `distance` is the node's, and no less than in any earlier call. */
void queue_push(struct queue *queue, struct line *line, int node, double distance);
struct waiting queue_pop(struct queue *queue);
