#include "daemon/log.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES = 1024 };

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
