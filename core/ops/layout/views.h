/* Views as scratch tensors, for the view ops and for the ops that take views on the way. */
#pragma once

#include "core/rule/rule.h"

/* Makes the next output from the view, as the row says. */
struct tensor *output_viewed(struct rule *r, struct tensor *view);

/* base + count * stride. PyTorch lets some of these wrap around, so an overflow is declined. */
int64_t advanced(struct rule *r, int64_t base, int64_t count, int64_t stride);

/* These take dimensions that are in range. */
struct tensor *whole_view(struct rule *r, const struct tensor *base);
struct tensor *without_dims(struct rule *r, const struct tensor *base, dim_set dims);
struct tensor *unsqueezed(struct rule *r, const struct tensor *base, int dim);
struct tensor *transposed(struct rule *r, const struct tensor *base, int a, int b);
struct tensor *narrowed(struct rule *r, const struct tensor *base, int dim, int64_t start,
                        int64_t length);

/* Tensor.view(), or NULL where the strides do not allow it. The size has
 * as many elements as the base. */
struct tensor *viewed_as(struct rule *r, const struct tensor *base, struct ints size);

/* Tensor.as_strided(), with its arguments size, stride and storage_offset from this position. */
struct tensor *strided_view(struct rule *r, const struct tensor *base, int position);

/* A copy with the same strides and offset, gaps included, unless the tensor overlaps itself. */
struct tensor *output_same_strides(struct rule *r, const struct tensor *like);

/* wrap_dim() for the ops that refuse a 0-d tensor. */
int existing_dim(struct rule *r, int64_t dim, const struct tensor *tensor);

/* Offers to split every tensor along each dimension but these, then to keep every tensor partial.
 */
void offer_outside(struct rule *r, int ndim, dim_set dims, struct reduces reduces);
