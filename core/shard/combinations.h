/* Goes through the combinations of one option for each mesh dimension that DTensor accepts. */
#pragma once

#include "core/shard/input_costs.h"
#include "core/shard/options.h"

struct ranked_option {
    int option;
    double least_cost;
    move_pattern *patterns; /* by input, beside strided shards */
};

/* The options to try on one mesh dimension, in the order in which to try them. */
struct option_list {
    int count;
    struct ranked_option *at;
};

struct combination {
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
    /* Whether to leave out all that begin with chosen[0..depth]. May be NULL. */
    bool (*skips)(void *context, int depth, const struct ranked_option *ranked);
    /* Returns true to stop. */
    bool (*visit)(void *context);
    void *context;
};

void combination_init(struct combination *combination, struct rule *r, const struct mesh *mesh,
                      const struct options *options, struct budget *budget);

/* Why the option does not give the unsharded result on this mesh dimension, or NULL. */
const char *option_fault(const struct rule *r, const struct options *options, int option, int m);

/* Makes a list for each mesh dimension, in DTensor's order, of the options that can be accepted
 * there. The first `fixed_inputs` inputs must keep their placements. */
void list_options(struct combination *combination, int fixed_inputs, struct option_list *lists);

/* Drops each option that an earlier one can replace in any combination, and that differs from it
 * only in the split factor of strided shards that the inputs do not have yet. */
void drop_later_split_factors(const struct combination *combination, struct option_list *list,
                              int m);

/* Gives each option its lower bound, and puts the promising ones first. */
void rank_options(struct combination *combination, const struct input_costs *costs,
                  struct option_list *list, int m);

/* Returns whether the visitor stopped. */
bool visit_combinations(struct combination *combination, const struct option_list *lists,
                        const struct visitor *visitor);
