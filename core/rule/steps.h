/* Steps that many kernels take on their way, and that decide strides or refusals. */
#pragma once

#include "core/rule/rule.h"

/* Tensor.view(): writes the strides that give the tensor this size, which has as many elements, or
 * returns false if there are none. */
bool view_strides(const struct tensor *tensor, struct ints size, int64_t *stride);

/* Tensor.reshape(), as a scratch tensor: a view if there is one, else a contiguous copy. */
struct tensor *reshaped(struct rule *r, const struct tensor *tensor, struct ints size);

/* Tensor.expand() to a size that the tensor expands_to(), as a scratch tensor. */
struct tensor *expanded(struct rule *r, const struct tensor *tensor, struct ints size);

/* Tensor.contiguous(format): the tensor itself where it already is. NULL is passed through. */
const struct tensor *contiguous_in(struct rule *r, const struct tensor *tensor,
                                   enum memory_format format);

/* Whether a kernel's checked conversion of a Scalar to an ordinary dtype succeeds. */
bool number_fits(const struct value *number, enum dtype dtype);
