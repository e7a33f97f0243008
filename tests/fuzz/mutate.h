/* Edits a request or a graph in place. It may have any shape, since earlier edits may have broken
 * it. Most edits change every place that must agree, so that the call still reaches its rule. */
#pragma once

#include "tests/fuzz/dice.h"

#include <jansson.h>

/* Any one edit, those below among them. */
void mutate(struct dice *dice, json_t *request);

/* Makes one integer huge, alone or with all that equal it. */
void inflate_integer(struct dice *dice, json_t *request);

/* Brings the tensors with the most dimensions up to the limit, and adds as many to the others. */
void inflate_dims(struct dice *dice, json_t *request);

/* Brings the meshes up to the limit of dimensions. */
void inflate_meshes(struct dice *dice, json_t *request);

/* Repeats the elements of every argument that is a list, until it has this many. */
void inflate_lists(json_t *request, size_t length);
