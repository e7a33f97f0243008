/* How much memory a real kernel's inputs would take. */
#pragma once

#include "core/meta/request.h"

/* Counts a shared storage once, and leaves out tensors whose size only a worker can tell. Stops at
 * UINT64_MAX. Only under scope_try(). */
uint64_t input_bytes(struct scope *scope, const struct request *request);
