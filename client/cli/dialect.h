/* Rewrites what people and Python's json module write, and Jansson does not read: commas before a
 * closing bracket, Infinity, NaN, integers over 2^63 - 1, and comments. */
#pragma once

#include "core/base/text.h"
#include "proto/buffer.h"

/* `comma` is the place just after the comma that `out` ends in, or 0. It is kept up to date. */
void append_as_json(struct buffer *out, struct text line, size_t *comma);
