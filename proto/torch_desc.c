#include "proto/torch_desc.h"

#include "proto/keys.h"

/* A tensor can have several marks: the most telling comes first. */
enum { FUNCTIONAL = 7, MARK_COUNT };

static const struct text marks[MARK_COUNT] = {
    KEY("is_nested"),
    KEY("is_mkldnn"),
    KEY("is_batchedtensor"),
    KEY("is_legacy_batchedtensor"),
    KEY("is_gradtrackingtensor"),
    KEY("is_functorch_wrapped"),
    KEY("is_traceable_wrapper_subclass"),
    [FUNCTIONAL] = KEY("is_functional"),
};

static const char *const kinds[MARK_COUNT] = {
    "a nested tensor",        "an mkldnn tensor",    "a batched tensor",   "a batched tensor",
    "a grad-tracking tensor", "a functorch wrapper", "a wrapper subclass", "a functional tensor",
};

bool is_torch_desc_field(struct text name)
{
    static const char *const unread[] = {
        "ndim",
        "dynamo_dynamic_indices",
        "dynamo_hint_overrides",
        "is_inference",
        "is_leaf",
        "requires_grad",
        "is_sparse",
        "is_view",
        "nested_int",
        "is_parameter",
        "sparse_dim",
        "dense_dim",
        "is_coalesced",
        "crow_indices",
        "col_indices",
        "ccol_indices",
        "row_indices",
        "values",
        "unwrapped",
        "bdim",
        "base",
        "attrs",
        "opaque_attrs",
        "creation_meta",
        "grad",
        "ctx",
        "type",
        "fake_mode",
        "view_func",
        "level",
        "current_level",
        "functorch_stack",
        "autograd_meta_from",
        "data",
    };
    for (int mark = 0; mark < MARK_COUNT; mark++)
        if (text_is(name, marks[mark].at))
            return true;
    return text_find(name, unread, sizeof unread / sizeof *unread) >= 0;
}

void refuse_wrapped_kinds(const struct decoder *decoder, const struct field *map,
                          const struct tensor *tensor)
{
    if (dtype_in(tensor->dtype, QUANTIZED))
        field_fail(decoder, map, ERROR_UNSUPPORTED,
                   "is a quantized tensor, which cannot be rebuilt from a descriptor");
    const msgpack_object *found[MARK_COUNT];
    struct members members = read_members(decoder, map, marks, MARK_COUNT, found);

    /* Every tensor on these devices is a functional one. */
    bool always_functional =
        tensor->device.type == DEVICE_XLA || tensor->device.type == DEVICE_LAZY;
    for (int mark = 0; mark < MARK_COUNT; mark++)
        if (read_bool_or(decoder, MEMBER(&members, mark), false) &&
            !(mark == FUNCTIONAL && always_functional))
            field_fail(decoder, map, ERROR_UNSUPPORTED,
                       "is %s (%s), which cannot be rebuilt from a descriptor", kinds[mark],
                       marks[mark].at);
}
