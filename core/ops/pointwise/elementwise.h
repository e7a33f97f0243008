/* What every elementwise computation shares, also one inside another op: type promotion, the
 * broadcast result and its strides, and the ways to shard it. */
#pragma once

#include "core/rule/rule.h"

/* Tensors, and stand-ins for numbers. A NULL entry, such as an absent bound, is skipped. */
struct operands {
    int count;
    const struct tensor *const *at;
};

#define OPERANDS(...)                                                                   \
    ((struct operands){sizeof((const struct tensor *[]){__VA_ARGS__}) / sizeof(void *), \
                       (const struct tensor *[]){__VA_ARGS__}})

enum { NUMBER_SLOT = -1 };

/* A number as the 0-d CPU tensor that PyTorch wraps it in. It promotes as a number does. */
const struct tensor *number_operand(struct rule *r, enum value_kind kind);

/* A Tensor or Scalar argument as an operand; NULL for nil. */
const struct tensor *operand_arg(struct rule *r, int position);

static inline bool stands_for_number(const struct tensor *operand)
{
    return operand->slot == NUMBER_SLOT;
}

/* torch.result_type, for any number of operands. Refuses dtypes that do not promote. */
enum dtype result_type(struct rule *r, struct operands operands);

/* The default dtype for booleans and integers; any other dtype as it is. */
enum dtype inexact_dtype(const struct rule *r, enum dtype dtype);

/* What kernels compute in: the half types widen to 32 bits. */
enum dtype opmath_dtype(enum dtype dtype);

/* Tensor.to(dtype): the operand itself if it has that dtype, or if that is DTYPE_NONE. */
const struct tensor *converted(struct rule *r, const struct tensor *operand, enum dtype dtype);

/* The result of one elementwise op, as a scratch tensor; refuses sizes that do not broadcast. The
 * op first converts its operands to `common`, or takes them as they are if that is DTYPE_NONE. The
 * strides are TensorIterator's. */
struct tensor *elementwise(struct rule *r, struct operands operands, enum dtype common,
                           enum dtype result);

/* FakeTensor computes many ops in several steps, each with a say in the strides. This says so in a
 * sharded reply, unless the inputs leave only one order. */
void note_operand_orders(struct rule *r, const struct tensor *out);

/* elementwise() with the operands' result_type() for both dtypes, as in torch.mul. */
struct tensor *promoted(struct rule *r, struct operands operands);

/* Offers to split each dimension that the positional inputs broadcast to, in rising order. Every
 * output made so far is split there, and each input that is not broadcast along it. */
int offer_broadcast_splits(struct rule *r);

/* The same for an op that reduces the broadcast result to one number. */
void offer_reduced_splits(struct rule *r, struct placement pending);
