/* The order in which CPython iterates over a set of placements. DTensor's ties depend on it. */
#pragma once

#include "core/meta/placement.h"

enum { MAX_SET_SIZE = 64 };

/* The hashes of partial placements vary between Python processes, so a partial may hold any slot
 * that a shard asks for. This is one way in which that can go; `count` 0 is the first. */
struct hash_outcome {
    int count, asked;
    bool answers[8 * MAX_SET_SIZE]; /* each placement asks in up to three tables */
};

/* Takes distinct placements in the order of their insertion, and gives the shards among them in the
 * order of iteration. Returns their number. `outcome` may be NULL if there is no partial. */
int shards_in_set_order(const struct placement *inserted, int count, struct hash_outcome *outcome,
                        struct placement *shards);

/* Goes on from the way that was just used. Returns false if it was the last. */
bool next_hash_outcome(struct hash_outcome *outcome);
