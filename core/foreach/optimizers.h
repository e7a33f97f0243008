/* The list ops that have no per-tensor op: fused optimizer steps, and AMP's unscaling. */
#pragma once

#include "core/rule/rule.h"

/* Fills in the reply's outputs and `inputs`. Resized outs are left in list->changed. */
void optimizer_propagate(struct rule *list, struct reply *reply);
