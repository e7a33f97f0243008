#include "core/ops/catalog.h"

#include "core/rule/rule.h"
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
    uint16_t buckets[BUCKETS]; /* the index of a name's first row plus one, by open addressing */
    struct op ops[][RELEASE_COUNT];
};

/* The bucket that holds the name, or the empty one where it would go. */
static size_t bucket_of(const struct catalog *catalog, struct text name)
{
    size_t bucket = XXH3_64bits(name.at, name.length) % BUCKETS;
    while (catalog->buckets[bucket] && !text_is(name, schemas[catalog->buckets[bucket] - 1].name))
        bucket = (bucket + 1) % BUCKETS;
    return bucket;
}

static int first_index(const struct catalog *catalog, struct text name)
{
    return catalog->buckets[bucket_of(catalog, name)] - 1;
}

/* The next row of the same op, or -1. */
static int next_index(int index)
{
    bool is_last =
        index + 1 == schema_count || strcmp(schemas[index].name, schemas[index + 1].name) != 0;
    return is_last ? -1 : index + 1;
}

const struct op *catalog_at(const struct catalog *catalog, enum release release, int index)
{
    return catalog->ops[index][release].schema ? &catalog->ops[index][release] : NULL;
}

const struct op *catalog_find(const struct catalog *catalog, enum release release, struct text name)
{
    for (int index = first_index(catalog, name); index >= 0; index = next_index(index))
        if (catalog_at(catalog, release, index))
            return catalog_at(catalog, release, index);
    return NULL;
}

static void add_family(struct catalog *catalog, const struct family *family)
{
    for (size_t at = 0; at < family->bytes; at += family->row_bytes) {
        const struct op_row *row = (const struct op_row *)(family->rows + at);
        char name[128];
        snprintf(name, sizeof name, "aten.%s%s", row->name,
                 strchr(row->name, '.') ? "" : ".default");
        int index = first_index(catalog, TEXT(name));
        assert(index >= 0 && "a row names no op");
        assert(!catalog->ops[index]->row && "two rows name one op");
        for (; index >= 0; index = next_index(index))
            for (enum release release = 0; release < RELEASE_COUNT; release++)
                catalog->ops[index][release].row = row;
    }
}

static void link_op(const struct catalog *catalog, enum release release, struct op *op)
{
    if (op->schema->element)
        op->element = catalog_find(catalog, release, TEXT(op->schema->element));
    if (!op->schema->base)
        return;
    op->base = catalog_find(catalog, release, TEXT(op->schema->base));
    unsigned form = op->schema->flags & SCHEMA_OUT ? OUT : INPLACE;
    if (!op->row && op->base->row && (op->base->row->flags & form))
        op->row = op->base->row;
}

struct catalog *catalog_create(void)
{
    struct catalog *catalog = calloc(1, sizeof *catalog + schema_count * sizeof *catalog->ops);
    if (!catalog)
        return NULL;
    for (int i = schema_count - 1; i >= 0; i--) {
        catalog->buckets[bucket_of(catalog, TEXT(schemas[i].name))] = (uint16_t)(i + 1);
        for (int release = schemas[i].first_release; release <= schemas[i].last_release; release++)
            catalog->ops[i][release].schema = &schemas[i];
    }
#define X(name) add_family(catalog, &name##_family);
    EACH_FAMILY
#undef X
    for (int i = 0; i < schema_count; i++)
        for (int release = schemas[i].first_release; release <= schemas[i].last_release; release++)
            link_op(catalog, release, &catalog->ops[i][release]);
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    free(catalog);
}
