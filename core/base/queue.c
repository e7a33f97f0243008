#include "core/base/queue.h"

enum { PUSH_UNITS = 8 };

struct queued {
    double distance;
    int sequence, node;
    struct queued *next;
};

static bool goes_before(const struct queue_head *a, const struct queue_head *b)
{
    /* No branches, as the outcome cannot be predicted. */
    return (a->distance < b->distance) |
           ((a->distance == b->distance) & (a->sequence < b->sequence));
}

static struct queue_head head_of(struct bucket *bucket)
{
    return (struct queue_head){bucket->first->distance, bucket->first->sequence,
                               bucket->first->node, bucket};
}

static void add_to_heap(struct queue *queue, struct queue_head entry)
{
    if (queue->count == queue->capacity)
        queue->heap =
            scope_grow(queue->budget->scope, queue->heap, queue->capacity++, sizeof *queue->heap);
    int i = queue->count++;
    for (; i > 0 && goes_before(&entry, &queue->heap[(i - 1) / 2]); i = (i - 1) / 2)
        queue->heap[i] = queue->heap[(i - 1) / 2];
    queue->heap[i] = entry;
}

static void replace_top(struct queue *queue, struct queue_head entry)
{
    struct queue_head *heap = queue->heap;
    int i = 0;
    for (int child = 1; child < queue->count; i = child, child = 2 * i + 1) {
        if (child + 1 < queue->count)
            child += goes_before(&heap[child + 1], &heap[child]);
        if (!goes_before(&heap[child], &entry))
            break;
        heap[i] = heap[child];
    }
    heap[i] = entry;
}

void queue_push(struct queue *queue, struct bucket *bucket, int node, double distance)
{
    budget_spend(queue->budget, queue->spare ? PUSH_UNITS : PUSH_UNITS + sizeof(struct queued));
    struct queued *item = queue->spare ? queue->spare : NEW(queue->budget->scope, struct queued, 1);
    queue->spare = item->next;
    *item = (struct queued){distance + bucket->cost, queue->pushed++, node, NULL};
    if (bucket->first) {
        bucket->last->next = item;
    } else {
        bucket->first = item;
        add_to_heap(queue, head_of(bucket));
    }
    bucket->last = item;
}

struct queue_head queue_pop(struct queue *queue)
{
    struct queue_head next = queue->heap[0];
    struct queued *item = next.bucket->first;
    next.bucket->first = item->next;
    item->next = queue->spare;
    queue->spare = item;
    replace_top(queue, next.bucket->first ? head_of(next.bucket) : queue->heap[--queue->count]);
    return next;
}
