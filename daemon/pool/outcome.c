#include "daemon/pool/outcome.h"

#include <stdio.h>

int key_compare(const void *a, const void *b)
{
    const struct key *x = a, *y = b;
    if (x->request.length != y->request.length)
        return x->request.length < y->request.length ? -1 : 1;
    if (x->tiers.count != y->tiers.count)
        return x->tiers.count - y->tiers.count;
    int order = memcmp(x->tiers.at, y->tiers.at, x->tiers.count * sizeof *x->tiers.at);
    return order ? order : memcmp(x->request.at, y->request.at, x->request.length);
}

struct error error_about(struct text op, enum error_code code, const char *format, ...)
{
    struct error error = {.code = code};
    int used = snprintf(error.message, sizeof error.message / 2, "%.*s: ", TEXT_ARGS(op));
    used = (int)strnlen(error.message, used);
    va_list values;
    va_start(values, format);
    vsnprintf(error.message + used, sizeof error.message - used, format, values);
    va_end(values);
    return error;
}
