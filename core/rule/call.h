/* A request's arguments, checked against the op's schema and put in its order. */
#pragma once

#include "core/meta/request.h"
#include "core/meta/schema.h"

struct op {
    const struct schema *schema;
    const struct op_row *row; /* NULL if it has no rule; a variant may have its base's row */
    const struct op *base;    /* the op of schema->base */
    const struct op *element; /* the op of schema->element */
};

struct call {
    const struct op *op;
    struct value *args; /* one for each parameter, with defaults filled in */
    int given;          /* how many leading parameters the caller gave, keyword-only ones aside */

    /* Every tensor, depth first, each at the index of its slot. */
    struct tensor **tensors;
    int tensor_count;
    int positional_tensor_count; /* the rest are in keyword-only arguments */
};

/* Fails with ERROR_BAD_REQUEST, naming the argument. The call shares the request's tensors. */
void call_bind(struct scope *scope, const struct op *op, const struct request *request,
               struct call *call);

/* Lists the tensors of call->args and sets their slots. call_bind() has done it. */
void call_index_tensors(struct scope *scope, struct call *call);

/* The parameter that a tensor came in, such as "tensors[2]". */
const char *call_tensor_name(struct scope *scope, const struct call *call,
                             const struct tensor *tensor);

/* Gives each tensor without an id or storage the lowest unused number. */
void call_number_tensors(struct scope *scope, const struct call *call);
