/* Reads what only graphs and explanations need: a worker's reply, and tensors with their symbols.
 */
#pragma once

#include "core/explain/arguments.h"
#include "proto/field.h"

/* Reads a tensor. Its symbols are added to reply->symbols, and its extents refer to those. If it is
 * symbolic and has no `stride`, its strides are NULL. */
struct tensor *decode_with_symbols(const struct decoder *decoder, const struct field *map,
                                   struct reply *reply);

/* Reads a reply to the request of these arguments, or fails with ERROR_WORKER_CRASHED: nothing in
 * it is taken on trust, but for the ids and storages. Its text points into `packed`. */
void decode_reply(struct scope *scope, const struct arguments *arguments, struct text packed,
                  struct reply *reply);
