#include "proto/text/printable.h"

#include "proto/text/utf8.h"

#include <stdio.h>

/* The length of the first character, or 0 if it is not printable. */
static size_t printable_length(const char *at, const char *end)
{
    uint32_t point;
    size_t length = utf8_read(at, end - at, &point);
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool layout = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return control || layout ? 0 : length;
}

bool is_printable(struct text text)
{
    size_t length = 1;
    for (const char *at = text.at, *end = at + text.length; at < end && length; at += length)
        length = printable_length(at, end);
    return length;
}

static char *escape(char *out, struct text text, bool in_quotes)
{
    char *next = out;
    for (const char *at = text.at, *end = at + text.length; at < end;) {
        size_t length = printable_length(at, end);
        if (in_quotes && (!length || *at == '"' || *at == '\\'))
            *next++ = '\\';
        if (length)
            next = mempcpy(next, at, length);
        else
            next += sprintf(next, "\\x%02x", (unsigned char)*at);
        at += length ?: 1;
    }
    *next = '\0';
    return out;
}

char *printable(char *out, struct text text)
{
    return escape(out, text, false);
}

char *printable_in_quotes(char *out, struct text text)
{
    return escape(out, text, true);
}
