/* What holds of every answer, whatever was asked. */
#pragma once

#include "core/base/text.h"

#include <stdint.h>

/* NULL if the bytes are one sound answer under this id, else what is wrong with them. */
const char *answer_fault(struct text bytes, uint64_t id);
