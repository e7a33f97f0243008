/* A symbolic request with a code in place of each expression. */
#pragma once

#include "core/meta/size_codes.h"
#include "core/symbolic/expression.h"

/* A size of a tensor or an integer argument, as it was given. */
struct given_size {
    struct text expression; /* empty for a plain integer */
    int64_t code;
};

struct instance {
    struct request request;
    int size_count;
    struct given_size *sizes;
};

/* Guards what lets rules compare codes as they do integers: no symbolic size is 0 or 1, and each
 * tensor's strides keep their order. Where every symbol is bound to a number, so are the codes. */
void instantiate(const struct bindings *bindings, struct size_codes *codes,
                 struct instance *instance);
