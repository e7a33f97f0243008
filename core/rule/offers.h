/* How a rule says which placements its op can run on. core/shard chooses among them.
 *
 * A candidate places the call's tensors along one mesh dimension; those that it does not name are
 * replicated. Order matters, because DTensor breaks ties by it. The candidate that replicates
 * everything comes first by itself, unless the rule offers it elsewhere. An out= argument is placed
 * like its output. All of these functions do nothing in a request for metadata only. */
#pragma once

#include "core/meta/request.h"

struct rule;

struct cell {
    int slot;
    struct placement placement;
};

struct candidate {
    int cell_count;
    struct cell *cells; /* a later cell for the same slot wins */
};

/* Whether one choice for the whole mesh is acceptable. placements[slot] has an entry for each mesh
 * dimension, and is NULL for an output with no spec. */
typedef bool (*mesh_filter)(struct rule *r, const struct mesh *mesh,
                            const struct placement *const *placements);

/* Runs after the choice, when the outputs have their spec and local_size. `local` starts as the
 * call that was given. Returns whether DTensor rewrites it. local_sizes[slot] are the inputs' new
 * ones. */
typedef bool (*local_rewrite)(struct rule *r, const int64_t *const *local_sizes,
                              struct local_call *local);

struct sharding {
    int candidate_count;
    struct candidate *candidates;
    dim_set unplaced_outputs; /* bit i: DTensor makes no spec for output i */
    mesh_filter filter;
    local_rewrite rewrite;
    int size_arg;         /* for the rewrite that localize_size_arg() sets */
    struct spec *decided; /* by slot, where the rule decides by itself; else NULL */
};

/* One tensor's part in a candidate. A NULL tensor, such as an absent bias, is skipped. */
struct placed {
    const struct tensor *tensor;
    struct placement placement;
};

/* OFFER(r, {out, split(1)}, {weight, split(0)}) */
#define OFFER(r, ...)                              \
    offer(r, (const struct placed[]){__VA_ARGS__}, \
          sizeof((const struct placed[]){__VA_ARGS__}) / sizeof(struct placed))

/* Adds a candidate, and returns its number for place(). */
int offer(struct rule *r, const struct placed *parts, size_t count);
void place(struct rule *r, int candidate, const struct tensor *tensor, struct placement placement);

/* Adds a candidate that places every positional input, and every output made so far, alike. */
int offer_for_all(struct rule *r, struct placement placement);

/* offer_for_all(split(d)) for each of these dimensions, in rising order. */
void offer_splits(struct rule *r, dim_set dims);

/* The lists of reductions that DTensor passes through ops, in its orders. */
struct reduces {
    int count;
    enum reduce at[REDUCE_COUNT];
};

#define SUM_AVG ((struct reduces){2, {REDUCE_SUM, REDUCE_AVG}})
#define SUM_AVG_MIN_MAX ((struct reduces){4, {REDUCE_SUM, REDUCE_AVG, REDUCE_MIN, REDUCE_MAX}})
#define SUM_AVG_MAX_MIN ((struct reduces){4, {REDUCE_SUM, REDUCE_AVG, REDUCE_MAX, REDUCE_MIN}})

/* For each reduction, a candidate in which these tensors are partial. With none named, all are. */
#define OFFER_PARTIALS(r, reduces, ...)                                     \
    offer_partials(r, reduces, (const struct tensor *const[]){__VA_ARGS__}, \
                   sizeof((const struct tensor *const[]){__VA_ARGS__}) / sizeof(void *))
void offer_partials(struct rule *r, struct reduces reduces, const struct tensor *const *tensors,
                    size_t count);

/* DTensor makes no spec for this output, although it is a tensor. */
void leave_unplaced(struct rule *r, const struct tensor *output);

/* For the ops that have one answer and no candidates, such as views. After making all outputs,
 * decide every tensor: fill in the placements that this returns, which start as replicated. */
struct placement *decide(struct rule *r, const struct tensor *tensor, bool strided_as_order);

/* The mesh that a sharded tensor lies on. */
const struct mesh *mesh_of(const struct rule *r, const struct tensor *tensor);

/* DTensor would refuse these placements. */
#define refuse_sharding(r, ...) scope_fail((r)->scope, ERROR_NO_SHARDING, __VA_ARGS__)

/* The argument at this position is the first output's size: if that output is sharded, the rank
 * passes its local size. */
void localize_size_arg(struct rule *r, int position);
