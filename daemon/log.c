#include "daemon/log.h"

#include "daemon/log_writer.h"
#include "proto/text/printable.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <uv.h>

enum { REPEAT_SECONDS = 10, LINE_BYTES = PRINTABLE_BYTES(LOG_MESSAGE_BYTES) + 128 };

static enum log_format log_format;

void log_set_format(enum log_format format)
{
    log_format = format;
}

static int format_json(char line[LINE_BYTES], enum log_level level, const char *quoted_message)
{
    static const char *const levels[] = {"info", "warning", "error"};
    struct timespec now;
    struct tm utc;
    char second[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(second, sizeof second, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    return snprintf(line, LINE_BYTES,
                    "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":\"%s\"}\n", second,
                    now.tv_nsec / 1000000, levels[level], quoted_message);
}

void log_at(enum log_level level, const char *format, ...)
{
    char message[LOG_MESSAGE_BYTES], escaped[PRINTABLE_BYTES(LOG_MESSAGE_BYTES)];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    char line[LINE_BYTES];
    int length =
        log_format == LOG_JSON
            ? format_json(line, level, printable_in_quotes(escaped, TEXT(message)))
            : snprintf(line, sizeof line, "shardpropd: %s\n", printable(escaped, TEXT(message)));
    log_write(line, (size_t)length);
}

bool log_is_due(uint64_t *next)
{
    uint64_t now = uv_hrtime() / 1000000000;
    if (now < *next)
        return false;
    *next = now + REPEAT_SECONDS;
    return true;
}
