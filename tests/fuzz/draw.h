/* Draws requests from the table of schemas. They fit the schema, and often the op too. */
#pragma once

#include "core/ops/catalog.h"
#include "tests/fuzz/dice.h"

#include <jansson.h>

json_t *draw_request(struct dice *dice, const struct schema *schema, bool sharded);

/* One of the ops that C rules cover. */
const struct schema *draw_schema(struct dice *dice, const struct catalog *catalog, bool sharded);

/* A few calls, of which the later take the results of the earlier. */
json_t *draw_graph(struct dice *dice, const struct catalog *catalog);

json_t *draw_placement(struct dice *dice, int ndim);
json_t *draw_dtype(struct dice *dice);
json_t *draw_device(struct dice *dice);
json_t *draw_word(struct dice *dice);
json_t *draw_number(struct dice *dice);

/* An integer at or beside a power of two at which some type or limit ends. */
int64_t draw_huge(struct dice *dice);
