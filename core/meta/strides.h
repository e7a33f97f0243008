/* Memory orders: telling a tensor's, and giving one to a new tensor. */
#pragma once

#include "core/meta/tensor.h"

bool is_contiguous(const struct tensor *tensor);
bool is_contiguous_in(const struct tensor *tensor, enum memory_format format);

/* Whether its elements fill one block of memory, each once, in any order. */
bool is_dense(const struct tensor *tensor);

/* Whether PyTorch can tell that elements share memory: a longer dimension has stride 0. */
bool overlaps_itself(const struct tensor *tensor);

enum overlap { OVERLAP_NONE, OVERLAP_FULL, OVERLAP_PARTIAL, OVERLAP_UNKNOWN };

/* What PyTorch can tell of two inputs' memory. */
enum overlap overlap_of(const struct tensor *a, const struct tensor *b);

/* Whether even the strides of its dimensions of size 1 matter, since they mark channels-last. */
static inline bool marks_channels_last(const struct tensor *tensor)
{
    return (tensor->ndim == 4 || tensor->ndim == 5) && tensor->stride[1] == 1;
}

/* Tensor.suggest_memory_format() */
enum memory_format suggested_format(const struct tensor *tensor);

/* A channels-last format needs 4 dimensions, or 5 for its 3-D kind. */
void set_format(struct tensor *tensor, enum memory_format format);

/* Dense strides. The order lists the dimensions from the innermost outwards. */
void set_order(struct tensor *tensor, const int *order);

/* Contiguous batches of column-major matrices, as LAPACK writes them. */
void set_column_major(struct tensor *tensor);

/* The strides that torch.empty_like(like) has; the sizes must be the same. */
void set_preserved(struct tensor *tensor, const struct tensor *like);

/* The strides that TensorIterator gives a result that the operands broadcast to. A number among
 * them must be there too, as a 0-d tensor, and one that the kernel casts first as its copy. */
void set_iterated(struct tensor *tensor, const struct tensor *const *operands, int count);
