#include "core/shard/choose.h"

void shard_choose(struct rule *r, enum tie_break tie_break, struct choice *choice)
{
    (void)tie_break, (void)choice;
    decline(r, "no C rule chooses placements");
}
