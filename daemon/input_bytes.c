#include "daemon/input_bytes.h"

#include <stdlib.h>

struct extent {
    int64_t storage, id; /* the id counts only where no storage is named */
    uint64_t bytes;
};

struct extents {
    size_t count;
    struct extent *at;
};

static uint64_t bytes_reached(const struct tensor *tensor)
{
    if (tensor->symbolic || tensor->layout != LAYOUT_STRIDED || !numel(tensor))
        return 0;
    uint64_t last = tensor->storage_offset;
    for (int d = 0; d < tensor->ndim; d++)
        last += (tensor->size[d] - 1) * tensor->stride[d];
    return (last + 1) * dtype_bytes(tensor->dtype);
}

static void collect(struct scope *scope, const struct value *value, struct extents *extents)
{
    for (int i = 0; value->kind == VALUE_LIST && i < value->list.count; i++)
        collect(scope, &value->list.at[i], extents);
    if (value->kind != VALUE_TENSOR)
        return;
    const struct tensor *tensor = value->tensor;
    extents->at = scope_grow(scope, extents->at, extents->count, sizeof *extents->at);
    extents->at[extents->count++] = (struct extent){
        tensor->storage, tensor->storage == NO_ID ? tensor->id : NO_ID, bytes_reached(tensor)};
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* By storage, and the largest of each first. */
static int compare(const void *a, const void *b)
{
    const struct extent *x = a, *y = b;
    return 4 * ORDER(x->storage, y->storage) + 2 * ORDER(x->id, y->id) + ORDER(y->bytes, x->bytes);
}

static bool share_storage(const struct extent *a, const struct extent *b)
{
    return a->storage == b->storage && a->id == b->id && (a->storage != NO_ID || a->id != NO_ID);
}

uint64_t input_bytes(struct scope *scope, const struct request *request)
{
    struct extents extents = {0};
    collect(scope, &(struct value){.kind = VALUE_LIST, .list = request->args}, &extents);
    for (int i = 0; i < request->keyword_count; i++)
        collect(scope, &request->keywords[i].value, &extents);
    if (extents.count)
        qsort(extents.at, extents.count, sizeof *extents.at, compare);

    uint64_t total = 0;
    for (size_t i = 0; i < extents.count; i++)
        if (!(i && share_storage(&extents.at[i - 1], &extents.at[i])) &&
            __builtin_add_overflow(total, extents.at[i].bytes, &total))
            return UINT64_MAX;
    return total;
}
