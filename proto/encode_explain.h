/* Collectives and explanations. Each function packs one value. */
#pragma once

#include "core/explain/explain.h"
#include "proto/encoder.h"

void encode_traffic(struct buffer *out, const struct traffic *traffic);

/* One of its collectives. Returns the map, for more keys. */
struct small_map encode_transfer(struct buffer *out, const struct transfer *transfer,
                                 bool has_placements);

/* Of a reply that has one. */
void encode_explanation(struct buffer *out, const struct reply *reply);
