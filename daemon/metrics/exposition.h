/* Rewrites the result of `stats` in Prometheus's text format, so the two cannot disagree. */
#pragma once

#include "core/base/text.h"

#include <event2/buffer.h>

/* False, with nothing written, if out of memory. */
bool exposition_write(struct evbuffer *out, struct text stats);
