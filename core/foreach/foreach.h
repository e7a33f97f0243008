/* List ops: the foreach family and the fused optimizers. */
#pragma once

#include "core/rule/call.h"

/* Whether C rules give a SCHEMA_LIST op's metadata or, if `sharded`, its sharding. */
bool foreach_covers(const struct op *op, bool sharded);

/* Fills in the reply's outputs, `changed` and `inputs`. New storages are left as NEW_STORAGE. */
void foreach_propagate(struct scope *scope, const struct setting *setting, const struct call *call,
                       struct reply *reply);
