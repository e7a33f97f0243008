/* Makes a caller's text safe for a log, a terminal or a quoted string. */
#pragma once

#include "core/base/text.h"

/* Room for text of this length, whatever it holds. */
#define PRINTABLE_BYTES(length) ((length)*5 + 1)

/* Whether it is UTF-8 with no character that ends a line, steers a terminal or reorders text. */
bool is_printable(struct text text);

/* Writes each byte of any such character as \xNN. Returns `out`, which ends in NUL. */
char *printable(char *out, struct text text);

/* The same, escaped to stand between the quotes of a JSON string or a Prometheus label. */
char *printable_in_quotes(char *out, struct text text);
