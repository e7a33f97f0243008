/* DTensor's choice among a rule's candidates or, where that is untrue, the cheapest true one. */
#pragma once

#include "core/rule/rule.h"

enum tie_break {
    PREFER_STAYING, /* one op: the last choice that moves nothing wins a tie */
    FIRST_CHEAPEST, /* an element of a list op */
};

struct choice {
    struct spec *inputs;       /* what each input must have before the op runs, by slot */
    const struct spec *untrue; /* DTensor's choice by slot, if it was corrected; else NULL */
    struct local_call local_call;
    int64_t spent; /* of the search budget (budget.h), so that a list op can bound its total */
};

/* Chooses for a rule that has been applied to a sharded call. Gives each output its spec and local
 * size, or makes it NULL where DTensor makes no spec. */
void shard_choose(struct rule *r, enum tie_break tie_break, struct choice *choice);

/* As a mesh_filter takes them. */
const struct placement **placements_by_slot(const struct rule *r, const struct spec *specs);

/* What a call's positional inputs make of strided_as_order, for all its specs that have a strided
 * shard. shard_choose() applies it; for a list op, DTensor lets the whole call vote. */
enum strided_meaning { NO_STRIDED_INPUT, STRIDED_AS_GIVEN, STRIDED_AS_ORDER };
enum strided_meaning strided_meaning(const struct setting *setting, const struct call *call);
