/* How much one rank computes for a node, and how much it reads and writes. */
#pragma once

#include "core/explain/arguments.h"

enum arithmetic {
    NO_PRODUCTS, /* too little to matter beside the memory's speed */
    LINEAR_LAYER,
    OTHER_PRODUCTS,
    ATTENTION,
};

struct work {
    enum arithmetic arithmetic;
    bool is_half; /* or narrower */
    double flops, bytes;
};

/* Takes tensors without symbols, with the rank's sizes. An absent output is NULL. */
struct work work_of(const struct arguments *arguments, const struct tensor *inputs,
                    int output_count, const struct tensor *const *outputs);
