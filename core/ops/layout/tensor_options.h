/* The arguments that say what kind of tensor to make: dtype, device and memory_format. An op that
 * lacks one of them counts as giving nil. */
#pragma once

#include "core/rule/rule.h"

/* The dtype argument; else that of the out= tensor; else the usual one. */
enum dtype chosen_dtype(const struct rule *r, enum dtype usual);

/* A device as a new tensor reports it. From here on, a call for another device than the CPU
 * has FakeTensor's checks. */
struct device target_device(struct rule *r, struct device device);

/* target_device() of the device argument, or of the inputs' device. Declines pinned memory. */
struct device chosen_device(struct rule *r);

/* set_format(), refusing a format that the tensor cannot have. */
void set_checked_format(struct rule *r, struct tensor *tensor, enum memory_format format);

enum memory_format chosen_format(const struct rule *r, enum memory_format usual);

/* The next output, made as the options say. */
struct tensor *output_chosen(struct rule *r, struct ints size, enum dtype usual);
struct tensor *output_chosen_like(struct rule *r, const struct tensor *like);

/* Checks the number as the CPU kernel that fills the tensor with it does. */
void require_fillable(struct rule *r, const struct tensor *tensor, const struct value *number);

/* The ways to shard an op such as zeros_like, which reads only the size of its first argument. */
void offer_for_like(struct rule *r);
