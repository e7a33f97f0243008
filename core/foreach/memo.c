#include "core/foreach/memo.h"

enum {
    HEADER_BYTES = 8,
    MOST_PART_BYTES = HEADER_BYTES + sizeof(int64_t) * 2 * MAX_DIMS + sizeof(int) +
                      sizeof(struct placement) * MAX_MESH_DIMS,
};

void memo_init(struct memo *memo, struct scope *scope, const struct setting *setting, int parts)
{
    *memo = (struct memo){scope, setting, .key = scope_alloc(scope, parts, MOST_PART_BYTES)};
}

static void append(struct memo *memo, const void *bytes, size_t length)
{
    if (length)
        memcpy(memo->key + memo->key_length, bytes, length);
    memo->key_length += length;
}

static void append_tensor(struct memo *memo, const struct tensor *t)
{
    uint8_t bits = t->is_conj | t->is_neg << 1 | t->spec.strided_as_order << 2;
    uint8_t header[HEADER_BYTES] = {VALUE_TENSOR,   t->ndim,           t->dtype,       bits,
                                    t->device.type, t->device.indexed, t->device.index};
    append(memo, header, sizeof header);
    append(memo, t->size, t->ndim * sizeof(int64_t));
    append(memo, t->stride, t->ndim * sizeof(int64_t));
    if (!memo->setting->mesh_count)
        return;
    append(memo, &t->spec.mesh, sizeof(int));
    append(memo, t->spec.placements,
           memo->setting->meshes[t->spec.mesh].ndim * sizeof(struct placement));
}

void memo_add_to_key(struct memo *memo, const struct value *value)
{
    if (value->kind == VALUE_TENSOR) {
        append_tensor(memo, value->tensor);
        return;
    }
    append(memo, &(uint8_t){value->kind}, 1);
    append(memo, &value->integer, sizeof value->integer); /* or the bits of `real` */
    if (value->kind == VALUE_COMPLEX)
        append(memo, &value->imag, sizeof value->imag);
}

const void **memo_find(struct memo *memo)
{
    size_t length = memo->key_length;
    memo->key_length = 0;
    return map_record(memo->scope, &memo->answers, memo->key, length, sizeof(void *));
}
