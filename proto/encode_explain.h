/* Collectives and explanations. Each function packs one value. */
#pragma once

#include "core/explain/explain.h"
#include "proto/buffer.h"

void encode_traffic(struct buffer *out, const struct traffic *traffic);

/* Of a reply that has one. */
void encode_explanation(struct buffer *out, const struct reply *reply);
