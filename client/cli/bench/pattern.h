/* A packed request with holes for the numbers that follow one of its lengths, so that a request of
 * new sizes costs little more than a copy. */
#pragma once

#include "proto/buffer.h"

#include <jansson.h>
#include <stdint.h>

enum { MOST_SCALE = 1 << 20 };

/* Which of a request's numbers grow. Strides follow the sizes. All zeros is none. */
struct stretch {
    int64_t length; /* tensors' dimensions of this size */
    int position; /* in lists such as a view's sizes: this one from 1, or if 0, those of `length` */
};

struct pattern {
    struct buffer bytes, holes;
    bool overflows; /* some number would not fit at MOST_SCALE */
};

struct pattern pattern_cut(json_t *request, struct stretch stretch);
void pattern_free(struct pattern *pattern);

/* Appends a `propagate` call whose length is `scale` times the request's. */
void pattern_write_call(const struct pattern *pattern, int64_t scale, uint32_t id,
                        struct buffer *out);
