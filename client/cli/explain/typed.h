/* Reads a call as it is typed on a command line:
 *     cat '[f32[8,4] S(0), f32[8,2][1,8] cuda R]' dim=1 */
#pragma once

#include "client/cli/tidy.h"

/* `words` is the op and then one word for each argument, and ends in NULL. Returns a new request
 * that is still to be tidied; or NULL, with the reason in `note`. */
json_t *read_typed_call(char *const *words, char note[NOTE_BYTES]);
