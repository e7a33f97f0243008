/* What a graph has done on one rank, stage by stage. core/training replays it. */
#pragma once

#include "core/explain/traffic.h"
#include "core/graph/memory.h"
#include "core/graph/work.h"

struct traced_stage {
    struct work work;
    struct traffic traffic;
    int64_t passing_bytes; /* the pieces between a redistribution's collectives */
};

struct storage_use {
    int stage, storage;
};

/* The stages are the nodes, the outputs, and the end, which uses every output. */
struct trace {
    int node_count, last_stage;
    struct traced_stage *stages;
    int storage_count, input_storage_count; /* those of the inputs come first */
    const struct lifetime **storages;
    int use_count;
    struct storage_use *uses;
};
