#include "client/cli/dialect.h"

#include <ctype.h>
#include <stdio.h>

static bool is_beyond_int64(struct text word)
{
    for (size_t i = 0; i < word.length; i++)
        if (!isdigit((unsigned char)word.at[i]))
            return false;
    return word.length == 19
               ? memcmp(word.at, "9223372036854775807", 19) > 0
               : word.length == 20 && memcmp(word.at, "18446744073709551615", 20) <= 0;
}

static void append_token(struct buffer *out, struct text token)
{
    char number[40];
    const char *text = text_is(token, "Infinity")    ? "{\"float\":\"inf\"}"
                       : text_is(token, "-Infinity") ? "{\"float\":\"-inf\"}"
                       : text_is(token, "NaN")       ? "{\"float\":\"nan\"}"
                                                     : NULL;
    if (is_beyond_int64(token) &&
        snprintf(number, sizeof number, "{\"uint64\":\"%.*s\"}", TEXT_ARGS(token)))
        text = number;
    token = text ? TEXT(text) : token;
    buffer_append(out, token.at, token.length);
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

/* A string, a word, a comment, or one character. */
static size_t token_length(struct text rest, bool *is_comment)
{
    struct text after = rest;
    *is_comment = text_skip(&after, "#") || text_skip(&after, "//") || text_skip(&after, "```");
    if (*is_comment)
        return rest.length;
    size_t length = 1;
    if (*rest.at == '"') {
        while (length < rest.length && rest.at[length] != '"')
            length += rest.at[length] == '\\' ? 2 : 1;
        return length < rest.length ? length + 1 : rest.length;
    }
    while (is_in_word(*rest.at) && length < rest.length && is_in_word(rest.at[length]))
        length++;
    return length;
}

void append_as_json(struct buffer *out, struct text line, size_t *comma)
{
    text_skip(&line, "\xef\xbb\xbf"); /* joined files have it on more than their first line */
    while (line.length && !out->failed) {
        bool is_comment;
        struct text token = {line.at, token_length(line, &is_comment)};
        line = (struct text){line.at + token.length, line.length - token.length};
        if (is_comment)
            break;
        if (*comma && (*token.at == ']' || *token.at == '}'))
            out->data[*comma - 1] = ' ';
        append_token(out, token);
        if (!isspace((unsigned char)*token.at))
            *comma = *token.at == ',' ? out->length : 0;
    }
    buffer_append(out, "\n", 1);
}
