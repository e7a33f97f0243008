/* New tensors that are empty or hold one value: of a given size, or like another tensor. Mirrors
 * create_like_single_dim_strategy and new_factory_single_dim_strategy. */
#include "core/meta/local.h"
#include "core/ops/layout/tensor_options.h"
#include "core/ops/layout/views.h"
#include "core/ops/pointwise/elementwise.h"

struct factory_row {
    struct op_row op;
    bool uninitialized;
};

static void check_fill_value(struct rule *r, const struct tensor *out)
{
    static const struct value one = {.kind = VALUE_INT, .integer = 1};
    const struct value *value = named_arg(r, "fill_value");
    if (!ROW(factory_row, r)->uninitialized)
        require_fillable(r, out, is_number(value) ? value : &one);
}

static void sized(struct rule *r)
{
    const struct value *value = named_arg(r, "fill_value");
    enum dtype usual = r->setting->default_dtype;
    if (is_number(value))
        usual = result_type(r, OPERANDS(number_operand(r, value->kind)));
    check_fill_value(r, output_chosen(r, ints_arg(r, 0), usual));
}

static void scalar_tensor(struct rule *r)
{
    require_fillable(r, output_chosen(r, NO_INTS, r->setting->default_dtype), arg(r, 0));
}

static void set_given_strides(struct rule *r, struct tensor *out, struct ints stride)
{
    require(r, stride.count == out->ndim, "size %s and stride %s differ in length",
            ints_text(r, sizes_of(out)), ints_text(r, stride));
    for (int d = 0; d < out->ndim; d++) {
        decline_if(r, stride.at[d] < 0, "stride %s has a negative entry", ints_text(r, stride));
        out->stride[d] = stride.at[d];
    }
}

static void empty_strided(struct rule *r)
{
    set_given_strides(r, output_chosen(r, ints_arg(r, 0), r->setting->default_dtype),
                      ints_arg(r, 1));
}

static void empty_permuted(struct rule *r)
{
    struct tensor *out = output_chosen(r, ints_arg(r, 0), r->setting->default_dtype);
    struct ints layout = ints_arg(r, 1);
    require(r, layout.count == out->ndim, "physical_layout %s does not list %d dimensions",
            ints_text(r, layout), out->ndim);
    wrap_dims(r, layout, out->ndim);
    int order[MAX_DIMS];
    for (int i = 0; i < layout.count; i++) {
        require(r, layout.at[i] >= 0, "physical_layout has a negative entry");
        order[layout.count - 1 - i] = (int)layout.at[i];
    }
    set_order(out, order);
}

void offer_for_like(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    offer_splits(r, all_dims(self->ndim));
    OFFER_PARTIALS(r, SUM_AVG_MIN_MAX, self);
    OFFER(r, {self, partial(REDUCE_PRODUCT)});
}

static void like(struct rule *r)
{
    holds_for_symbols(r);
    const struct tensor *self = tensor_arg(r, 0);
    check_fill_value(r, output_chosen_like(r, self));
    r->sharding.ignores_values = true;
    if (ROW(factory_row, r)->uninitialized)
        offer_outside(r, self->ndim, 0, SUM_AVG_MIN_MAX);
    else
        offer_for_like(r);
}

/* Self lends its dtype and device, and its placements only if the sizes are the same. */
static struct tensor *output_new(struct rule *r)
{
    const struct tensor *self = tensor_arg(r, 0);
    struct tensor *out = output_chosen(r, ints_arg(r, 1), self->dtype);
    const struct tensor *follower = same_size(self, out) ? out : NULL;
    for (int d = 0; d < self->ndim; d++)
        OFFER(r, {self, split(d)}, {follower, split(d)});
    OFFER_PARTIALS(r, SUM_AVG_MIN_MAX, self, ROW(factory_row, r)->uninitialized ? follower : NULL);
    r->sharding.ignores_values = true;
    return out;
}

static void new_sized(struct rule *r)
{
    holds_for_symbols(r);
    check_fill_value(r, output_new(r));
    localize_size_arg(r, 1);
}

static bool pass_local_geometry(struct rule *r, const int64_t *const *local_sizes,
                                struct local_call *local)
{
    (void)local_sizes;
    const struct tensor *out = r->outputs[0];
    bool sharded = false;
    for (int m = 0; m < mesh_of(r, out)->ndim; m++)
        sharded |= is_shard(out->spec.placements[m]);
    int64_t *stride = NEW(r->scope, int64_t, out->ndim);
    local_stride(strides_of(out), out->local_size, stride);
    local->args.at[1].ints = (struct ints){out->ndim, out->local_size};
    local->args.at[2].ints = (struct ints){out->ndim, stride};
    return sharded;
}

static void new_empty_strided(struct rule *r)
{
    set_given_strides(r, output_new(r), ints_arg(r, 2));
    r->sharding.rewrite = pass_local_geometry;
}

#define ANY RARE_DTYPES

static const struct factory_row rows[] = {
    {{"empty.memory_format", sized, .flags = ANY}, .uninitialized = true},
    {.op = {"empty_strided", empty_strided, .flags = ANY}},
    {.op = {"empty_permuted", empty_permuted, .flags = ANY}},
    {.op = {"zeros", sized, .flags = OUT | MAY_OVERLAP | ANY}},
    {.op = {"ones", sized, .flags = OUT | MAY_OVERLAP | ANY}},
    {.op = {"full", sized, .flags = OUT | MAY_OVERLAP | ANY}},
    {.op = {"scalar_tensor", scalar_tensor, .flags = ANY}},
    {{"empty_like", like, .flags = SHARDS | ANY}, .uninitialized = true},
    {.op = {"zeros_like", like, .flags = SHARDS | ANY}},
    {.op = {"ones_like", like, .flags = SHARDS | ANY}},
    {.op = {"full_like", like, .flags = SHARDS | ANY}},
    {{"new_empty", new_sized, .flags = SHARDS | ANY}, .uninitialized = true},
    {{"new_empty_strided", new_empty_strided, .flags = SHARDS | ANY}, .uninitialized = true},
    {.op = {"new_zeros", new_sized, .flags = SHARDS | ANY}},
    {.op = {"new_ones", new_sized, .flags = SHARDS | ANY}},
    {.op = {"new_full", new_sized, .flags = SHARDS | ANY}},
};

FAMILY(factories, rows);
