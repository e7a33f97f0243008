#include "core/ops/layout/regrouping.h"

#include "core/meta/local.h"

/* A MaskP's mask has the leading dimensions of its tensor, and no view is applied to it. */
static void reduce_masks(struct rule *r, bool keeps_leading_dims)
{
    const struct tensor *in = r->call->tensors[0], *out = r->outputs[0];
    for (int d = 0; d < in->ndim - 1 && keeps_leading_dims; d++)
        keeps_leading_dims = out->ndim >= in->ndim && in->size[d] == out->size[d];
    for (int m = 0; m < mesh_of(r, in)->ndim && !keeps_leading_dims; m++)
        if (in->spec.placements[m].kind == PLACE_MASK_PARTIAL)
            untrue_unless(r, in, REPLICATED_ONLY, 0,
                          "the mask of a sharded lookup would no longer fit its result");
}

void follow_dims(struct rule *r, const int *destination)
{
    if (!is_sharded(r))
        return;
    const struct tensor *in = r->call->tensors[0];
    struct placement *kept = decide(r, in, false), *result = decide(r, r->outputs[0], false);
    for (int m = 0; m < mesh_of(r, in)->ndim; m++) {
        struct placement given = in->spec.placements[m];
        if (is_shard(given) && destination[given.dim] == NO_DIM)
            continue;
        kept[m] = result[m] = given;
        if (is_shard(given))
            result[m].dim = destination[given.dim];
    }
    bool stay = true;
    for (int d = 0; d < in->ndim - 1; d++)
        stay = stay && destination[d] == d;
    reduce_masks(r, stay);
}

/* Which rank gets element i of a flattened tensor: i % slice % period / run. */
struct cut {
    int64_t slice, period, run;
};

static int64_t divide_up(int64_t size, int64_t divisor)
{
    return size / divisor + (size % divisor != 0);
}

static struct cut cut_of(const struct shape *shape, struct placement placement, int64_t ranks)
{
    int64_t inner = 1, size = shape->size[placement.dim];
    for (int d = placement.dim + 1; d < shape->ndim; d++)
        inner *= shape->size[d];
    int64_t group = placement.kind == PLACE_SHARD ? size : divide_up(size, placement.split_factor);
    if (group == 1)
        return (struct cut){0};
    return (struct cut){(size % group ? size : group) * inner, group * inner,
                        divide_up(group, ranks) * inner};
}

/* One side of a reshape, cut along the mesh dimensions so far. */
struct side {
    struct shape shape;
    const struct placement *placements;
};

static struct side part_of(struct side side, int m, int64_t ranks, int64_t rank)
{
    struct mesh line = {1, {ranks}, .coordinate = {rank}};
    local_size(&line, side.placements + m, shape_sizes(&side.shape), side.shape.size);
    return side;
}

/* Whether every rank holds the same elements on both sides, up to mesh dimension `end`. */
static bool cuts_alike(const struct mesh *mesh, const struct side *in, const struct side *out,
                       int m, int end)
{
    while (m < end && (!is_shard(in->placements[m]) || mesh->shape[m] == 1))
        m++;
    if (m == end || dims_of_size(shape_sizes(&in->shape), 0))
        return true;
    int64_t ranks = mesh->shape[m];
    struct cut from = cut_of(&in->shape, in->placements[m], ranks),
               to = cut_of(&out->shape, out->placements[m], ranks);
    if (from.slice != to.slice || from.period != to.period || from.run != to.run)
        return false;

    /* Parts get shorter only after the last full run, in a whole period and in a last, short one.
     */
    int64_t full = from.run ? from.period / from.run : 1,
            rest = from.run ? from.slice % from.period / from.run : 0;
    const int64_t changes[] = {0, rest, rest ? rest + 1 : 0, full};
    for (int i = 0; i < 4; i++) {
        if (i && (!changes[i] || changes[i] >= ranks))
            continue;
        struct side in_part = part_of(*in, m, ranks, changes[i]),
                    out_part = part_of(*out, m, ranks, changes[i]);
        if (!cuts_alike(mesh, &in_part, &out_part, m + 1, end))
            return false;
    }
    return true;
}

struct reshape {
    struct rule *r;
    const struct mesh *mesh;
    enum view_strictness strictness;
    struct placement *kept, *result;
    struct side in, out;
};

/* Finds the shard of the output that holds the same elements as the input's along `m`. */
static bool find_same_cut(struct reshape *s, int m)
{
    struct side in = s->in, out = s->out;
    for (int earlier = 0; earlier < m; earlier++) {
        in = part_of(in, earlier, s->mesh->shape[earlier], 0);
        out = part_of(out, earlier, s->mesh->shape[earlier], 0);
    }
    if (dims_of_size(shape_sizes(&in.shape), 0))
        return false;
    int64_t period = cut_of(&in.shape, s->kept[m], s->mesh->shape[m]).period, slice = 1;
    for (int d = out.shape.ndim - 1; d >= 0 && period; d--) {
        slice *= out.shape.size[d];
        if (slice % period)
            continue;
        s->result[m] = slice == period ? shard(d) : strided_shard(d, slice / period);
        bool is_plain = slice == period;
        /* DTensor cannot move every strided shard, so few new ones are made. */
        return (is_plain ||
                (s->kept[m].kind == PLACE_SHARD &&
                 has_even_shards(s->mesh, s->result, shape_sizes(&s->out.shape), DIM(d)))) &&
               cuts_alike(s->mesh, &s->in, &s->out, 0, m + 1);
    }
    return false;
}

static void keep_what_fits(struct reshape *s)
{
    const struct spec *given = &s->r->call->tensors[0]->spec;
    memset(s->result, 0, s->mesh->ndim * sizeof *s->result);
    for (int m = 0; m < s->mesh->ndim; m++) {
        s->kept[m] = s->result[m] = given->placements[m];
        bool is_order =
            s->kept[m].kind == PLACE_STRIDED_SHARD && given->strided_as_order && s->mesh->ndim > 1;
        if (is_shard(s->kept[m]) && (is_order || !find_same_cut(s, m)))
            s->kept[m] = s->result[m] = replicate();
    }
}

static void ask_dtensor(struct scope *scope, void *context)
{
    struct reshape *s = context;
    (void)scope;
    map_reshaped(s->r, shape_sizes(&s->in.shape), shape_sizes(&s->out.shape), s->strictness,
                 s->kept, s->result);
}

void follow_elements(struct rule *r, struct ints from, enum view_strictness strictness)
{
    if (!is_sharded(r))
        return;
    const struct tensor *in = r->call->tensors[0], *out = r->outputs[0];
    struct reshape s;
    s.r = r;
    s.mesh = mesh_of(r, in);
    s.strictness = strictness;
    s.in.placements = s.kept = decide(r, in, false);
    s.out.placements = s.result = decide(r, out, false);
    s.in.shape.ndim = s.out.shape.ndim = 0;
    shape_add_all(r, &s.in.shape, from);
    shape_add_all(r, &s.out.shape, sizes_of(out));
    reduce_masks(r, true);

    if (!scope_try(r->scope, ask_dtensor, &s)) {
        const struct error *error = &r->scope->error;
        if (error->code != ERROR_NO_SHARDING)
            scope_refail(r->scope, "%s", "");
        depart(r, error->corrected ? DTENSOR_ERRS : DTENSOR_REFUSES,
               error->corrected ? error->corrected
                                : "DTensor cannot view these shards under the new size");
    } else if (cuts_alike(s.mesh, &s.in, &s.out, 0, s.mesh->ndim)) {
        return;
    } else {
        depart(r, DTENSOR_ERRS,
               "a rank's shard of the result would not hold the elements of its shard of self");
        r->sharding.untrue = r->sharding.decided;
        r->sharding.decided = NULL;
        s.in.placements = s.kept = decide(r, in, false);
        s.out.placements = s.result = decide(r, out, false);
    }
    keep_what_fits(&s);
}
