#include "core/meta/tensor.h"

#include <stdio.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static const char *const device_names[] = {
    "cpu",    "cuda",   "meta",   "xla",   "lazy", "xpu", "mps",  "hpu",  "mtia",   "ipu",
    "mkldnn", "opengl", "opencl", "ideep", "hip",  "ve",  "fpga", "maia", "vulkan", "privateuseone",
};
static const char *const layout_names[] = {
    "strided",    "sparse_coo", "sparse_csr", "sparse_csc",
    "sparse_bsr", "sparse_bsc", "_mkldnn",    "jagged",
};
static const char *const format_names[] = {
    [FORMAT_CONTIGUOUS] = "contiguous_format",
    [FORMAT_PRESERVE] = "preserve_format",
    [FORMAT_CHANNELS_LAST] = "channels_last",
    [FORMAT_CHANNELS_LAST_3D] = "channels_last_3d",
};

bool ints_equal(struct ints a, struct ints b)
{
    if (a.count != b.count)
        return false;
    for (int i = 0; i < a.count; i++)
        if (a.at[i] != b.at[i])
            return false;
    return true;
}

bool same_size(const struct tensor *a, const struct tensor *b)
{
    return ints_equal(sizes_of(a), sizes_of(b));
}

int64_t numel(const struct tensor *tensor)
{
    int64_t count = 1;
    for (int d = 0; d < tensor->ndim; d++)
        count *= tensor->size[d];
    return count;
}

bool sizes_fit(struct ints size, enum dtype dtype)
{
    int64_t bytes = dtype_bytes(dtype);
    for (int d = 0; d < size.count; d++)
        if (size.at[d] < 0 || (size.at[d] && __builtin_mul_overflow(bytes, size.at[d], &bytes)))
            return false;
    return true;
}

bool tensor_fits(const struct tensor *tensor)
{
    if (!sizes_fit(sizes_of(tensor), tensor->dtype) || tensor->storage_offset < 0)
        return false;
    int64_t last = tensor->storage_offset;
    for (int d = 0; d < tensor->ndim; d++) {
        int64_t steps = tensor->size[d] ? tensor->size[d] - 1 : 0, reach;
        if (tensor->stride[d] < 0 || __builtin_mul_overflow(steps, tensor->stride[d], &reach) ||
            __builtin_add_overflow(last, reach, &last))
            return false;
    }
    return !__builtin_mul_overflow(last, dtype_bytes(tensor->dtype), &last);
}

bool device_parse(struct text name, struct device *device)
{
    const char *colon = name.length ? memchr(name.at, ':', name.length) : NULL;
    size_t type_length = colon ? (size_t)(colon - name.at) : name.length;
    int type = text_find((struct text){name.at, type_length}, device_names, COUNT(device_names));
    if (type < 0 || type_length + 1 == name.length)
        return false;
    int index = 0;
    for (size_t i = type_length + 1; i < name.length; i++) {
        index = 10 * index + (name.at[i] - '0');
        if (name.at[i] < '0' || name.at[i] > '9' || index > INT8_MAX)
            return false;
    }
    /* PyTorch gives tensors on these two no index. */
    bool indexed = colon && type != DEVICE_CPU && type != DEVICE_META;
    *device = (struct device){(uint8_t)type, indexed, (uint8_t)(indexed ? index : 0)};
    return true;
}

const char *device_format(struct device device, char text[DEVICE_TEXT_BYTES])
{
    if (!device.indexed)
        return device_names[device.type];
    snprintf(text, DEVICE_TEXT_BYTES, "%s:%d", device_names[device.type], device.index);
    return text;
}

bool same_device(struct device a, struct device b)
{
    return a.type == b.type && a.index == b.index;
}

int layout_parse(struct text name)
{
    return text_find(name, layout_names, COUNT(layout_names));
}

int memory_format_parse(struct text name)
{
    return text_find(name, format_names, COUNT(format_names));
}

const char *layout_name(int layout)
{
    return layout_names[layout];
}

const char *memory_format_name(enum memory_format format)
{
    return format_names[format];
}

bool device_parse_repr(struct text repr, struct device *device)
{
    if (!text_skip(&repr, "device(type='") || !repr.length || repr.at[repr.length - 1] != ')')
        return false;
    repr.length--;
    const char *quote = memchr(repr.at, '\'', repr.length);
    if (!quote)
        return false;
    struct text type = {repr.at, (size_t)(quote - repr.at)};
    struct text index = {quote + 1, repr.length - type.length - 1};
    if (!index.length)
        return device_parse(type, device);

    char name[2 * DEVICE_TEXT_BYTES];
    return text_skip(&index, ", index=") &&
           snprintf(name, sizeof name, "%.*s:%.*s", TEXT_ARGS(type), TEXT_ARGS(index)) <
               (int)sizeof name &&
           device_parse(TEXT(name), device);
}
