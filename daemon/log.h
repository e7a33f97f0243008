/* The daemon's log, on standard error. */
#pragma once

/* Writes one line. Control characters are escaped, so that a caller's text cannot forge another. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
