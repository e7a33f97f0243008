/* The daemon's log, on standard error. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum log_format { LOG_TEXT, LOG_JSON };
enum log_level { LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR };

enum { LOG_MESSAGE_BYTES = 1024 };

/* Before any thread starts. */
void log_set_format(enum log_format format);

/* Writes one line. Control characters are escaped, so that a caller's text cannot forge another. */
void log_at(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_line(...) log_at(LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LEVEL_WARNING, __VA_ARGS__) /* the daemon goes on */
#define log_error(...) log_at(LEVEL_ERROR, __VA_ARGS__)     /* it cannot */

/* For a line that clients could cause without end: true at most once in ten seconds. `next` starts
 * at 0, and belongs to that line. */
bool log_is_due(uint64_t *next);
