/* The runners-up of DTensor's choice. */
#pragma once

#include "core/shard/choose.h"

enum { MOST_REJECTED = 5 };

struct rejection {
    double cost;                         /* the cost by which DTensor compares candidates */
    const struct placement **placements; /* by slot; NULL for an output with no spec */
};

struct rejections {
    int mesh_ndim, input_count;
    int first_output, slot_count;
    int count;
    struct rejection at[MOST_REJECTED]; /* the cheapest first */
    struct rejection dtensors;          /* its choice, where that is untrue; else no placements */
    bool complete; /* else the budget ended before cheaper ones were ruled out */
};

const struct rejections *list_rejected(struct rule *r, const struct choice *choice);
