/* What DTensor charges for bringing each input of a call to other placements. */
#pragma once

#include "core/meta/call.h"
#include "core/shard/budget.h"
#include "core/shard/cost.h"
#include "core/shard/map.h"

struct source {
    const struct tensor *tensor;
    const struct placement *placements;
    double gib; /* of one piece */
    bool replicated, strided;
    bool ordered; /* its strided shards stand for an order of cuts: DTensor will not price a move */
    struct traveller *traveller;
};

struct pricing {
    struct budget *budget;
    struct topology topology;
    const struct call *call;
    struct source *sources;    /* by slot */
    bool targets_ordered;      /* strided_as_order of the targets that have a strided shard */
    bool uses_shortest;        /* whether any price can take a shortest path */
    int64_t only_split_factor; /* among the inputs; else 0 */
    int round;                 /* forget_targets() starts the next */
    struct map planners, parkings, travellers, explorers;
};

void pricing_init(struct pricing *pricing, struct budget *budget, const struct mesh *mesh,
                  const struct call *call);

/* Fails with ERROR_NO_SHARDING where DTensor finds no path. */
double price(struct pricing *pricing, int slot, const struct placement *target);

/* The price, except that it may be finite where the price is not. Quicker beside strided shards.
 * Unlike price(), it does not announce the target: see announce_target(). */
double hopeful_price(struct pricing *pricing, int slot, const struct placement *target);

/* No more than the hopeful price, and equal to it where that is quick to tell. */
struct estimate {
    double least;
    bool exact;
};
struct estimate estimate_price(struct pricing *pricing, int slot, const struct placement *target);

/* No more than this mesh dimension's share in the price of any target that has this placement. */
double least_price(const struct pricing *pricing, int slot, int mesh_dim, struct placement target);

/* Two bits for each mesh dimension of a target: whether getting there takes a collective, and
 * whether it is a plain shard. The bits of the mesh dimensions are joined by |. */
typedef unsigned outline;
outline outline_on(const struct pricing *pricing, int slot, int mesh_dim, struct placement target);

/* No more than the price of any target with this outline. */
double outline_price(struct pricing *pricing, int slot, outline whole);

/* DTensor's shortest paths may pass through every strided shard that was a target before, so a
 * price depends on what was priced earlier. To get DTensor's prices for a few targets only, first
 * announce all in its order, for as long as announcing still matters. That is quick, and fails as
 * price() would. */
void announce_target(struct pricing *pricing, int slot, const struct placement *target);

/* Starts again, as if nothing had been announced or priced. */
void forget_targets(struct pricing *pricing);

/* Whether a target with this placement would be a new strided shard, or may have no path. */
bool is_unheard_of(struct pricing *pricing, int slot, struct placement target);
bool may_have_no_path(const struct pricing *pricing, int slot, int mesh_dim,
                      struct placement target);
