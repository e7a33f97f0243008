/* Between JSON and MessagePack. A float that JSON cannot say is {"float": "inf" | "-inf" | "nan"},
 * and an integer that Jansson cannot hold is {"uint64": "DIGITS"}. */
#pragma once

#include "core/base/text.h"
#include "proto/buffer.h"

#include <jansson.h>

void pack_json(struct buffer *out, json_t *json);

/* Takes one value that frame_scan() passed. NULL if memory ran out or JSON cannot hold it. */
json_t *unpack_json(struct text packed);
