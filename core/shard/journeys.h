/* The prices of shortest paths, each found once for all the inputs and targets that share it. */
#pragma once

#include "core/shard/pricing.h"

/* For the targets of one input that differ only in the split factors of new strided shards. */
struct journey {
    bool estimated;
    double estimate; /* for the caller to fill in */

    int round; /* the last in which one of its targets was announced */
    const struct parking *parking;
    double hopeful_price; /* with that parking */
};

struct journey *journey_to(struct pricing *pricing, struct source *source,
                           const struct placement *target);

/* See announce_target(). */
void announce_journey(struct pricing *pricing, struct source *source,
                      const struct placement *target);
bool has_heard_of(struct pricing *pricing, struct source *source, struct placement strided);

/* A path can keep a norm's or a mask's partial, but cannot make one. */
bool cannot_be_made(struct placement from, struct placement to);

/* Whether the journey's hopeful price is this target's. */
bool is_priced(struct pricing *pricing, struct source *source, const struct journey *journey,
               const struct placement *target);

double journey_price(struct pricing *pricing, struct source *source, const struct placement *target,
                     bool hopeful);

/* Room for a bound for each outline, 0 at first, which inputs with the same prices share. */
double *outline_prices_of(struct pricing *pricing, struct source *source);
