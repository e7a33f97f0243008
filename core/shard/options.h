/* A rule's candidates as DTensor sees them on one mesh dimension: with the all-replicated one, with
 * each split() made into real shards, and with a placement for every tensor. */
#pragma once

#include "core/base/budget.h"
#include "core/rule/rule.h"

/* The kinds of shard that the inputs have: plain, and strided by each split factor. */
struct shard_kinds {
    int count;
    struct placement *at;     /* each on dimension 0, in DTensor's order */
    struct shard_kinds *next; /* the order in another Python process, if it can differ */
};

const struct shard_kinds *find_shard_kinds(struct rule *r, int mesh_ndim, struct budget *budget);

enum offer_set {
    DTENSORS_OFFERS,
    TRUE_OFFERS, /* those that DTensor lacks too */
};

struct options {
    enum offer_set set;
    int count;
    int slot_count;
    struct placement *table; /* a row for each option; an output with no spec is replicated */
    const char **faults;     /* by option */
};

void expand_options(struct rule *r, enum offer_set set, const struct shard_kinds *kinds,
                    struct budget *budget, struct options *options);

void reverse_options(struct options *options);

static inline const struct placement *option_row(const struct options *options, int option)
{
    return options->table + (size_t)option * options->slot_count;
}

/* Whether DTensor makes a spec for the tensor in this slot. */
static inline bool has_spec(const struct rule *r, int slot)
{
    int output = slot - r->call->tensor_count;
    return output < 0 || (r->outputs[output] &&
                          !(output < MAX_DIMS && has_dim(r->sharding.unplaced_outputs, output)));
}

/* The out= argument that takes this output, or NULL. */
static inline const struct tensor *out_argument(const struct rule *r, int output)
{
    return schema_has(r, SCHEMA_OUT) ? target_of(r, output) : NULL;
}
