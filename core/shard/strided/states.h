/* Numbers the ways in which a tensor can lie in a path problem, densely enough to index a table.
 *
 * Each mesh dimension has one of a few labels. The label of a cut names the cut just before it in
 * the same tensor dimension, and only the first cut's label names that dimension. Spare dimensions
 * share one name: of two states that differ only in which is which, the later leads nowhere first.
 */
#pragma once

#include "core/base/budget.h"
#include "core/shard/strided/path_problem.h"

enum { REPLICATED = 0 }; /* the first label */

/* A byte for each mesh dimension. */
struct state {
    uint64_t labels, dims;
};

/* Sets of mesh dimensions. */
union traits {
    struct {
        uint8_t replicated, partial, plain, strided;
        uint8_t pinned; /* cuts that cannot move, as another comes after them */
    };
    uint64_t all;
};

struct axis {
    uint64_t weight; /* of its label in a state's key */
    int label_count;
    struct label *labels;
    union traits *traits; /* by label */
    uint8_t *cut_labels;  /* see cut_label() */
    uint8_t partial_labels[REDUCE_COUNT];
};

struct states {
    int mesh_ndim, first_spare_dim;
    int plain_count, cut_count; /* the cuts that a path can make; the plain ones come first */
    uint8_t *cut_dims;
    uint64_t key_count;
    struct axis axes[MAX_MESH_DIMS];
};

void states_init(struct states *states, struct budget *budget, int mesh_ndim,
                 const struct path_problem *problem);

/* Returns false if no move makes one of its placements. */
bool state_of(const struct states *states, const struct arrangement *arrangement,
              struct state *state);

struct placement placement_in(const struct states *states, struct state state, int m);

static inline int byte_at(uint64_t bytes, int m)
{
    return (int)(bytes >> 8 * m & 0xff);
}

static inline uint64_t with_byte(uint64_t bytes, int m, int value)
{
    return (bytes & ~((uint64_t)0xff << 8 * m)) | (uint64_t)value << 8 * m;
}

/* `after` is one more than the mesh dimension of the cut before it, or 0 if there is none. */
static inline int cut_label(const struct states *states, int m, int cut, int after)
{
    return states->axes[m].cut_labels[after * states->cut_count + cut];
}

/* A mesh dimension's share in the key, which is their sum. */
static inline uint64_t key_share(const struct states *states, struct state state, int m)
{
    return states->axes[m].weight * byte_at(state.labels, m);
}

static inline uint64_t key_of(const struct states *states, struct state state)
{
    uint64_t key = 0;
    for (int m = 0; m < states->mesh_ndim; m++)
        key += key_share(states, state, m);
    return key;
}

static inline union traits traits_of(const struct states *states, struct state state)
{
    union traits traits = {.all = 0};
    for (int m = 0; m < states->mesh_ndim; m++)
        traits.all |= states->axes[m].traits[byte_at(state.labels, m)].all;
    return traits;
}
