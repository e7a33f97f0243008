#include "core/ops/layout/tensor_options.h"
#include "core/ops/pointwise/pointwise.h"

enum dtype chosen_dtype(const struct rule *r, enum dtype usual)
{
    const struct value *dtype = named_arg(r, "dtype");
    if (dtype->kind == VALUE_DTYPE)
        return (enum dtype)dtype->integer;
    return target_of(r, 0) ? target_of(r, 0)->dtype : usual;
}

struct device target_device(struct rule *r, struct device device)
{
    if (device.type == DEVICE_CPU)
        return (struct device){0};
    if (device.type == DEVICE_META)
        device = (struct device){.type = DEVICE_META};
    /* FakeTensor takes the current device to be the first. */
    device.indexed |= device.type == DEVICE_CUDA;
    decline_if(r, !device.indexed && device.type > DEVICE_XLA, "the device has no index");
    return r->device = device;
}

struct device chosen_device(struct rule *r)
{
    decline_if(r, named_arg(r, "pin_memory")->integer, "pinning memory depends on the host");
    const struct value *device = named_arg(r, "device");
    return device->kind == VALUE_DEVICE ? target_device(r, device->device) : r->device;
}

void set_checked_format(struct rule *r, struct tensor *tensor, enum memory_format format)
{
    int ndim = format == FORMAT_CHANNELS_LAST ? 4 : 5;
    require(r, format == FORMAT_CONTIGUOUS || (format != FORMAT_PRESERVE && tensor->ndim == ndim),
            "memory_format %s does not suit a new tensor of %d dimensions",
            memory_format_name(format), tensor->ndim);
    set_format(tensor, format);
}

enum memory_format chosen_format(const struct rule *r, enum memory_format usual)
{
    const struct value *format = named_arg(r, "memory_format");
    return format->kind == VALUE_FORMAT ? (enum memory_format)format->integer : usual;
}

struct tensor *output_chosen(struct rule *r, struct ints size, enum dtype usual)
{
    struct tensor *out = output(r, size, chosen_dtype(r, usual));
    out->device = chosen_device(r);
    set_checked_format(r, out, chosen_format(r, FORMAT_CONTIGUOUS));
    return out;
}

struct tensor *output_chosen_like(struct rule *r, const struct tensor *like)
{
    if (chosen_format(r, FORMAT_PRESERVE) != FORMAT_PRESERVE)
        return output_chosen(r, sizes_of(like), like->dtype);
    struct device device = chosen_device(r);
    struct tensor *out = output_scratch(r, scratch_like(r, like, chosen_dtype(r, like->dtype)));
    out->device = device;
    return out;
}

void require_fillable(struct rule *r, const struct tensor *tensor, const struct value *number)
{
    if (fake_checks(r))
        return;
    enum dtype dtype = tensor->dtype;
    bool small = number->kind != VALUE_COMPLEX && number_of(number) >= 0 && number_of(number) <= 1;
    decline_if(r, dtype_in(dtype, UNCOMMON_DTYPES) && (!small || dtype == DTYPE_FLOAT4_E2M1FN_X2),
               "no rule covers filling %s with this value", dtype_name(dtype));
    /* A single element is written directly, and may become infinite. */
    if (numel(tensor) == 1 && dtype_in(dtype, HALF_FLOATS))
        dtype = DTYPE_FLOAT64;
    require(r, number_fits(number, dtype), "the value cannot be converted to %s without overflow",
            dtype_name(tensor->dtype));
}
