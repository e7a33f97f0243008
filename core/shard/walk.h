/* Goes through the combinations of one option for each mesh dimension that DTensor accepts. */
#pragma once

#include "core/shard/options.h"

struct step {
    int option;
    double least_cost;
    const unsigned *outlines; /* by input, beside strided shards: see pricing.h */
};

/* The options to try on one mesh dimension, in the order in which to try them. */
struct lane {
    int count;
    struct step *steps;
};

struct walk {
    struct rule *rule;
    const struct mesh *mesh;
    const struct options *options;
    struct budget *budget;

    /* The combination at hand. */
    int chosen[MAX_MESH_DIMS];
    struct placement **placements; /* by slot, as a mesh_filter takes them */
    uint8_t *overcut_at; /* by input: the mesh dimension whose cut leaves an empty shard */
};

struct visitor {
    /* Whether to leave out all combinations that begin with walk->chosen[0..depth]. May be NULL. */
    bool (*skips)(void *context, int depth, const struct step *step);
    /* Returns true to end the walk. */
    bool (*visit)(void *context);
    void *context;
};

void walk_init(struct walk *walk, struct rule *r, const struct mesh *mesh,
               const struct options *options, struct budget *budget);

/* Whether DTensor keeps the op's first argument, and its result, where that argument is. */
bool is_in_place(const struct rule *r);

/* Makes a lane for each mesh dimension, in DTensor's order, of the options that can be accepted
 * there. The first `fixed_inputs` inputs must keep their placements. */
void make_lanes(struct walk *walk, int fixed_inputs, struct lane *lanes);

/* Drops each option that an earlier one can replace in any combination, and that differs from it
 * only in the split factor of strided shards that the inputs do not have yet. */
void drop_later_split_factors(const struct walk *walk, struct lane *lane, int m);

/* Returns whether the visitor ended it. */
bool walk_lanes(struct walk *walk, const struct lane *lanes, const struct visitor *visitor);
