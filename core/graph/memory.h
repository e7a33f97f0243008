/* How many bytes one rank holds at each stage of a graph. The stages are the nodes, the outputs
 * and the end. A storage lives from its first stage to its last use. */
#pragma once

#include "core/meta/request.h"
#include "core/shard/plan.h"

struct memory {
    int last_stage;
    int64_t *change; /* at each stage, from the stage before */
    int64_t ever;    /* all allocations together, which bounds every sum */
};

/* Start from {0, stage, stage}. */
struct lifetime {
    int64_t bytes;
    int first, last;
};

void memory_init(struct scope *scope, struct memory *memory, int last_stage);

/* Makes the storage at least this large, and makes it last at least until this stage. */
void memory_hold(struct scope *scope, struct memory *memory, struct lifetime *storage,
                 int64_t bytes, int stage);

/* Turns `change` into the bytes that are held at each stage, and returns it. */
const int64_t *memory_settle(struct memory *memory);

/* The storage that this rank needs for a tensor without symbols, under these placements. Without
 * a mesh, that is up to its last element. */
int64_t storage_bytes(const struct setting *setting, const struct tensor *tensor, struct spec spec);

/* What a redistribution allocates. Each step makes a new piece, and then frees the one before. */
struct footprint {
    bool copies; /* else the result is the tensor's own storage */
    int64_t result, peak;
};

struct footprint footprint_of(const struct setting *setting, const struct tensor *tensor,
                              const struct plan *plan);

static inline int64_t saturating_add(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}
