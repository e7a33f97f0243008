/* From the ways that people and PyTorch write a name to the protocol's. Each function changes a
 * JSON value in place, and leaves alone anything that it does not know. */
#pragma once

#include <jansson.h>

/* aten::mm, torch.ops.aten.mm.default, torch.mm, mm. It does not add an overload. */
void respell_op(json_t *name);

/* torch.bfloat16, bf16, long */
void respell_dtype(json_t *name);

/* CUDA:0 */
void respell_device(json_t *name);

/* torch.channels_last, torch.strided */
void respell_constant(json_t *name);

/* 8.0 and "8", in a member that holds an integer or a list of them. */
void respell_integer_member(json_t *object, const char *key);

/* Shard(dim=0), Replicate(), Partial(sum), _StridedShard(dim=0, sf=2), _NormPartial(2) */
void respell_placement(json_t *name);
