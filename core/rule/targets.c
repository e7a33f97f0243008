#include "core/rule/targets.h"

static void check_dtype(struct rule *r, const struct tensor *result, const struct tensor *target)
{
    bool fits = result->dtype == target->dtype ||
                ((r->flags & CASTS) && can_cast(result->dtype, target->dtype));
    kernel_require(r, fits, "a %s result cannot be written to %s, which is %s",
                   dtype_name(result->dtype), name_of(r, target), dtype_name(target->dtype));
}

static void check_overlap(struct rule *r, const struct tensor *target, bool resized)
{
    /* Some kernels look before they resize. */
    decline_if(r, resized && overlaps_itself(target), "elements of %s share memory",
               name_of(r, target));
    kernel_require(r, (r->flags & MAY_OVERLAP) || !overlaps_itself(target),
                   "%s is written, but several of its elements share memory", name_of(r, target));
    for (int i = 0; i < r->call->tensor_count && !is_sharded(r); i++) {
        const struct tensor *other = r->call->tensors[i];
        if (other == target || other->storage != target->storage)
            continue;
        decline_if(r, r->setting->codes, "the overlap of symbolic tensors is not known");
        enum overlap overlap = resized ? OVERLAP_UNKNOWN : overlap_of(target, other);
        decline_if(r, overlap != OVERLAP_NONE && (resized || !(r->flags & MAY_ALIAS)),
                   "%s is written, and shares memory with %s", name_of(r, target),
                   name_of(r, other));
        kernel_require(r, overlap != OVERLAP_PARTIAL, "%s is written, but partly overlaps %s",
                       name_of(r, target), name_of(r, other));
    }
}

static void resize(struct rule *r, struct tensor *out, const struct tensor *result)
{
    decline_if(r, is_sharded(r), "%s is sharded, and would be resized", name_of(r, out->is_input));
    set_sizes(r, out, sizes_of(result), strides_of(result));
    if (r->flags & OUT_CONTIGUOUS)
        set_format(out, FORMAT_CONTIGUOUS);

    /* Other devices' kernels may resize in either way. */
    decline_if(r, off_cpu(r) && !has_plain_strides(out),
               "the strides of the resized %s are not certain", name_of(r, out->is_input));
}

static struct tensor *write_to(struct rule *r, const struct tensor *result,
                               const struct tensor *target)
{
    decline_if(r, !result, "there is no result to write to %s", name_of(r, target));
    decline_if(r, !same_device(result->device, target->device),
               "%s is on another device than the result", name_of(r, target));
    bool resized = !same_size(result, target);
    kernel_require(r, !resized || schema_has(r, SCHEMA_OUT),
                   "%s has size %s, but the result has size %s", name_of(r, target),
                   ints_text(r, sizes_of(target)), ints_text(r, sizes_of(result)));
    check_dtype(r, result, target);
    check_overlap(r, target, resized);

    struct tensor *out = scratch_input(r, target);
    out->slot = result->slot;
    if (resized)
        resize(r, out, result);
    return out;
}

void write_to_targets(struct rule *r)
{
    const struct schema *schema = r->call->op->schema;
    if (schema->flags & SCHEMA_GENERATED)
        r->flags = (r->flags & ~(CASTS | MAY_OVERLAP)) | OUT_CONTIGUOUS;
    decline_if(r, r->output_count && !target_of(r, 0), "no rule covers writing to a list");

    for (int i = 0; i < r->output_count; i++) {
        const struct tensor *target = target_of(r, i);
        if (!target)
            break;
        if (!r->outputs[i] || r->outputs[i]->is_input != target)
            r->outputs[i] = write_to(r, r->outputs[i], target);
    }
}

void decline_overlapping_targets(struct rule *r)
{
    const struct tensor *target;
    for (int i = 0; (target = target_of(r, i)); i++)
        decline_if(r, overlaps_itself(target), "elements of %s share memory", name_of(r, target));
}

void decline_cast_targets(struct rule *r)
{
    for (int i = 0; i < r->output_count; i++) {
        const struct tensor *target = target_of(r, i);
        decline_if(r, target && r->outputs[i] && target->dtype != r->outputs[i]->dtype,
                   "%s has another dtype than the result", name_of(r, target));
    }
}

void decline_unlike_targets(struct rule *r)
{
    decline_cast_targets(r);
    for (int i = 0; i < r->output_count; i++) {
        const struct tensor *target = target_of(r, i), *result = r->outputs[i];
        decline_if(
            r,
            target && result &&
                !(same_size(target, result) && ints_equal(strides_of(target), strides_of(result))),
            "%s has another size or other strides than the result", name_of(r, target));
    }
}
