/* A reply with `explain`, for people. */
#pragma once

#include <jansson.h>

/* `arguments` is the request's tensor_arguments(). */
void print_explanation(const json_t *request, const json_t *arguments, const json_t *reply);
