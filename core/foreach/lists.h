/* What the foreach ops and the fused optimizers share. `list` stands for the whole call. */
#pragma once

#include "core/rule/rule.h"

/* Refuses the call unless the list at this position has as many entries as the first list. */
void require_length(struct rule *list, int position, int count);

/* The generated out= form: copies each result to the last argument's tensor, resizing that. */
void copy_to_outs(struct rule *list, struct values results);

/* A row for an element that only updates its first argument, on DTensor's pointwise strategy. */
extern const struct op_row update_row;

/* Fills in the reply's outputs and `inputs`. Resized outs are left in list->changed. */
void optimizer_propagate(struct rule *list, struct reply *reply);
