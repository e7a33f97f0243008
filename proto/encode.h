/* The results of the methods that need nothing but the core. Each packs one value. */
#pragma once

#include "core/meta/request.h"
#include "core/ops/catalog.h"
#include "proto/buffer.h"

/* A reply of the native tier to a request with this setting. */
void encode_reply(struct buffer *out, const struct setting *setting, const struct reply *reply);

/* {"protocol", "version", "torch", "limits": {...}} */
void encode_hello(struct buffer *out);

/* [{"op", "metadata", "sharding"}, ...], by name. */
void encode_ops(struct buffer *out, const struct catalog *catalog);
