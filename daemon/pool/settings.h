/* What the operator chooses about the workers. */
#pragma once

#include "proto/decode.h"

enum { MAX_WORKERS = 256, NAME_LIST_BYTES = 4096, NO_GPU = -1 };

struct pool_settings {
    const char *python; /* NULL for the default */
    enum tier ceiling;  /* the last tier that may answer */
    int workers, gpu;
    size_t worker_memory, cache_memory;
    uint64_t timeout_ms, idle_ms;
    char imports[NAME_LIST_BYTES], eager_namespaces[NAME_LIST_BYTES]; /* separated by commas */
};
