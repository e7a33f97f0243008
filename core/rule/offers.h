/* How a rule says which placements its op can run on. core/shard chooses among them.
 *
 * A candidate places the call's tensors along one mesh dimension; those that it does not name are
 * replicated. Order matters, because DTensor breaks ties by it. The candidate that replicates
 * everything comes first by itself, unless the rule offers it elsewhere. An out= argument is placed
 * like its output. All of these functions do nothing in a request for metadata only.
 *
 * The offers are DTensor's, the untrue ones too, so that its choice can be told. Only if that is
 * untrue, or if it has none, is the choice made again: among the true ones, and those added. */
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
    const char *fault;  /* why it does not give the unsharded result, or NULL */
    bool is_added;      /* DTensor lacks it */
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

/* What a true choice makes of one tensor, over the whole mesh. */
enum shard_need {
    NOT_EMPTY, /* no rank's part of these dimensions is empty */
    EVEN,      /* all ranks' parts of them are equally long */
    CUT_ONCE,  /* at most one mesh dimension shards each of them */
    STAYS,     /* it does not move, since the op writes to it */
    REPLICATED_ONLY,
};

struct need {
    const struct tensor *tensor;
    enum shard_need kind;
    dim_set dims;
    const char *fault;
};

struct sharding {
    int candidate_count;
    struct candidate *candidates;
    dim_set unplaced_outputs; /* bit i: DTensor makes no spec for output i */
    mesh_filter filter;       /* DTensor's */
    mesh_filter truth;        /* a true choice passes it, or has this fault */
    const char *truth_fault;
    int need_count;
    struct need *needs;
    bool takes_empty_shards; /* for an op that DTensor lacks; else they are avoided */
    bool ignores_values;     /* a partial input need not survive the cast to the result's dtype */
    bool is_approximate;  /* the offers may not be just those that DTensor's decomposition finds */
    bool is_past_dtensor; /* the rule has found that it refuses or errs */
    local_rewrite rewrite;
    int size_arg;         /* for the rewrite that localize_size_arg() sets */
    struct spec *decided; /* by slot, where the rule decides by itself; else NULL */
    struct spec *untrue;  /* what DTensor decides, where the rule has corrected that */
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

/* For a tensor that is broadcast to `size`: splits it along that size's `dim`, if it has all of it.
 */
void place_broadcast(struct rule *r, int candidate, const struct tensor *tensor, struct ints size,
                     int dim);

/* Adds a candidate that places every positional input, and every output made so far, alike. */
int offer_for_all(struct rule *r, struct placement placement);

/* offer_for_all(split(d)) for each of these dimensions, in rising order. Like
 * offer_partials(), it returns the number of its first candidate. */
int offer_splits(struct rule *r, dim_set dims);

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
int offer_partials(struct rule *r, struct reduces reduces, const struct tensor *const *tensors,
                   size_t count);

/* DTensor makes no spec for this output, although it is a tensor. */
void leave_unplaced(struct rule *r, const struct tensor *output);

/* For the ops that have one answer and no candidates, such as views. After making all outputs,
 * decide every tensor: fill in the placements that this returns, which start as replicated. */
struct placement *decide(struct rule *r, const struct tensor *tensor, bool strided_as_order);

/* Where DTensor is wrong, or has no answer. Each reason is a constant, and a sentence for users. */

#define LOSES_NAN "where a rank holds a NaN, the op and the pending reduction do not commute"

/* Marks the candidates from `first` on. */
void untrue_if(struct rule *r, int first, bool condition, const char *fault);
void mark_added(struct rule *r, int first);

/* NULL is skipped. */
void untrue_unless(struct rule *r, const struct tensor *tensor, enum shard_need kind, dim_set dims,
                   const char *fault);
void kernel_needs_elements(struct rule *r, const struct tensor *tensor, dim_set dims);

/* Says so in the reply. After DTENSOR_REFUSES and DTENSOR_ERRS, only the true offers count. */
void depart(struct rule *r, enum departure departure, const char *why);

dim_set sharded_dims(const struct rule *r, const struct tensor *input);
bool has_sharded_input(const struct rule *r);

/* Whether a mesh dimension of several ranks shards one of these dimensions of an input. */
bool is_sharded_along(const struct rule *r, const struct tensor *input, dim_set dims);

/* The same for being partial. */
bool has_partial(const struct rule *r, const struct tensor *input);

/* No placements can run the call. */
#define refuse_sharding(r, ...) scope_fail((r)->scope, ERROR_NO_SHARDING, __VA_ARGS__)

/* The same where DTensor would go on, and be wrong for this reason. NULL if it refuses too. */
_Noreturn void refuse_untrue(struct rule *r, const char *fault, const char *message);

/* The argument at this position is the first output's size: if that output is sharded, the rank
 * passes its local size. */
void localize_size_arg(struct rule *r, int position);
