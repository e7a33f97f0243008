/* What eager DTensor sends between ranks when it runs a call, once placements are chosen. */
#pragma once

#include "core/explain/arguments.h"
#include "core/shard/plan.h"

struct transfer {
    struct plan_step step; /* never COLLECTIVE_NONE */
    int mesh;
    int input; /* an index into the reply's `inputs`, or -1 for a graph's output */
};

/* All zeros is none. */
struct traffic {
    int count;
    struct transfer *at;
    double cost;
};

/* One tensor on its way to other placements. */
struct redistribution {
    struct spec target;
    struct plan plan;
};

/* On the same mesh, and with placements that read the same. */
bool same_spec_placements(const struct setting *setting, struct spec a, struct spec b);

/* Plans it, and adds its collectives to the traffic. Fails as plan_redistribution() does. */
struct redistribution redistribute(struct planner *planner, const struct setting *setting,
                                   const struct tensor *tensor, struct spec target, int input,
                                   struct traffic *traffic);

/* Adds the collectives of a sharded call, and returns what becomes of each of reply->inputs. That
 * is not what the reply says for the few ops that DTensor runs by handlers of their own. */
struct redistribution *dispatch_call(struct scope *scope, const struct arguments *arguments,
                                     const struct reply *reply, struct traffic *traffic);
