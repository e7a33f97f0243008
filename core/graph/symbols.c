#include "core/graph/symbols.h"

#include "core/meta/strides.h"

#include <inttypes.h>

enum { MOST_DIGITS = 15 };

/* The N of u<N>, or -1. */
static int64_t number_in(struct text token)
{
    if (!text_skip(&token, "u") || !token.length || token.length > MOST_DIGITS)
        return -1;
    int64_t number = 0;
    for (size_t i = 0; i < token.length; i++) {
        if (!is_digit(token.at[i]))
            return -1;
        number = number * 10 + (token.at[i] - '0');
    }
    return number;
}

static struct text *name_for(struct naming *naming, struct text token)
{
    return map_record(naming->scope, &naming->names, token.at, token.length, sizeof(struct text));
}

void naming_keep(struct naming *naming, struct text expression)
{
    while (expression.length) {
        struct text token = take_token(&expression);
        int64_t number = number_in(token);
        if (number < 0)
            continue;
        *name_for(naming, token) = token;
        if (number >= *naming->unused)
            *naming->unused = number + 1;
    }
}

static struct text unused_name(struct naming *naming)
{
    const char *name = scope_format(naming->scope, "u%" PRId64, (*naming->unused)++);
    return TEXT(name);
}

static struct text renamed(struct naming *naming, struct text expression)
{
    /* The shortest name has two characters. */
    char *text = NEW(naming->scope, char, expression.length *MOST_DIGITS);
    size_t length = 0;
    while (expression.length) {
        struct text token = take_token(&expression);
        if (number_in(token) >= 0) {
            struct text *name = name_for(naming, token);
            if (!name->length)
                *name = unused_name(naming);
            token = *name;
        }
        memcpy(text + length, token.at, token.length);
        length += token.length;
    }
    return (struct text){text, length};
}

void naming_rename(struct naming *naming, struct symbol *symbols, int count)
{
    for (int i = 0; i < count; i++)
        symbols[i].name =
            symbols[i].name.length ? renamed(naming, symbols[i].name) : unused_name(naming);
}

bool has_symbolic_extent(const struct tensor *tensor)
{
    for (int d = 0; d < tensor->ndim; d++)
        if (tensor->size[d] < 0 || tensor->stride[d] < 0)
            return true;
    return tensor->storage_offset < 0;
}

static int64_t estimate(int64_t extent, const struct symbol *symbols)
{
    if (extent >= 0)
        return extent;
    const struct symbol *symbol = &symbols[-1 - extent];
    return symbol->max >= 0 ? symbol->max : symbol->has_hint ? symbol->hint : symbol->min;
}

const struct tensor *estimated_tensor(struct scope *scope, const struct tensor *tensor,
                                      const struct symbol *symbols)
{
    struct tensor *copy = NEW(scope, struct tensor, 1);
    *copy = *tensor;
    copy->size = NEW(scope, int64_t, tensor->ndim);
    copy->stride = NEW(scope, int64_t, tensor->ndim);
    copy->storage_offset = 0;
    for (int d = 0; d < tensor->ndim; d++)
        copy->size[d] = estimate(tensor->size[d], symbols);
    if (!sizes_fit(sizes_of(copy), copy->dtype))
        scope_fail(scope, ERROR_LIMIT, "at its symbols' bounds, a tensor would be over 2^63 bytes");
    set_format(copy, FORMAT_CONTIGUOUS);
    return copy;
}
