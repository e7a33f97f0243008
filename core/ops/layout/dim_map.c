/* Mirrors view_groups and propagate_shape_and_sharding. */
#include "core/ops/layout/dim_map.h"

/* Neighbouring input dimensions, and the output dimensions that hold the same elements. Several in
 * `from` are flattened. */
struct dim_link {
    dim_set from, to;
    bool splits; /* the elements are dealt out over `to` */
};

/* An input dimension in no link cannot stay sharded. */
struct dim_map {
    int count;
    struct dim_link links[MAX_DIMS];
};

/* Bit m stands for mesh dimension m. */
typedef uint64_t mesh_set;

static int lowest(uint64_t set)
{
    return __builtin_ctzll(set);
}

static bool several(uint64_t set)
{
    return (set & (set - 1)) != 0;
}

static dim_set before(int dim)
{
    return DIM(dim) - 1;
}

static dim_set after(int dim)
{
    return ~before(dim) & ~DIM(dim);
}

static int64_t product_of(const int64_t *size, dim_set dims)
{
    int64_t product = 1;
    for (; dims; dims &= dims - 1)
        product *= size[lowest(dims)];
    return product;
}

/* Grouping */

/* One side of a reshape, read from the left. */
struct cursor {
    struct ints size;
    int next;
    dim_set group;
    int64_t elements; /* in the group */
};

static bool has_more(const struct cursor *c)
{
    return c->next < c->size.count;
}

static bool next_is_one(const struct cursor *c)
{
    return !has_more(c) || c->size.at[c->next] == 1;
}

static void take(struct cursor *c)
{
    if (!has_more(c))
        return;
    c->group |= DIM(c->next);
    c->elements *= c->size.at[c->next++];
}

/* Grows the smaller group until both are as large. DTensor divides to tell which one that is, and
 * so counts an empty group as the larger one, or divides by zero. */
static void balance(struct rule *r, struct cursor *from, struct cursor *to)
{
    while (from->elements != to->elements && (has_more(from) || has_more(to))) {
        if (!has_more(from) || !has_more(to))
            take(has_more(from) ? from : to);
        else if (from->elements == 0)
            refuse_sharding(r, "DTensor cannot match the sizes of this empty tensor");
        else
            take(to->elements == 0 || to->elements > from->elements ? from : to);
    }
}

/* Links the smallest groups of dimensions that have as many elements, from the left. */
static void link_reshaped(struct rule *r, struct dim_map *map, struct ints from, struct ints to)
{
    dim_set empty = dims_of_size(from, 0), ones = dims_of_size(to, 1);
    struct cursor in = {.size = from}, out = {.size = to};
    while (has_more(&in) || has_more(&out)) {
        in.group = out.group = 0;
        in.elements = out.elements = 1;
        if (next_is_one(&in) != next_is_one(&out)) {
            struct cursor *lone = next_is_one(&in) ? &in : &out;
            if (!has_more(lone))
                refuse_untrue(r, "it would never finish matching the sizes of this empty tensor",
                              "");
            lone->next++;
            continue;
        }
        take(&in);
        take(&out);
        balance(r, &in, &out);
        bool splits = several(out.group);
        struct dim_link link = {in.group & ~empty, splits ? out.group & ~ones : out.group, splits};
        if (link.from && link.to)
            map->links[map->count++] = link;
    }
}

static void link_with_last_split(struct rule *r, struct dim_map *map, int last)
{
    if (last < 0)
        refuse_sharding(r, "self has no dimensions");
    for (int d = 0; d <= last; d++)
        map->links[map->count++] =
            (struct dim_link){DIM(d), d < last ? DIM(d) : DIM(d) | DIM(d + 1), d == last};
}

/* Following shards through one link */

struct shard_mapping {
    struct rule *r;
    const struct tensor *in, *out;
    const struct mesh *mesh;
    bool strict;
    struct placement *kept, *result; /* the input's and the output's, being decided */

    struct dim_link link;
    int first;               /* the outermost input dimension */
    int lead;                /* the one whose shards a split is checked against */
    mesh_set stays;          /* shards that need no gathering */
    mesh_set tolerated;      /* shards that even a strict view may gather */
    dim_set claimed;         /* output dimensions on which a strided shard has become a plain one */
    int64_t local[MAX_DIMS]; /* input sizes, cut by the shards followed so far */
};

static mesh_set shards_on(const struct shard_mapping *p, dim_set dims, bool plain_only)
{
    mesh_set found = 0;
    for (int m = 0; m < p->mesh->ndim; m++) {
        struct placement given = p->in->spec.placements[m];
        if ((plain_only ? given.kind == PLACE_SHARD : is_shard(given)) && has_dim(dims, given.dim))
            found |= DIM(m);
    }
    return found;
}

static dim_set plainly_sharded_dims(const struct shard_mapping *p)
{
    dim_set dims = 0;
    for (mesh_set left = shards_on(p, p->link.from, true); left; left &= left - 1)
        dims |= DIM(p->in->spec.placements[lowest(left)].dim);
    return dims;
}

static bool divides(const struct shard_mapping *p, int m, int64_t size)
{
    return size % p->mesh->shape[m] == 0;
}

static void let_stay(struct shard_mapping *p, mesh_set shards, bool stays)
{
    p->stays = stays ? p->stays | shards : p->stays & ~shards;
}

static _Noreturn void refuse_shard(const struct shard_mapping *p, int m, const char *why)
{
    refuse_sharding(p->r, "dimension %d of self is sharded on mesh dimension %d, and %s",
                    p->in->spec.placements[m].dim, m, why);
}

/* The split factor that a shard of the output dimension `part` had while it was flattened, or 0. */
static int64_t flattened_factor(const struct shard_mapping *p, int part, int m,
                                const struct placement *placements)
{
    int64_t factor = product_of(p->out->size, p->link.to & before(part));
    for (int earlier = 0; earlier < m; earlier++)
        if (is_shard(placements[earlier]) && placements[earlier].dim == placements[m].dim)
            factor = divides(p, earlier, factor) ? factor / p->mesh->shape[earlier] : 0;
    return factor;
}

/* Only a dimension's first plain shard is looked at, and it decides for the others. */
static void admit_flattened(struct shard_mapping *p)
{
    for (dim_set left = plainly_sharded_dims(p); left; left &= left - 1) {
        int dim = lowest(left), m = lowest(shards_on(p, DIM(dim), true));
        bool even = divides(p, m, p->in->size[dim]);
        if (p->strict && !even && (p->link.from & after(dim)))
            refuse_shard(p, m, "uneven shards cannot be flattened");
        let_stay(p, shards_on(p, DIM(dim), false), p->strict || (even && dim == p->first));
    }
    if (p->link.splits) {
        p->tolerated |= shards_on(p, p->link.from & after(p->first), true);
        let_stay(p, p->tolerated, false);
    }
}

static void admit_outermost_part(struct shard_mapping *p, int part)
{
    for (mesh_set left = shards_on(p, DIM(p->lead), false); left; left &= left - 1)
        let_stay(p, DIM(lowest(left)), divides(p, lowest(left), p->out->size[part]));
    mesh_set plain = shards_on(p, DIM(p->lead), true);
    if (p->strict && plain && !has_dim(p->stays, lowest(plain)))
        refuse_shard(p, lowest(plain), "cannot be split into uneven shards");
}

/* The strided shard that undoes its flattening on this part, or -1. A plain one hides the rest. */
static int strided_shard_of_part(const struct shard_mapping *p, int part, mesh_set unmatched)
{
    const struct placement *given = p->in->spec.placements;
    for (; unmatched && given[lowest(unmatched)].kind != PLACE_SHARD; unmatched &= unmatched - 1) {
        int m = lowest(unmatched);
        if (flattened_factor(p, part, m, given) == given[m].split_factor)
            return m;
    }
    return -1;
}

static void admit_split(struct shard_mapping *p)
{
    mesh_set unmatched = shards_on(p, DIM(p->lead), false);
    for (dim_set left = p->link.to; left; left &= left - 1) {
        int part = lowest(left);
        /* DTensor looks at the flattening anew for each part, and forgets what it had found. */
        if (several(p->link.from))
            admit_flattened(p);
        if (left == p->link.to)
            admit_outermost_part(p, part);
        int m = strided_shard_of_part(p, part, unmatched);
        if (m < 0)
            continue;
        bool fits = !several(left) || divides(p, m, p->out->size[part]);
        if (p->strict && !fits)
            refuse_shard(p, m, "cannot be split into uneven shards");
        let_stay(p, DIM(m), fits);
        unmatched &= ~DIM(m);
    }
}

/* The output dimensions that a shard of this input dimension can go to. */
static dim_set destinations(const struct shard_mapping *p, int dim)
{
    if (!p->link.splits)
        return dim == p->lead || has_dim(plainly_sharded_dims(p), dim) ? p->link.to : 0;
    if (dim != p->lead)
        return 0;
    return (dim == p->first ? p->link.to : DIM(lowest(p->link.to))) & ~p->claimed;
}

static struct placement flatten_plain(const struct shard_mapping *p, int m)
{
    int dim = p->kept[m].dim, to = lowest(p->link.to);
    mesh_set inner = shards_on(p, p->link.from & ~before(dim), false) & p->stays & after(m);
    if (inner && !divides(p, m, p->local[dim]))
        refuse_shard(p, m, "uneven shards cannot be flattened");
    if (dim == p->first)
        return shard(to);
    int64_t factor = product_of(p->local, p->link.from & before(dim));
    if (factor == 0)
        refuse_shard(p, m, "the split factor would be 0");
    return strided_shard(to, factor);
}

static struct placement follow_plain(const struct shard_mapping *p, int m, dim_set open)
{
    if (!p->link.splits)
        return several(p->link.from) ? flatten_plain(p, m) : shard(lowest(open));
    if (p->kept[m].dim != p->first || (several(open) && !has_dim(open, lowest(p->link.to))))
        refuse_shard(p, m, "no dimension of the result can take that shard");
    return shard(lowest(open));
}

/* The first open part whose slices lie whole in the runs that a strided shard holds, or -1. */
static int part_within_runs(const struct shard_mapping *p, int m, dim_set open)
{
    struct placement given = p->kept[m];
    int64_t size = p->in->size[given.dim], share = size / p->mesh->shape[m];
    if (!divides(p, m, size) || share % given.split_factor)
        return -1;
    int64_t run =
        share / given.split_factor * product_of(p->in->size, p->link.from & after(given.dim));
    for (; open; open &= open - 1) {
        int64_t slice = product_of(p->out->size, p->link.to & after(lowest(open)));
        if (slice == 0)
            refuse_shard(p, m, "the tensor is empty");
        if (run >= slice && run % slice == 0)
            return lowest(open);
    }
    return -1;
}

static struct placement follow_strided(struct shard_mapping *p, int m, dim_set open)
{
    int64_t factor = p->kept[m].split_factor;
    if (!p->link.splits)
        return strided_shard(lowest(open), factor);
    for (dim_set left = open; left; left &= left - 1) {
        if (flattened_factor(p, lowest(left), m, p->kept) == factor) {
            p->claimed |= DIM(lowest(left));
            return shard(lowest(left));
        }
    }
    int part = part_within_runs(p, m, open);
    if (part < 0 && p->strict)
        refuse_shard(p, m, "its split factor fits no dimension of the result");
    return strided_shard(part < 0 ? lowest(open) : part, factor);
}

static void follow_link(struct shard_mapping *p, struct dim_link link)
{
    mesh_set shards = shards_on(p, link.from, false);
    if (!shards)
        return;
    p->link = link;
    p->claimed = 0;
    p->stays |= shards;
    p->first = p->lead = lowest(link.from);
    if (p->strict && plainly_sharded_dims(p))
        p->lead = lowest(plainly_sharded_dims(p));
    if (link.splits)
        admit_split(p);
    else if (several(link.from))
        admit_flattened(p);

    for (mesh_set left = shards & p->stays; left; left &= left - 1) {
        int m = lowest(left);
        p->kept[m] = p->in->spec.placements[m];
        dim_set open = destinations(p, p->kept[m].dim);
        if (!open)
            refuse_shard(p, m, "no dimension of the result can take that shard");
        bool plain = p->kept[m].kind == PLACE_SHARD;
        p->result[m] = plain ? follow_plain(p, m, open) : follow_strided(p, m, open);
        p->local[p->kept[m].dim] /= p->mesh->shape[m];
    }
}

void map_reshaped(struct rule *r, struct ints from, struct ints to, enum view_strictness strictness,
                  struct placement *kept, struct placement *result)
{
    const struct tensor *in = r->call->tensors[0], *out = r->outputs[0];
    struct shard_mapping p = {
        r, in, out, mesh_of(r, in), strictness == MUST_STAY, kept, .result = result};
    for (int d = 0; d < in->ndim; d++)
        p.local[d] = in->size[d];

    struct dim_map map = {0};
    if (strictness == SPLITS_LAST)
        link_with_last_split(r, &map, from.count - 2);
    else
        link_reshaped(r, &map, from, to);
    for (int i = 0; i < map.count; i++)
        follow_link(&p, map.links[i]);
    for (int m = 0; m < p.mesh->ndim; m++) {
        if (!is_shard(in->spec.placements[m]))
            kept[m] = result[m] = in->spec.placements[m];
        else if (p.strict && !has_dim(p.stays | p.tolerated, m))
            refuse_shard(&p, m, "the view would have to gather it");
    }
}
