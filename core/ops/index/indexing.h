/* What the indexing families share. */
#pragma once

#include "core/rule/rule.h"

#define INDEX_DTYPES (ONLY(INT64) | ONLY(INT32))

/* These kernels treat a 0-d tensor as a vector of one element. */
static inline int ndim_or_one(const struct tensor *tensor)
{
    return tensor->ndim ? tensor->ndim : 1;
}

static inline int64_t size_or_one(const struct tensor *tensor, int dim)
{
    return tensor->ndim ? tensor->size[dim] : 1;
}

/* kernel_require() on an input's dtype. */
void require_dtype_in(struct rule *r, const struct tensor *input, dtype_set dtypes);

/* Declines a call in which a 0-d CPU tensor joins another device: few of these kernels take it. */
void decline_stray_scalars(struct rule *r);

/* Declines a number that the kernel might refuse to convert to the dtype. */
void decline_unless_number_fits(struct rule *r, const struct value *number, enum dtype dtype);

/* Makes one dimension of a dense output depend on values, and so the strides outside it. The output
 * was made with a size of 2 there, and `size` is from unknown_size(). */
void make_unknown(struct rule *r, struct tensor *out, int dim, int64_t size);

/* For a lookup in which each rank masks the indices that are another's. */
void needs_maskable_shards(struct rule *r, const struct tensor *table, int dim);
