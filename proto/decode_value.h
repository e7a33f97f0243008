/* Reads one argument: a number, a string, a list or a tensor. */
#pragma once

#include "proto/field.h"

/* *value must be zeroed. */
void decode_value(struct decoder *decoder, const struct field *field, struct value *value);

struct values decode_values(struct decoder *decoder, const struct field *list);

/* Takes members by tensor_keys, for a tensor of `ndim` dimensions. */
struct spec decode_spec(const struct decoder *decoder, const struct members *members,
                        int usual_mesh, int ndim);
