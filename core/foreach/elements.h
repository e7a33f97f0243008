/* Runs a per-tensor rule over a list op's elements, once for each distinct one. */
#pragma once

#include "core/rule/rule.h"

/* How to run one element. */
struct element_plan {
    const struct schema *schema; /* the per-tensor op's */
    const struct op_row *row;
    const struct value *args; /* the list op's; element i takes entry i of each list */
    int free_mesh_arg;        /* one that may lie on a mesh of its own if replicated, or -1 */
    const char *fault;        /* why DTensor errs on every element, or NULL */
    int replicated_arg;       /* one tensor for all elements that must be replicated, or 0 */
    bool keeps_offset;        /* the result has its input's storage offset */
    bool refusals_are_unsure; /* the list op checks less than the rule, so these are declined */
};

/* Equal elements share one. */
struct element_answer {
    const struct tensor *result;
    const struct spec *inputs; /* sharded only: by position among the list op's arguments */
};

/* `list` stands for the list op's call, whose lists have `count` entries or none. Returns an answer
 * for each element, or fails with the element's index in the message. */
const struct element_answer *const *answer_elements(struct rule *list,
                                                    const struct element_plan *plan, int count);

/* Fills in the reply's `inputs` from the answers. */
void list_input_specs(struct rule *list, const struct element_answer *const *answers,
                      struct reply *reply);

/* DTensor lets a whole call's inputs decide strided_as_order. This applies that to the outputs. */
void settle_output_specs(struct rule *list, struct values outputs);
