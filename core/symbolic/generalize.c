#include "core/symbolic/generalize.h"

#include <math.h>

/* Each function takes the same part of all replies: that at the hints, then one for each coding. */
enum { VERSIONS = 1 + PRIME_SETS };
_Static_assert(VERSIONS == 3, "EACH lists them");
/* NOLINTBEGIN(bugprone-macro-parentheses): `member` is no expression */
#define EACH(type, parts, member) \
    ((type[]){(parts)[0] member, (parts)[1] member, (parts)[2] member})
/* NOLINTEND(bugprone-macro-parentheses) */

struct generalizing {
    struct scope *scope;
    struct size_codes *codes;
    const struct setting *setting;
    struct reply *reply;
};

static void require_alike(const struct generalizing *g, bool alike)
{
    if (!alike)
        scope_fail(g->scope, ERROR_UNSUPPORTED, "the answer at the hints is a special case");
}

static bool find_expression(struct generalizing *g, const int64_t *numbers, struct polynomial *p)
{
    for (g->codes->prime_set = 0; g->codes->prime_set < PRIME_SETS; g->codes->prime_set++) {
        struct polynomial own = decoded(g->codes, numbers[1 + g->codes->prime_set]);
        if (g->codes->prime_set && !polynomials_equal(p, &own))
            return false;
        *p = own;
    }
    return hint_of(g->codes->env, p) == numbers[0];
}

static struct polynomial expression_of(struct generalizing *g, const int64_t *numbers)
{
    struct polynomial p;
    require_alike(g, find_expression(g, numbers, &p));
    return p;
}

/* As a reply's tensors hold it. */
static int64_t extent_of(struct generalizing *g, struct polynomial p)
{
    if (is_constant(&p))
        return constant_term(&p);
    const struct shape_env *env = g->codes->env;
    struct reply *reply = g->reply;
    reply->symbols =
        scope_grow(g->scope, reply->symbols, reply->symbol_count, sizeof *reply->symbols);
    const char *text = polynomial_text(env, &p);
    int64_t hint = hint_of(env, &p), least = (int64_t)fmaxl(0, range_of(env, &p).least);
    reply->symbols[reply->symbol_count] =
        (struct symbol){least, -1, TEXT(text), !is_unbacked(env, &p), hint};
    return -1 - reply->symbol_count++;
}

static void require_same_spec(const struct generalizing *g, struct spec a, struct spec b)
{
    require_alike(g, a.mesh == b.mesh && !a.placements == !b.placements);
    for (int m = 0; a.placements && m < g->setting->meshes[a.mesh].ndim; m++)
        require_alike(g, same_placement(a.placements[m], b.placements[m]));
}

/* An uneven shard's size is no polynomial. */
static const int64_t *local_size_of(struct generalizing *g, struct tensor *const *tensors)
{
    struct polynomial p;
    for (int d = 0; d < tensors[0]->ndim; d++)
        if (!find_expression(g, EACH(int64_t, tensors, ->local_size[d]), &p))
            return NULL;
    int64_t *local = NEW(g->scope, int64_t, tensors[0]->ndim);
    for (int d = 0; d < tensors[0]->ndim; d++)
        local[d] = extent_of(g, expression_of(g, EACH(int64_t, tensors, ->local_size[d])));
    return local;
}

static struct tensor *general_tensor(struct generalizing *g, struct tensor *const *tensors)
{
    struct tensor *out = NEW(g->scope, struct tensor, 1);
    *out = *tensors[0];
    for (int i = 1; i < VERSIONS; i++) {
        const struct tensor *other = tensors[i];
        require_alike(g, other->ndim == out->ndim && other->dtype == out->dtype &&
                             other->id == out->id && other->storage == out->storage);
        require_same_spec(g, other->spec, out->spec);
    }
    out->size = NEW(g->scope, int64_t, out->ndim);
    out->stride = NEW(g->scope, int64_t, out->ndim);
    for (int d = 0; d < out->ndim; d++) {
        struct polynomial size = expression_of(g, EACH(int64_t, tensors, ->size[d]));
        if (!is_constant(&size))
            guard_at_least(g->codes->env, size, 2);
        out->size[d] = extent_of(g, size);
        out->stride[d] = extent_of(g, expression_of(g, EACH(int64_t, tensors, ->stride[d])));
    }
    if (out->local_size)
        out->local_size = local_size_of(g, tensors);
    else
        out->storage_offset =
            extent_of(g, expression_of(g, EACH(int64_t, tensors, ->storage_offset)));
    return out;
}

static struct value general_integer(struct generalizing *g, const int64_t *numbers)
{
    struct polynomial p = expression_of(g, numbers);
    if (is_constant(&p))
        return (struct value){.kind = VALUE_INT, .integer = numbers[0]};
    const char *text = polynomial_text(g->codes->env, &p);
    return (struct value){.kind = VALUE_SYMBOL, .text = TEXT(text)};
}

static struct value general_integers(struct generalizing *g, const struct ints *lists)
{
    require_alike(g, lists[1].count == lists[0].count && lists[2].count == lists[0].count);
    struct values list = {lists[0].count, NEW(g->scope, struct value, lists[0].count)};
    for (int i = 0; i < list.count; i++)
        list.at[i] = general_integer(g, EACH(int64_t, lists, .at[i]));
    return (struct value){.kind = VALUE_LIST, .list = list};
}

static struct values general_values(struct generalizing *g, const struct values *lists,
                                    bool are_outputs)
{
    require_alike(g, lists[1].count == lists[0].count && lists[2].count == lists[0].count);
    struct values list = {lists[0].count, NEW(g->scope, struct value, lists[0].count)};
    for (int i = 0; i < list.count; i++) {
        const struct value *values = EACH(struct value, lists, .at[i]);
        enum value_kind kind = values[0].kind;
        require_alike(g, values[1].kind == kind && values[2].kind == kind);
        list.at[i] = values[0];
        if (kind == VALUE_TENSOR && are_outputs)
            list.at[i].tensor = general_tensor(g, EACH(struct tensor *, values, .tensor));
        else if (kind == VALUE_INT)
            list.at[i] = general_integer(g, EACH(int64_t, values, .integer));
        else if (kind == VALUE_INTS)
            list.at[i] = general_integers(g, EACH(struct ints, values, .ints));
    }
    return list;
}

void generalize(struct size_codes *codes, const struct setting *setting,
                const struct reply coded[PRIME_SETS], struct reply *reply)
{
    const struct reply *replies[VERSIONS] = {codes->at_hints, &coded[0], &coded[1]};
    struct generalizing g = {codes->env->scope, codes, setting, reply};
    *reply = *codes->at_hints;
    for (int i = 1; i < VERSIONS; i++) {
        require_alike(&g, replies[i]->correction.departure <= reply->correction.departure &&
                              !replies[i]->local_call.op == !reply->local_call.op &&
                              !replies[i]->changed.count);
        for (int slot = 0; slot < reply->input_count; slot++)
            require_same_spec(&g, replies[i]->inputs[slot], reply->inputs[slot]);
    }
    reply->outputs = general_values(&g, EACH(struct values, replies, ->outputs), true);
    reply->local_call.args =
        general_values(&g, EACH(struct values, replies, ->local_call.args), false);
}
