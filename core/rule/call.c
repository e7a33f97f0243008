/* A bound call's tensors: their slots, names and ids. */
#include "core/rule/call.h"

#include <inttypes.h>
#include <stdlib.h>

void call_index_tensors(struct scope *scope, struct call *call)
{
    const struct schema *schema = call->op->schema;
    size_t capacity = 0;
    for (int i = 0; i < schema->parameter_count; i++)
        capacity += elements_of(&call->args[i]).count;
    call->tensors = NEW(scope, struct tensor *, capacity);
    call->tensor_count = call->positional_tensor_count = 0;

    for (int i = 0; i < schema->parameter_count; i++) {
        struct values elements = elements_of(&call->args[i]);
        for (int e = 0; e < elements.count; e++) {
            if (elements.at[e].kind != VALUE_TENSOR)
                continue;
            elements.at[e].tensor->slot = call->tensor_count;
            call->tensors[call->tensor_count++] = elements.at[e].tensor;
        }
        if (!(schema->parameters[i].flags & PARAMETER_KEYWORD))
            call->positional_tensor_count = call->tensor_count;
    }
}

const char *call_tensor_name(struct scope *scope, const struct call *call,
                             const struct tensor *tensor)
{
    const struct schema *schema = call->op->schema;
    for (int i = 0; i < schema->parameter_count; i++) {
        const char *name = schema->parameters[i].name;
        struct values elements = elements_of(&call->args[i]);
        for (int e = 0; e < elements.count; e++)
            if (elements.at[e].kind == VALUE_TENSOR && elements.at[e].tensor == tensor)
                return call->args[i].kind == VALUE_LIST ? scope_format(scope, "%s[%d]", name, e)
                                                        : name;
    }
    return "the result";
}

static int64_t *number_field(struct tensor *tensor, bool storage)
{
    return storage ? &tensor->storage : &tensor->id;
}

static void fill_numbers(struct scope *scope, const struct call *call, bool storage)
{
    /* No more numbers than tensors can be needed, so higher ones cannot collide. */
    int count = call->tensor_count, next = 0;
    bool *used = NEW(scope, bool, count);
    for (int i = 0; i < count; i++) {
        int64_t number = *number_field(call->tensors[i], storage);
        if (number != NO_ID && number < count)
            used[number] = true;
    }
    for (int i = 0; i < count; i++) {
        struct tensor *tensor = call->tensors[i];
        if (*number_field(tensor, storage) != NO_ID)
            continue;
        if (storage && tensor->is_input && tensor->is_input != tensor) {
            tensor->storage = tensor->is_input->storage;
            continue;
        }
        while (used[next])
            next++;
        *number_field(tensor, storage) = next++;
    }
}

static int by_id_then_slot(const void *left, const void *right)
{
    const struct tensor *a = *(struct tensor *const *)left, *b = *(struct tensor *const *)right;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : a->slot - b->slot;
}

static bool could_be_one_tensor(const struct tensor *a, const struct tensor *b)
{
    return same_size(a, b) && ints_equal(strides_of(a), strides_of(b)) && a->dtype == b->dtype &&
           a->storage_offset == b->storage_offset && same_device(a->device, b->device) &&
           (a->storage == b->storage || a->storage == NO_ID || b->storage == NO_ID);
}

/* Points each tensor's is_input at the first one with its id. */
static void link_repeats(struct scope *scope, const struct call *call)
{
    int count = call->tensor_count;
    struct tensor **sorted = NEW(scope, struct tensor *, count);
    bool rising = true;
    for (int i = 0; i < count; i++) {
        sorted[i] = call->tensors[i];
        rising = rising && (i == 0 || sorted[i - 1]->id <= sorted[i]->id);
    }
    if (!rising)
        qsort(sorted, count, sizeof(struct tensor *), by_id_then_slot);

    struct tensor *first = NULL;
    for (int i = 0; i < count; i++) {
        if (!first || first->id != sorted[i]->id)
            first = sorted[i];
        else if (!could_be_one_tensor(first, sorted[i]))
            scope_fail(scope, ERROR_BAD_REQUEST, "%s and %s differ, but both have the id %" PRId64,
                       call_tensor_name(scope, call, first),
                       call_tensor_name(scope, call, sorted[i]), first->id);
        if (first->storage == NO_ID)
            first->storage = sorted[i]->storage;
        sorted[i]->is_input = first;
    }
}

void call_number_tensors(struct scope *scope, const struct call *call)
{
    fill_numbers(scope, call, false);
    link_repeats(scope, call);
    fill_numbers(scope, call, true);
}
