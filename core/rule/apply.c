#include "core/rule/apply.h"

#include "core/rule/targets.h"

enum { SMALL_INT_LIMIT = 1 << 30 };

/* Gathering must change no random draw, and part no view from its base. */
static bool may_run_replicated(const struct schema *schema)
{
    bool has_effect = schema->return_count || (schema->flags & (SCHEMA_INPLACE | SCHEMA_OUT));
    return has_effect && !(schema->flags & (DTENSOR_DECOMPOSES | SCHEMA_VIEW)) &&
           schema->parameter_count && schema->parameters[0].type <= TYPE_TENSORS;
}

bool op_shards(const struct op *op)
{
    unsigned facts = op->schema->flags, flags = op->row ? op->row->flags : 0;
    if (!op->row || (facts & DTENSOR_STRATEGY))
        return flags & SHARDS;
    if ((flags & DECOMPOSED) && (facts & DTENSOR_DECOMPOSES))
        return !(op->base && (facts & SCHEMA_COMPOSITE));
    /* DTensor may well shard these, by their parts. */
    if ((facts & SCHEMA_COMPOSITE) || ((facts & SCHEMA_OUT) && (facts & DTENSOR_DECOMPOSES)))
        return false;
    if (((facts & SCHEMA_RANDOM) && !(flags & DRAWS_NOTHING)) || (flags & CHANGES_INPUT) ||
        ((facts & SCHEMA_OUT) && !op->schema->return_count))
        return false;
    return (flags & SHARDS) || may_run_replicated(op->schema);
}

static void decline_rare_dtype(struct rule *r, enum dtype dtype)
{
    dtype_set known = ORDINARY_DTYPES | (r->flags & RARE_DTYPES ? UNCOMMON_DTYPES : 0);
    decline_if(r, !dtype_in(dtype, known), "no rule covers the dtype %s", dtype_name(dtype));
}

static void decline_large_ints(struct rule *r, struct ints ints)
{
    for (int i = 0; i < ints.count && (r->flags & SMALL_INTS); i++)
        decline_if(r, ints.at[i] > SMALL_INT_LIMIT || ints.at[i] < -SMALL_INT_LIMIT,
                   "no rule covers a size or argument as large as %" PRId64, ints.at[i]);
}

/* Unless its kernel knows them, PyTorch copies conjugate and negative views before the call. */
static void resolve_lazy_bits(struct rule *r, struct tensor *input, bool written)
{
    unsigned flags = r->call->op->schema->flags;
    bool conj = input->is_conj && !(flags & SCHEMA_SEES_CONJ);
    bool neg = input->is_neg && !(flags & SCHEMA_SEES_NEG);
    if (!conj && !neg)
        return;
    decline_if(r, written, "%s is a conjugate or negative view, and is written", name_of(r, input));
    struct tensor *copy = scratch_like(r, input, input->dtype);
    copy->device = input->device;
    copy->slot = input->slot;
    copy->spec = input->spec;
    *input = *copy;
}

static void admit_tensor(struct rule *r, struct tensor *input, bool written)
{
    decline_rare_dtype(r, input->dtype);
    decline_large_ints(r, sizes_of(input));
    resolve_lazy_bits(r, input, written);
}

/* Declines what no rule is written for, so that rules need not think of it. */
static void admit_arguments(struct rule *r)
{
    const struct schema *schema = r->call->op->schema;
    for (int i = 0; i < schema->parameter_count; i++) {
        const struct parameter *parameter = &schema->parameters[i];
        struct value *value = &r->call->args[i];
        if (value->kind == VALUE_DTYPE)
            decline_rare_dtype(r, (enum dtype)value->integer);
        if (value->kind == VALUE_LAYOUT)
            decline_if(r, value->integer != LAYOUT_STRIDED, "no rule covers the layout %s",
                       layout_name((int)value->integer));
        if (value->kind == VALUE_INTS)
            decline_large_ints(r, value->ints);
        if (value->kind == VALUE_INT && parameter->type == TYPE_INT)
            decline_large_ints(r, INTS(value->integer));
        else if (value->kind == VALUE_INT && is_symbolic(r, value->integer))
            decline_if(r, strcmp(parameter->name, "other") != 0, "%s is symbolic", parameter->name);

        struct values elements = elements_of(value);
        for (int e = 0; e < elements.count; e++)
            if (elements.at[e].kind == VALUE_TENSOR)
                admit_tensor(r, elements.at[e].tensor, parameter->flags & PARAMETER_WRITTEN);
    }
}

static void find_device(struct rule *r)
{
    const struct tensor *first = NULL;
    for (int i = 0; i < r->call->tensor_count; i++) {
        const struct tensor *input = r->call->tensors[i];
        if (input->ndim == 0 && input->device.type == DEVICE_CPU)
            continue;
        if (!first) {
            first = input;
            r->device = input->device;
        }
        if (!(r->flags & MIXED_DEVICES))
            require_same_device(r, first, input);
    }

    /* Only some kernels move 0-d CPU inputs to the device of their out= argument. */
    decline_if(
        r, first && first->slot > 0 && first == target_of(r, 0) && first->device.type != DEVICE_CPU,
        "%s is the only tensor on its device", name_of(r, first));
}

static bool has_symbols(const struct tensor *tensor)
{
    for (int d = 0; d < tensor->ndim; d++)
        if (tensor->size[d] < 0 || tensor->stride[d] < 0)
            return true;
    return false;
}

/* In an image, the strides of dimensions of size 1 mark channels-last. FakeTensor's steps may or
 * may not pass on an input's unusual ones. */
static void note_uncertain_marks(struct rule *r, const struct tensor *out)
{
    if ((out->ndim != 4 && out->ndim != 5) || out->storage != NEW_STORAGE || out->is_input ||
        schema_has(r, SCHEMA_VIEW) || !dims_of_size(sizes_of(out), 1))
        return;
    /* Contiguous strides have that 1 too where nothing but the batch is longer. */
    bool may_be_marked = out->stride[1] == 1 || numel(out) == out->size[0];
    bool unusual = false, is_iterated = r->flags & MAY_ALIAS;
    for (int i = 0; i < r->call->tensor_count; i++) {
        const struct tensor *input = r->call->tensors[i];
        int channels = input->ndim - out->ndim + 1;
        unusual |= !has_plain_strides(input);
        is_iterated &= input->dtype == r->call->tensors[0]->dtype &&
                       (is_inexact(input->dtype) || is_dense(input));
        may_be_marked |= channels >= 0 && channels < input->ndim && input->stride[channels] <= 1;
        may_be_marked |= out->size[1] == 1 && !is_contiguous(input);
    }
    /* TensorIterator lays out a result alike on every device, unless it converts. */
    (is_iterated ? fake_may_differ_if : layout_varies_if)(r, may_be_marked && unusual);
}

void rule_apply(struct rule *r, struct scope *scope, const struct setting *setting,
                const struct call *call)
{
    const struct op_row *row = call->op->row;
    *r = (struct rule){scope, setting, call, row, .flags = row->flags};
    find_device(r);
    admit_arguments(r);
    row->rule(r);
    if (!(row->flags & SHARDS))
        r->sharding = (struct sharding){0};
    for (int i = 0; i < r->output_count; i++) {
        const struct tensor *out = r->outputs[i];
        if (out && r->symbol_count && has_symbols(out))
            decline_if(r, (is_sharded(r) && r->sharding.candidate_count) || target_of(r, i),
                       "the result's size depends on values");
        else if (out)
            require(r, tensor_fits(out), "the result's size %s, strides or offset are out of range",
                    ints_text(r, sizes_of(out)));
        if (out && (is_sharded(r) || off_cpu(r)) && !r->symbol_count &&
            !(r->flags & KNOWS_FAKE_LAYOUT))
            note_uncertain_marks(r, out);
    }
    if (call->op->schema->flags & (SCHEMA_INPLACE | SCHEMA_OUT))
        write_to_targets(r);
}
