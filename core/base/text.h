/* A caller's string: it has a length, and need not end in NUL. */
#pragma once

#include <stdbool.h>
#include <string.h>

struct text {
    const char *at;
    size_t length;
};

#define TEXT(string) ((struct text){string, strlen(string)})

/* The two arguments of "%.*s", cut so that a message keeps room for its cause. */
#define TEXT_ARGS(text) (int)((text).length < 80 ? (text).length : 80), (text).at

static inline bool text_is(struct text text, const char *string)
{
    return text.length == strlen(string) && (!text.length || !memcmp(text.at, string, text.length));
}

/* Removes the prefix if the text starts with it. */
static inline bool text_skip(struct text *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->at, prefix, length) != 0)
        return false;
    text->at += length;
    text->length -= length;
    return true;
}

/* The text's position among the names, or -1. */
static inline int text_find(struct text text, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (text_is(text, names[i]))
            return i;
    return -1;
}
