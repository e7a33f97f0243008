/* A tensor's descriptor: everything about it but its data. */
#pragma once

#include "core/meta/bounds.h"
#include "core/meta/dtype.h"
#include "core/meta/placement.h"

/* A borrowed list of integers: sizes, strides, or an op's int[] argument. */
struct ints {
    int count;
    const int64_t *at;
};

#define INTS(...) \
    ((struct ints){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__}})
#define NO_INTS ((struct ints){0, NULL})

/* Bit d stands for dimension d. */
typedef uint64_t dim_set;
#define DIM(d) ((dim_set)1 << (d))

enum device_type {
    DEVICE_CPU,
    DEVICE_CUDA,
    DEVICE_META,
    DEVICE_XLA,
    DEVICE_LAZY /* device_parse knows more */
};

/* All zeros is "cpu". */
struct device {
    uint8_t type;
    bool indexed;
    uint8_t index;
};

enum { DEVICE_TEXT_BYTES = 24 };

enum layout { LAYOUT_STRIDED /* layout_parse knows more */ };

enum memory_format {
    FORMAT_CONTIGUOUS,
    FORMAT_PRESERVE,
    FORMAT_CHANNELS_LAST,
    FORMAT_CHANNELS_LAST_3D,
};

/* How a tensor lies on a mesh. */
struct spec {
    const struct placement *placements; /* one for each mesh dimension; NULL if not sharded */
    int mesh;                           /* an index into the request's meshes */
    bool strided_as_order;              /* matters only beside a strided shard */
};

enum {
    NO_ID = -1,       /* an input's id or storage that was not given; an output that is no input */
    NEW_STORAGE = -1, /* an output's storage, until the reply numbers the new ones */
};

/* The symbolic extents of an input. An integer's entry has no text. */
struct expressions {
    struct text *size, *stride; /* `stride` is NULL for contiguous strides */
    struct text storage_offset;
};

struct tensor {
    int ndim;
    enum dtype dtype;
    int64_t *size, *stride; /* in an output, -1 - k stands for the reply's symbol k */
    int64_t storage_offset;
    int64_t id, storage;
    struct device device;
    uint8_t layout;
    bool is_conj, is_neg;
    bool symbolic; /* an input with a size or stride that is a symbol, and reads as 1 */
    int slot;      /* its place among one call's tensors: the inputs, then the outputs */
    const struct tensor *is_input; /* the input that this tensor is, if any */
    struct spec spec;
    const int64_t *local_size;             /* sharded outputs only */
    const struct expressions *expressions; /* if it is symbolic, in a request that has symbols */
};

static inline struct ints sizes_of(const struct tensor *tensor)
{
    return (struct ints){tensor->ndim, tensor->size};
}

static inline struct ints strides_of(const struct tensor *tensor)
{
    return (struct ints){tensor->ndim, tensor->stride};
}

static inline bool has_dim(dim_set dims, int dim)
{
    return (dims >> dim) & 1;
}

static inline dim_set all_dims(int ndim)
{
    return ndim >= MAX_DIMS ? ~(dim_set)0 : DIM(ndim) - 1;
}

static inline dim_set dims_of_size(struct ints size, int64_t length)
{
    dim_set dims = 0;
    for (int d = 0; d < size.count; d++)
        dims |= size.at[d] == length ? DIM(d) : 0;
    return dims;
}

bool ints_equal(struct ints a, struct ints b);
bool same_size(const struct tensor *a, const struct tensor *b);

/* Cannot overflow for a tensor that tensor_fits(), which every input does. */
int64_t numel(const struct tensor *tensor);

/* Whether sizes are non-negative, and their product (zeros aside) fits in bytes in an int64_t. */
bool sizes_fit(struct ints size, enum dtype dtype);

/* The same, and whether its strides and offset are non-negative and its last byte addressable. */
bool tensor_fits(const struct tensor *tensor);

bool device_parse(struct text name, struct device *device);
bool device_parse_repr(struct text repr, struct device *device); /* device(type='cuda', index=0) */
const char *device_format(struct device device, char text[DEVICE_TEXT_BYTES]);
bool same_device(struct device a, struct device b);

/* These return -1 for an unknown name. */
int layout_parse(struct text name);
int memory_format_parse(struct text name);
const char *layout_name(int layout);
const char *memory_format_name(enum memory_format format);
