/* The priority queue of a search for shortest paths: nearest first, then first come.
 *
 * There are thousands of edges but few costs. Those of one cost come in order already, so they
 * share a bucket, and only the head of each bucket is in a heap. */
#pragma once

#include "core/base/budget.h"

struct bucket {
    double cost;
    struct queued *first, *last;
};

struct queue_head {
    double distance; /* at the end of the edge */
    int sequence, node;
    struct bucket *bucket;
};

/* All zeros but the budget is empty. */
struct queue {
    struct budget *budget;
    int count, capacity, pushed;
    struct queue_head *heap; /* heap[0] is the next */
    struct queued *spare;
};

/* `distance` is the node's, and no less than in any earlier call. */
void queue_push(struct queue *queue, struct bucket *bucket, int node, double distance);
struct queue_head queue_pop(struct queue *queue);
