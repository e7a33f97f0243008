#include "daemon/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <uv.h>

enum { MESSAGE_BYTES = 1024, REPEAT_SECONDS = 10 };

void log_line(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    char escaped[MESSAGE_BYTES * sizeof "\\x00"];
    char *end = escaped;
    for (const unsigned char *at = (unsigned char *)message; *at; at++)
        end += sprintf(end, iscntrl(*at) ? "\\x%02x" : "%c", *at);
    fprintf(stderr, "shardpropd: %.*s\n", (int)(end - escaped), escaped);
}

bool log_is_due(uint64_t *next)
{
    uint64_t now = uv_hrtime() / 1000000000;
    if (now < *next)
        return false;
    *next = now + REPEAT_SECONDS;
    return true;
}
