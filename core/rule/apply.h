/* Runs an op's rule on a bound call, in whichever form the call has. */
#pragma once

#include "core/rule/rule.h"

/* Fills in all of *r, or fails. The call's op needs a row. Tensors that a kernel would copy first,
 * such as conjugate views, are changed in place to look like their copies. */
void rule_apply(struct rule *r, struct scope *scope, const struct setting *setting,
                const struct call *call);

/* Whether the op's row answers sharded requests. */
bool op_shards(const struct op *op);
