/* Writes the log's lines from a thread, so that a standard error which nobody reads stops nothing.
 * Making it non-blocking instead would change it for the trainers that share it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Until then, lines are written directly. */
void log_start_writer(void);

/* Returns once the line is written, unless standard error is stuck. Then the line is kept for
 * later, or dropped if too many are. */
void log_write(const char *line, size_t length);

uint64_t log_dropped_lines(void);
