/* Mirrors DTensorRedistributePlanner.DistState. */
#include "core/shard/strided/states.h"

#include "core/meta/mesh_placements.h"

enum { MOST_LABELS = 255, LABEL_UNITS = 16 };

struct label {
    struct placement placement; /* a cut's dimension is in the state */
    int after;
};

static struct label label_after(const struct states *states, struct placement placement, int after)
{
    if (after)
        placement.dim = 0;
    else if (is_shard(placement) && placement.dim > states->first_spare_dim)
        placement.dim = states->first_spare_dim;
    return (struct label){placement, after};
}

static struct label label_in(const struct states *states, const struct arrangement *a, int m)
{
    for (int before = 0; before < states->mesh_ndim && a->depth[m]; before++)
        if (is_shard(a->placements[before]) && a->placements[before].dim == a->placements[m].dim &&
            a->depth[before] == a->depth[m] - 1)
            return label_after(states, a->placements[m], before + 1);
    return label_after(states, a->placements[m], 0);
}

/* Returns the number of labels if it is not among them. */
static int find_label(const struct axis *axis, struct label label)
{
    int i = 0;
    while (i < axis->label_count && (axis->labels[i].after != label.after ||
                                     !equal_placement(axis->labels[i].placement, label.placement)))
        i++;
    return i;
}

static uint8_t add_label(struct budget *budget, struct axis *axis, int m, struct label label)
{
    budget_spend(budget, axis->label_count);
    int found = find_label(axis, label);
    if (found == MOST_LABELS)
        budget_exceeded(budget);
    if (found == axis->label_count) {
        axis->labels[axis->label_count++] = label;
        axis->traits[found] = (union traits){{
            .replicated = (label.placement.kind == PLACE_REPLICATE) << m,
            .partial = is_partial(label.placement) << m,
            .plain = (label.placement.kind == PLACE_SHARD) << m,
            .strided = (label.placement.kind == PLACE_STRIDED_SHARD) << m,
            .pinned = 1 << label.after >> 1,
        }};
    }
    return (uint8_t)found;
}

static struct placement cut_at(const struct path_problem *problem, int cut)
{
    return cut < problem->tensor_ndim ? shard(cut) : problem->strided[cut - problem->tensor_ndim];
}

static void make_axis(struct states *states, struct budget *budget,
                      const struct path_problem *problem, int m)
{
    struct axis *axis = &states->axes[m];
    unsigned reductions = problem->reductions[m];
    int most_labels = 2 + __builtin_popcount(reductions) + states->cut_count +
                      states->mesh_ndim * (1 + problem->strided_count);
    budget_spend(budget, (int64_t)most_labels * LABEL_UNITS);
    axis->labels = NEW(budget->scope, struct label, most_labels);
    axis->traits = NEW(budget->scope, union traits, most_labels);
    axis->cut_labels =
        NEW(budget->scope, uint8_t, (size_t)(states->mesh_ndim + 1) * states->cut_count);

    add_label(budget, axis, m, (struct label){replicate(), 0});
    add_label(budget, axis, m, label_in(states, &problem->start, m));
    for (int reduce = 0; reduce < REDUCE_COUNT; reduce++)
        if (has_dim(reductions, reduce))
            axis->partial_labels[reduce] =
                add_label(budget, axis, m, (struct label){partial(reduce), 0});
    for (int after = 0; after <= states->mesh_ndim; after++)
        for (int cut = 0; cut < states->cut_count && after != m + 1; cut++)
            axis->cut_labels[after * states->cut_count + cut] =
                add_label(budget, axis, m, label_after(states, cut_at(problem, cut), after));
}

void states_init(struct states *states, struct budget *budget, int mesh_ndim,
                 const struct path_problem *problem)
{
    *states = (struct states){
        .mesh_ndim = mesh_ndim,
        .plain_count = problem->tensor_ndim,
        .cut_count = problem->tensor_ndim + problem->strided_count,
        .first_spare_dim = problem->first_spare_dim,
        .key_count = 1,
    };
    states->cut_dims = NEW(budget->scope, uint8_t, states->cut_count);
    for (int cut = 0; cut < states->cut_count; cut++)
        states->cut_dims[cut] = (uint8_t)cut_at(problem, cut).dim;
    for (int m = 0; m < mesh_ndim; m++) {
        make_axis(states, budget, problem, m);
        states->axes[m].weight = states->key_count;
        states->key_count *= states->axes[m].label_count;
    }
}

bool state_of(const struct states *states, const struct arrangement *arrangement,
              struct state *state)
{
    *state = (struct state){0};
    for (int m = 0; m < states->mesh_ndim; m++) {
        int label = find_label(&states->axes[m], label_in(states, arrangement, m));
        if (label == states->axes[m].label_count)
            return false;
        state->labels = with_byte(state->labels, m, label);
        if (is_shard(arrangement->placements[m]))
            state->dims = with_byte(state->dims, m, arrangement->placements[m].dim);
    }
    return true;
}

struct placement placement_in(const struct states *states, struct state state, int m)
{
    struct placement placement = states->axes[m].labels[byte_at(state.labels, m)].placement;
    if (is_shard(placement))
        placement.dim = byte_at(state.dims, m);
    return placement;
}
