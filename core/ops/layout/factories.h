/* What the random factories share with the others. */
#pragma once

#include "core/rule/rule.h"

/* The ways to shard an op such as zeros_like, which reads only the size of its first argument. */
void offer_for_like(struct rule *r);
