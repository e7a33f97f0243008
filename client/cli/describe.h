/* Parts of requests and replies in the words of `explain` and `graph`. */
#pragma once

#include "client/cli/tidy.h"

#include <jansson.h>

#define TIMES_ARE_ESTIMATES \
    "Times are estimates of DTensor's cost model for the collectives alone, not measurements."

/* A missing member reads as "" or 0. */
const char *string_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);
json_int_t integer_at(const json_t *object, const char *key);

struct amount {
    char text[32];
};

struct amount count_text(json_int_t count); /* 19,704 */
struct amount bytes_text(double bytes);     /* 4.38 GiB */
struct amount time_text(double us);         /* 1.92 ms */

/* The rest return a new JSON string. */
json_t *describe_list(const json_t *list);     /* S(0),R */
json_t *describe_sizes(const json_t *sizes);   /* [8,16]; NULL if there are none */
json_t *describe_tensor(const json_t *tensor); /* float32[8,16], or the value that it is */
json_t *describe_error(const json_t *error);   /* its message, and that of its cause */

/* A new list of {"name": "tensors[1]", "tensor": ...} for a request or a graph's node. It starts
 * with those of the reply's `inputs`, in their order. */
json_t *tensor_arguments(const struct tidier *tidier, const json_t *call);
