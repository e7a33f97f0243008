/* What a convolution's results owe to the backend that PyTorch selects for it. */
#pragma once

#include "core/ops/image/image.h"

/* A checked call. */
struct convolution {
    const struct tensor *input, *weight;
    const struct tensor *grad_output; /* NULL in the forward op */
    struct window window;
    struct ints output_padding;
    bool transposed;
    int64_t groups;
    struct ints output_size;
    bool wants_input, wants_weight, wants_bias; /* the backward op's output_mask */
};

struct backend_results {
    enum memory_format output; /* in the backward op, the input's gradient */
    enum memory_format grad_weight;
    bool has_grad_weight;
};

/* Backends take a 1-D convolution as a 2-D one: this is their view of a 3-D tensor. */
const struct tensor *one_pixel_high(struct rule *r, const struct tensor *t);

/* Declines the call where hosts select backends that disagree. The input must not be empty. */
struct backend_results backend_results(struct rule *r, const struct convolution *c);
