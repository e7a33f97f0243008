/* Collectives and explanations. Each function packs one value. */
#pragma once

#include "core/explain/traffic.h"
#include "proto/buffer.h"

void encode_traffic(struct buffer *out, const struct traffic *traffic);
