/* The order in which CPython iterates over a set of placements. DTensor's ties depend on it. */
#pragma once

#include "core/meta/placement.h"

enum { MAX_SET_SIZE = 64 };

/* Takes distinct placements in the order of their insertion, and keeps the shards among them, in
 * the order of iteration. Returns false if that order may vary between Python processes, as the
 * hashes of partial placements do. */
bool shards_in_set_order(struct placement *placements, int *count);
