/* The core's entry point. It does no I/O, and the reply depends on the request alone. */
#pragma once

#include "core/meta/request.h"
#include "core/ops/catalog.h"

/* Answers by C rules, or fails through the scope with a message that names the op. It may edit the
 * request's tensors. ERROR_UNSUPPORTED means that a worker might answer; so does ERROR_UNKNOWN_OP
 * outside the aten namespace. */
void propagate(struct scope *scope, const struct catalog *catalog, const struct request *request,
               struct reply *reply);

/* Changes whenever any answer may have changed. */
extern const char rules_digest[];

/* Whether C rules give the op's metadata or, if `sharded`, its sharding. */
bool op_covered(const struct op *op, bool sharded);
