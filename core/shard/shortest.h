/* The route that DTensor takes beside a strided shard: the shortest path through all the ways in
 * which the tensor could lie. Of equally short ones it is the one that DTensor finds first, because
 * it then charges for them differently. */
#pragma once

#include "core/shard/budget.h"
#include "core/shard/route.h"
#include "core/shard/terrain.h"

/* A search that resumes where it stopped, so that many goals share one. */
struct explorer;

struct explorer *explorer_create(struct budget *budget, const struct topology *topology,
                                 const struct terrain *terrain);

/* Returns false if there is no path. */
bool explorer_route(struct explorer *explorer, const struct arrangement *goal, struct route *route);
