/* A request's tensors in the order of a reply's `inputs`. Unlike binding, this also works for what
 * only a worker can answer: custom ops and symbolic arguments. */
#pragma once

#include "core/meta/request.h"
#include "core/ops/catalog.h"

struct arguments {
    const struct request *request;
    const struct op *op; /* NULL for a custom op */
    int count;
    struct tensor **tensors;
    int first_out; /* the tensors from here on are out= arguments */
};

void list_arguments(struct scope *scope, const struct catalog *catalog,
                    const struct request *request, struct arguments *arguments);

/* The value given for the parameter at this position of the op's schema, or NULL. */
const struct value *given_argument(const struct arguments *arguments, int position);
