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

static inline bool texts_equal(struct text a, struct text b)
{
    return a.length == b.length && (!a.length || !memcmp(a.at, b.at, a.length));
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_in_name(char c)
{
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c & 0x80);
}

/* Takes a name or number, or else one character, from a text that is not empty. */
static inline struct text take_token(struct text *rest)
{
    size_t length = 1;
    while (is_in_name(rest->at[0]) && length < rest->length && is_in_name(rest->at[length]))
        length++;
    struct text token = {rest->at, length};
    *rest = (struct text){rest->at + length, rest->length - length};
    return token;
}
