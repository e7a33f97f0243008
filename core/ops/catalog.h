/* Finds an op's schema and rule by name. Built once, then read by any number of threads. */
#pragma once

#include "core/rule/call.h"

struct catalog;

/* NULL if out of memory. */
struct catalog *catalog_create(void);
void catalog_destroy(struct catalog *catalog);

/* Takes the full name, such as "aten.mm.default". NULL if the release has no such op. */
const struct op *catalog_find(const struct catalog *catalog, enum release release,
                              struct text name);

/* The op of schemas[index]. NULL if that row is for other releases. */
const struct op *catalog_at(const struct catalog *catalog, enum release release, int index);
