#include "core/shard/queue.h"

enum { TURN_UNITS = 8 };

struct ticket {
    double distance;
    int turn, node;
    struct ticket *next;
};

static bool goes_before(const struct waiting *a, const struct waiting *b)
{
    /* No branches, as the outcome cannot be predicted. */
    return (a->distance < b->distance) | ((a->distance == b->distance) & (a->turn < b->turn));
}

static struct waiting head_of(struct line *line)
{
    return (struct waiting){line->first->distance, line->first->turn, line->first->node, line};
}

static void add_to_heap(struct queue *queue, struct waiting entry)
{
    if (queue->count == queue->capacity)
        queue->heap =
            scope_grow(queue->budget->scope, queue->heap, queue->capacity++, sizeof *queue->heap);
    int i = queue->count++;
    for (; i > 0 && goes_before(&entry, &queue->heap[(i - 1) / 2]); i = (i - 1) / 2)
        queue->heap[i] = queue->heap[(i - 1) / 2];
    queue->heap[i] = entry;
}

static void replace_top(struct queue *queue, struct waiting entry)
{
    struct waiting *heap = queue->heap;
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

void queue_push(struct queue *queue, struct line *line, int node, double distance)
{
    budget_spend(queue->budget, queue->spare ? TURN_UNITS : TURN_UNITS + sizeof(struct ticket));
    struct ticket *ticket =
        queue->spare ? queue->spare : NEW(queue->budget->scope, struct ticket, 1);
    queue->spare = ticket->next;
    *ticket = (struct ticket){distance + line->cost, queue->turns++, node, NULL};
    if (line->first) {
        line->last->next = ticket;
    } else {
        line->first = ticket;
        add_to_heap(queue, head_of(line));
    }
    line->last = ticket;
}

struct waiting queue_pop(struct queue *queue)
{
    struct waiting next = queue->heap[0];
    struct ticket *ticket = next.line->first;
    next.line->first = ticket->next;
    ticket->next = queue->spare;
    queue->spare = ticket;
    replace_top(queue, next.line->first ? head_of(next.line) : queue->heap[--queue->count]);
    return next;
}
