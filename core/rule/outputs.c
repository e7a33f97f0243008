/* The tensors that a rule makes. */
#include "core/rule/rule.h"

static struct tensor *with_sizes(struct rule *r, const struct tensor *model, struct ints size)
{
    require_ndim_limit(r, size.count);
    struct tensor *tensor =
        scope_alloc(r->scope, 1, sizeof *tensor + sizeof(int64_t) * 2 * size.count);
    *tensor = *model;
    tensor->ndim = size.count;
    tensor->size = (int64_t *)(tensor + 1);
    tensor->stride = tensor->size + size.count;
    for (int d = 0; d < size.count; d++)
        tensor->size[d] = size.at[d];
    require(r, sizes_fit(size, tensor->dtype), "the size %s is negative or too large",
            ints_text(r, size));
    return tensor;
}

static struct tensor *unstrided(struct rule *r, struct ints size, enum dtype dtype)
{
    struct tensor model = {
        .dtype = dtype, .id = NO_ID, .storage = NEW_STORAGE, .device = r->device};
    return with_sizes(r, &model, size);
}

struct tensor *scratch(struct rule *r, struct ints size, enum dtype dtype)
{
    struct tensor *tensor = unstrided(r, size, dtype);
    set_format(tensor, FORMAT_CONTIGUOUS);
    return tensor;
}

struct tensor *scratch_like(struct rule *r, const struct tensor *like, enum dtype dtype)
{
    struct tensor *tensor = unstrided(r, sizes_of(like), dtype);
    set_preserved(tensor, like);
    return tensor;
}

struct tensor *scratch_view(struct rule *r, const struct tensor *base, struct ints size,
                            struct ints stride)
{
    struct tensor *view = with_sizes(r, base, size);
    for (int d = 0; d < size.count; d++)
        view->stride[d] = stride.at[d];
    view->id = NO_ID;
    view->is_input = NULL;
    view->spec = (struct spec){0};
    return view;
}

struct tensor *output_scratch(struct rule *r, struct tensor *scratch)
{
    require_output_limit(r, r->output_count + 1);
    r->outputs = scope_grow(r->scope, r->outputs, r->output_count, sizeof(struct tensor *));
    if (scratch)
        scratch->slot = r->call->tensor_count + r->output_count;
    return r->outputs[r->output_count++] = scratch;
}

void require_output_limit(struct rule *r, int64_t count)
{
    if (count > MAX_TENSORS)
        scope_fail(r->scope, ERROR_LIMIT, "the call would return over %d tensors", MAX_TENSORS);
}

struct tensor *output(struct rule *r, struct ints size, enum dtype dtype)
{
    return output_scratch(r, scratch(r, size, dtype));
}

struct tensor *output_like(struct rule *r, const struct tensor *like, enum dtype dtype)
{
    return output_scratch(r, scratch_like(r, like, dtype));
}

struct tensor *output_view(struct rule *r, const struct tensor *base, struct ints size,
                           struct ints stride)
{
    return output_scratch(r, scratch_view(r, base, size, stride));
}

struct tensor *scratch_input(struct rule *r, const struct tensor *input)
{
    struct tensor *same = scratch_view(r, input, sizes_of(input), strides_of(input));
    same->id = input->id;
    same->is_input = input;
    return same;
}

struct tensor *output_input(struct rule *r, const struct tensor *input)
{
    return output_scratch(r, scratch_input(r, input));
}

void output_none(struct rule *r)
{
    output_scratch(r, NULL);
}

void set_sizes(struct rule *r, struct tensor *tensor, struct ints size, struct ints stride)
{
    const struct tensor *view = scratch_view(r, tensor, size, stride);
    tensor->ndim = view->ndim;
    tensor->size = view->size;
    tensor->stride = view->stride;
}

int64_t unknown_size(struct rule *r, int64_t min, int64_t max)
{
    r->symbols = scope_grow(r->scope, r->symbols, r->symbol_count, sizeof *r->symbols);
    r->symbols[r->symbol_count] = (struct symbol){.min = min, .max = max};
    return -1 - r->symbol_count++;
}

struct tensor *changed_input(struct rule *r, const struct tensor *input)
{
    struct tensor *changed = scratch_input(r, input);
    r->changed.at = scope_grow(r->scope, r->changed.at, r->changed.count, sizeof *r->changed.at);
    r->changed.at[r->changed.count++] = tensor_value(changed);
    return changed;
}
