/* Answers a request that has `symbols`, with the weakest guards that it finds. */
#pragma once

#include "core/meta/request.h"

/* Answers a request whose sizes are integers or codes. */
typedef void (*plain_answerer)(struct scope *scope, const void *context,
                               const struct request *request, struct reply *reply);

void answer_symbolic(struct scope *scope, const struct request *request, plain_answerer answer,
                     const void *context, struct reply *reply);
