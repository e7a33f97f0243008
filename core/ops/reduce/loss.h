/* What the loss functions share. */
#pragma once

#include "core/ops/pointwise/elementwise.h"

enum loss_reduction { LOSS_NONE, LOSS_MEAN, LOSS_SUM };

/* The "reduction" argument. Kernels differ on other numbers, so those are declined. */
enum loss_reduction loss_reduction(struct rule *r);

/* The losses themselves, or the scalar that they reduce to. */
struct tensor *output_loss(struct rule *r, struct tensor *losses);

/* Kernels refuse some mixtures of dtypes, depending on the path taken. NULL is skipped. */
void decline_other_dtype(struct rule *r, const struct tensor *input, const struct tensor *other);

/* How the ranks' reduced losses combine, where these operands are split. */
struct placement pending_loss(struct rule *r, struct operands sharded);

/* For the candidates that split a loss's gradient. */
void untrue_if_mean(struct rule *r, int first);
