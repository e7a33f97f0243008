/* The daemon's log, on standard error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Writes one line. Control characters are escaped, so that a caller's text cannot forge another. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For a line that clients could cause without end: true at most once in ten seconds. `next` starts
 * at 0, and belongs to that line. */
bool log_is_due(uint64_t *next);
