/* Tries each way of spreading a captured step over some GPUs. */
#pragma once

#include "client/cli/graph/model.h"
#include "core/training/estimate.h"

struct job {
    int64_t gpus, samples; /* in one step, on all ranks together */
};

struct candidate {
    int64_t replicate, shard, tp; /* the first two are 0 where tp alone rules it out */
    int64_t micro_batch, micro_batches;
    enum checkpointing checkpointing;
    bool fits;
    json_t *problem; /* why it cannot run at all, which leaves the rest unset; or NULL */
    double time_us, computing_us, peak_bytes, at_peak[MEMORY_KINDS];
};

/* Those that fit come first, the fastest ahead; then the others, the smallest ahead. */
struct search {
    struct job job;
    struct gpu gpu;
    size_t count, fitting;
    struct candidate *candidates;
};

/* Shows its progress on standard error. Complains and returns false if the graph cannot be
 * searched.
 */
bool search_run(struct search *search, const struct model *model, json_t *graph, const char *title);
void search_destroy(struct search *search);

/* In words. Empty if it fits. A new JSON string. */
json_t *why_not(const struct search *search, const struct candidate *candidate);
