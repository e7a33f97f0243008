/* From the reply at the hints and those for codes to one reply with expressions. */
#pragma once

#include "core/meta/request.h"
#include "core/meta/size_codes.h"

/* Fails with ERROR_UNSUPPORTED unless they are all one reply. */
void generalize(struct size_codes *codes, const struct setting *setting,
                const struct reply coded[PRIME_SETS], struct reply *reply);
