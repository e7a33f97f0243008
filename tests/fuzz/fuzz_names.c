/* The names of placements, dtypes and devices, as the protocol reads them and as people spell them.
 */
#include "client/cli/spelling.h"
#include "core/meta/tensor.h"
#include "proto/torch_desc.h"
#include "tests/fuzz/fuzzer.h"

static void placement_reads_back(struct scope *scope, void *context)
{
    struct placement placement, again;
    char text[PLACEMENT_TEXT_BYTES];
    if (!placement_parse(scope, *(struct text *)context, &placement))
        return;
    struct text written = {text, placement_format(placement, text)};
    EXPECT(placement_parse(scope, written, &again) && same_placement(placement, again));
}

static void device_reads_back(struct text name)
{
    struct device device, again;
    char text[DEVICE_TEXT_BYTES];
    if (!device_parse(name, &device) && !device_parse_repr(name, &device))
        return;
    const char *written = device_format(device, text);
    EXPECT(device_parse(TEXT(written), &again) && same_device(device, again));
}

static void names_read_back(struct text name)
{
    struct scope scope = {0};
    EXPECT(scope_try(&scope, placement_reads_back, &name));
    scope_destroy(&scope);
    device_reads_back(name);
    enum dtype dtype = dtype_parse(name);
    int layout = layout_parse(name), format = memory_format_parse(name);
    EXPECT(dtype == DTYPE_NONE || text_is(name, dtype_name(dtype)));
    EXPECT(layout < 0 || text_is(name, layout_name(layout)));
    EXPECT(format < 0 || text_is(name, memory_format_name(format)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const respellers[])(json_t *) = {respell_op, respell_dtype, respell_constant,
                                                   respell_placement};
    names_read_back((struct text){(const char *)data, size});
    for (size_t i = 0; i < sizeof respellers / sizeof *respellers; i++) {
        json_t *name = json_stringn((const char *)data, size);
        if (!name)
            break;
        respellers[i](name);
        names_read_back((struct text){json_string_value(name), json_string_length(name)});
        json_decref(name);
    }
    return 0;
}
