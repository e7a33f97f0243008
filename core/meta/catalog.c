#include "core/meta/catalog.h"

#include "core/meta/rule.h"
#include "families.h"

#define XXH_INLINE_ALL
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define X(name) extern const struct family name##_family;
EACH_FAMILY
#undef X

enum { BUCKETS = 1 << 13 };

struct catalog {
    uint16_t buckets[BUCKETS]; /* an op's index plus one, by open addressing */
    struct op ops[];
};

/* The bucket that holds the name, or the empty one where it would go. */
static size_t bucket_of(const struct catalog *catalog, struct text name)
{
    size_t bucket = XXH3_64bits(name.at, name.length) % BUCKETS;
    while (catalog->buckets[bucket] && !text_is(name, schemas[catalog->buckets[bucket] - 1].name))
        bucket = (bucket + 1) % BUCKETS;
    return bucket;
}

const struct op *catalog_find(const struct catalog *catalog, struct text name)
{
    int number = catalog->buckets[bucket_of(catalog, name)];
    return number ? &catalog->ops[number - 1] : NULL;
}

const struct op *catalog_at(const struct catalog *catalog, int index)
{
    return &catalog->ops[index];
}

static void add_family(struct catalog *catalog, const struct family *family)
{
    for (const struct op_row *row = family->rows; row < family->rows + family->count; row++) {
        char name[128];
        snprintf(name, sizeof name, "aten.%s%s", row->name,
                 strchr(row->name, '.') ? "" : ".default");
        int number = catalog->buckets[bucket_of(catalog, TEXT(name))];
        assert(number && "a row names no op");
        assert(!catalog->ops[number - 1].row && "two rows name one op");
        catalog->ops[number - 1].row = row;
    }
}

static void derive_variant(const struct catalog *catalog, struct op *op)
{
    op->base = catalog_find(catalog, TEXT(op->schema->base));
    unsigned form = op->schema->flags & SCHEMA_OUT ? OUT : INPLACE;
    if (!op->row && op->base->row && (op->base->row->flags & form))
        op->row = op->base->row;
}

struct catalog *catalog_create(void)
{
    struct catalog *catalog = calloc(1, sizeof *catalog + schema_count * sizeof(struct op));
    if (!catalog)
        return NULL;
    for (int i = 0; i < schema_count; i++) {
        catalog->ops[i].schema = &schemas[i];
        catalog->buckets[bucket_of(catalog, TEXT(schemas[i].name))] = (uint16_t)(i + 1);
    }
#define X(name) add_family(catalog, &name##_family);
    EACH_FAMILY
#undef X
    for (int i = 0; i < schema_count; i++) {
        if (schemas[i].base)
            derive_variant(catalog, &catalog->ops[i]);
        if (schemas[i].element)
            catalog->ops[i].element = catalog_find(catalog, TEXT(schemas[i].element));
    }
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    free(catalog);
}
