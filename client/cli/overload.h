/* Finds the op that a name without an overload, or a misspelt one, stands for. */
#pragma once

#include "proto/service/responder.h"

#include <jansson.h>

enum { NOTE_BYTES = 400 };

struct tidier {
    struct catalog *catalog;
    enum release release;       /* of the request at hand */
    struct responder responder; /* for trying a request against an op's overloads */
};

/* NULL if that release has no op of this full name. */
static inline const struct op *tidier_find(const struct tidier *tidier, const char *name)
{
    return catalog_find(tidier->catalog, tidier->release, TEXT(name));
}

/* Completes request["op"] as torch.ops would, by the arguments. Returns the op, or NULL if the
 * catalog has none of that name. May write a hint for the error that the request will get. */
const struct op *resolve_op(struct tidier *tidier, json_t *request, char hint[NOTE_BYTES]);

/* Respells the arguments that this op's schema says are dtypes, layouts or memory formats. */
void respell_arguments(const struct schema *schema, json_t *request);
