#include "core/shard/states.h"

#include "core/shard/placements.h"

enum { MOST_SPOTS = 255, SPOT_UNITS = 16 };

struct spot {
    struct placement placement; /* a cut's dimension is in the state */
    int after;
};

static struct spot spot_after(const struct states *states, struct placement placement, int after)
{
    if (after)
        placement.dim = 0;
    else if (is_shard(placement) && placement.dim > states->first_spare_dim)
        placement.dim = states->first_spare_dim;
    return (struct spot){placement, after};
}

static struct spot spot_in(const struct states *states, const struct arrangement *a, int m)
{
    for (int before = 0; before < states->mesh_ndim && a->depth[m]; before++)
        if (is_shard(a->placements[before]) && a->placements[before].dim == a->placements[m].dim &&
            a->depth[before] == a->depth[m] - 1)
            return spot_after(states, a->placements[m], before + 1);
    return spot_after(states, a->placements[m], 0);
}

/* Returns the number of spots if it is not among them. */
static int find_spot(const struct axis *axis, struct spot spot)
{
    int i = 0;
    while (i < axis->spot_count && (axis->spots[i].after != spot.after ||
                                    !equal_placement(axis->spots[i].placement, spot.placement)))
        i++;
    return i;
}

static uint8_t add_spot(struct budget *budget, struct axis *axis, int m, struct spot spot)
{
    budget_spend(budget, axis->spot_count);
    int found = find_spot(axis, spot);
    if (found == MOST_SPOTS)
        budget_exceeded(budget);
    if (found == axis->spot_count) {
        axis->spots[axis->spot_count++] = spot;
        axis->traits[found] = (union traits){{
            .replicated = (spot.placement.kind == PLACE_REPLICATE) << m,
            .partial = is_partial(spot.placement) << m,
            .plain = (spot.placement.kind == PLACE_SHARD) << m,
            .strided = (spot.placement.kind == PLACE_STRIDED_SHARD) << m,
            .pinned = 1 << spot.after >> 1,
        }};
    }
    return (uint8_t)found;
}

static struct placement cut_at(const struct terrain *terrain, int cut)
{
    return cut < terrain->tensor_ndim ? shard(cut) : terrain->strided[cut - terrain->tensor_ndim];
}

static void make_axis(struct states *states, struct budget *budget, const struct terrain *terrain,
                      int m)
{
    struct axis *axis = &states->axes[m];
    unsigned reductions = terrain->reductions[m];
    int most_spots = 2 + __builtin_popcount(reductions) + states->cut_count +
                     states->mesh_ndim * (1 + terrain->strided_count);
    budget_spend(budget, (int64_t)most_spots * SPOT_UNITS);
    axis->spots = NEW(budget->scope, struct spot, most_spots);
    axis->traits = NEW(budget->scope, union traits, most_spots);
    axis->cut_spots =
        NEW(budget->scope, uint8_t, (size_t)(states->mesh_ndim + 1) * states->cut_count);

    add_spot(budget, axis, m, (struct spot){replicate(), 0});
    add_spot(budget, axis, m, spot_in(states, &terrain->start, m));
    for (int reduce = 0; reduce < REDUCE_COUNT; reduce++)
        if (has_dim(reductions, reduce))
            axis->partial_spots[reduce] =
                add_spot(budget, axis, m, (struct spot){partial(reduce), 0});
    for (int after = 0; after <= states->mesh_ndim; after++)
        for (int cut = 0; cut < states->cut_count && after != m + 1; cut++)
            axis->cut_spots[after * states->cut_count + cut] =
                add_spot(budget, axis, m, spot_after(states, cut_at(terrain, cut), after));
}

void states_init(struct states *states, struct budget *budget, int mesh_ndim,
                 const struct terrain *terrain)
{
    *states = (struct states){
        .mesh_ndim = mesh_ndim,
        .plain_count = terrain->tensor_ndim,
        .cut_count = terrain->tensor_ndim + terrain->strided_count,
        .first_spare_dim = terrain->first_spare_dim,
        .key_count = 1,
    };
    states->cut_dims = NEW(budget->scope, uint8_t, states->cut_count);
    for (int cut = 0; cut < states->cut_count; cut++)
        states->cut_dims[cut] = (uint8_t)cut_at(terrain, cut).dim;
    for (int m = 0; m < mesh_ndim; m++) {
        make_axis(states, budget, terrain, m);
        states->axes[m].weight = states->key_count;
        states->key_count *= states->axes[m].spot_count;
    }
}

bool state_of(const struct states *states, const struct arrangement *arrangement,
              struct state *state)
{
    *state = (struct state){0};
    for (int m = 0; m < states->mesh_ndim; m++) {
        int spot = find_spot(&states->axes[m], spot_in(states, arrangement, m));
        if (spot == states->axes[m].spot_count)
            return false;
        state->spots = with_byte(state->spots, m, spot);
        if (is_shard(arrangement->placements[m]))
            state->dims = with_byte(state->dims, m, arrangement->placements[m].dim);
    }
    return true;
}

struct placement placement_in(const struct states *states, struct state state, int m)
{
    struct placement placement = states->axes[m].spots[byte_at(state.spots, m)].placement;
    if (is_shard(placement))
        placement.dim = byte_at(state.dims, m);
    return placement;
}
