#include "core/rule/factors.h"

struct factor *whole(struct rule *r, int64_t size)
{
    struct factor *factor = NEW(r->scope, struct factor, 1);
    *factor = (struct factor){.size = size, .candidate = -1, .earlier = r->last_factor};
    return r->last_factor = factor;
}

struct factor *kept(struct rule *r)
{
    struct factor *factor = whole(r, -1);
    factor->candidate = offer(r, NULL, 0);
    return factor;
}

struct factor *contracted(struct rule *r, enum reduce reduce)
{
    struct factor *factor = kept(r);
    factor->is_contracted = true;
    factor->reduce = reduce;
    return factor;
}

struct factors kept_factors(struct rule *r, int count)
{
    count = count > 0 ? count : 0;
    struct factor **at = NEW(r->scope, struct factor *, count);
    for (int i = 0; i < count; i++)
        at[i] = kept(r);
    return (struct factors){count, at};
}

struct factors joined(struct rule *r, struct factors first, struct factors second)
{
    int count = first.count + second.count;
    struct factor **at = NEW(r->scope, struct factor *, count);
    for (int i = 0; i < count; i++)
        at[i] = i < first.count ? first.at[i] : second.at[i - first.count];
    return (struct factors){count, at};
}

static void split_along(struct rule *r, const struct factor *factor, const struct tensor *tensor,
                        int dim)
{
    if (factor->candidate >= 0)
        place(r, factor->candidate, tensor, split(dim));
}

/* Called before split_along(), which overrides it for the factors that the tensor has. */
static void make_partial(struct rule *r, const struct tensor *tensor)
{
    for (const struct factor *factor = r->last_factor; factor; factor = factor->earlier)
        if (factor->is_contracted)
            place(r, factor->candidate, tensor, partial(factor->reduce));
}

static struct ints factor_sizes(struct rule *r, struct factors factors)
{
    int64_t *size = NEW(r->scope, int64_t, factors.count);
    for (int d = 0; d < factors.count; d++)
        size[d] = factors.at[d]->size;
    return (struct ints){factors.count, size};
}

void input_dims(struct rule *r, const struct tensor *input, struct factors factors)
{
    if (!input)
        return;
    require(r, input->ndim == factors.count, "%s must have %d dimensions, but its size is %s",
            name_of(r, input), factors.count, ints_text(r, sizes_of(input)));
    for (int d = 0; d < factors.count; d++) {
        struct factor *factor = factors.at[d];
        if (factor->size < 0) {
            factor->size = input->size[d];
            factor->source = input;
        }
        require(r, factor->size == input->size[d],
                "%s has size %s, but its dimension %d must be %" PRId64 "%s%s", name_of(r, input),
                ints_text(r, sizes_of(input)), d, factor->size, factor->source ? " to match " : "",
                factor->source ? name_of(r, factor->source) : "");
        split_along(r, factor, input, d);
    }
}

void addend_dims(struct rule *r, const struct tensor *input, struct factors factors)
{
    if (!input)
        return;
    struct ints size = factor_sizes(r, factors);
    kernel_require(r, expands_to(sizes_of(input), size),
                   "%s has size %s, which does not broadcast to %s", name_of(r, input),
                   ints_text(r, sizes_of(input)), ints_text(r, size));
    make_partial(r, input);
    for (int d = 0; d < input->ndim; d++)
        if (input->size[d] != 1)
            split_along(r, factors.at[factors.count - input->ndim + d], input, d);
}

struct tensor *output_dims(struct rule *r, struct factors factors, enum dtype dtype)
{
    struct tensor *out = output(r, factor_sizes(r, factors), dtype);
    make_partial(r, out);
    for (int d = 0; d < factors.count; d++)
        split_along(r, factors.at[d], out, d);
    return out;
}
