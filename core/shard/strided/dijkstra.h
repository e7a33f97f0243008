/* The path that DTensor takes beside a strided shard: the shortest path through all the ways in
 * which the tensor could lie. Of equally short ones it is the one that DTensor finds first, because
 * it then charges for them differently. */
#pragma once

#include "core/base/budget.h"
#include "core/shard/path.h"
#include "core/shard/strided/path_problem.h"

/* A search that resumes where it stopped, so that many goals share one. */
struct dijkstra;

struct dijkstra *dijkstra_create(struct budget *budget, const struct topology *topology,
                                 const struct path_problem *problem);

/* Returns false if there is no path. */
bool dijkstra_path(struct dijkstra *search, const struct arrangement *goal, struct path *path);
