/* The protocol's limits on what one request may hold or produce. */
#pragma once

enum {
    MAX_DIMS = 64,
    MAX_MESH_DIMS = 8,
    MAX_TENSORS = 262144,
};
