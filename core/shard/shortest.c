/* Dijkstra's search, in which the first to come wins a tie. Most moves are free, so only the paid
 * ones wait in a queue. A node is made once its distance is known, and the nodes are thus in the
 * order in which to leave them. */
#include "core/shard/shortest.h"

#include "core/shard/placements.h"
#include "core/shard/queue.h"

enum {
    REPLICATED = 0,  /* the palette starts with Replicate, */
    FIRST_SHARD = 1, /* then the plain shard of each dimension */
    MOST_COLOURS = FIRST_SHARD + MAX_DIMS + MAX_SET_SIZE + REDUCE_COUNT + 2 * MAX_MESH_DIMS,
    NODE_BITS = 24,
    FIRST_CAPACITY = 64,
    GROWTH = 4,
    SLOTS_PER_NODE = 2,
    EDGE_UNITS = 2,
    NODE_UNITS = 30,
};

/* An arrangement, packed. */
struct state {
    uint64_t colours; /* a byte for each mesh dimension: an index into the palette */
    uint32_t depths;  /* four bits for each */
} __attribute__((packed));

struct node {
    struct state state;
    unsigned parent : NODE_BITS;
    /* The mesh dimensions along which an earlier node has the same moves, at no greater cost. */
    unsigned covered : MAX_MESH_DIMS;
};

struct explorer {
    struct budget *budget;
    const struct topology *topology;
    int64_t bytes;
    int tensor_ndim;

    int colour_count;
    struct placement *palette;
    uint8_t reductions[MAX_MESH_DIMS];
    dim_set free_sums;
    uint8_t partials[REDUCE_COUNT]; /* colours, as are the strided shards */
    int strided_count;
    uint8_t strided[MAX_SET_SIZE];

    double distance; /* of the nodes that are not yet left */
    int left_count, node_count, node_capacity;
    struct node *nodes;
    int *index; /* open addressing; a node's number plus one */

    struct queue queue;
    struct line **lines; /* by the set of mesh dimensions that cut the piece: two for each */
};

void arrange(const struct placement *placements, int mesh_ndim, struct arrangement *arrangement)
{
    *arrangement = (struct arrangement){0};
    for (int m = 0; m < mesh_ndim; m++) {
        arrangement->placements[m] = placements[m];
        for (int outer = 0; outer < m && is_shard(placements[m]); outer++)
            if (is_shard(placements[outer]) && placements[outer].dim == placements[m].dim)
                arrangement->depth[m]++;
    }
}

void terrain_for(const struct tensor *tensor, int mesh_ndim, const struct arrangement *start,
                 const struct placement *goal, const struct placement *strided, int strided_count,
                 struct terrain *terrain)
{
    memset(terrain, 0, offsetof(struct terrain, strided));
    terrain->bytes = numel(tensor) * dtype_bytes(tensor->dtype);
    terrain->tensor_ndim = tensor->ndim;
    terrain->start = *start;

    /* DTensor also tries partials that the goal lacks, but those are never on a shortest path. */
    for (int m = 0; m < mesh_ndim; m++) {
        if (goal[m].kind == PLACE_PARTIAL)
            terrain->reductions[m] = (uint8_t)(1U << goal[m].reduce);
        if (same_placement(goal[m], partial(REDUCE_SUM)))
            terrain->free_sums |= DIM(m);
    }
    terrain->strided_count = strided_count;
    memcpy(terrain->strided, strided, strided_count * sizeof *strided);
}

size_t terrain_size(const struct terrain *terrain)
{
    return offsetof(struct terrain, strided) + terrain->strided_count * sizeof *terrain->strided;
}

static int colour_at(uint64_t colours, int m)
{
    return (int)(colours >> 8 * m & 0xff);
}

static int depth_at(struct state state, int m)
{
    return (int)(state.depths >> 4 * m & 0xf);
}

static struct state with(struct state state, int m, int colour, int depth)
{
    return (struct state){
        (state.colours & ~((uint64_t)0xff << 8 * m)) | (uint64_t)colour << 8 * m,
        (state.depths & ~(0xfU << 4 * m)) | (unsigned)depth << 4 * m,
    };
}

static int colour_of(struct explorer *e, struct placement placement)
{
    if (placement.kind == PLACE_SHARD && placement.dim < e->tensor_ndim)
        return FIRST_SHARD + placement.dim;
    if (placement.kind == PLACE_REPLICATE)
        return REPLICATED;
    return intern_placement(e->palette, &e->colour_count, placement);
}

static struct state pack(struct explorer *e, const struct arrangement *arrangement)
{
    struct state state = {0};
    for (int m = 0; m < e->topology->ndim; m++)
        state = with(state, m, colour_of(e, arrangement->placements[m]), arrangement->depth[m]);
    return state;
}

/* Nodes */

static inline int *index_slot(const struct explorer *e, struct state state)
{
    uint64_t hash = state.colours * 0x9e3779b97f4a7c15U + state.depths * 0xc2b2ae3d27d4eb4fU;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15U >> 32;
    for (;; hash++) {
        int *slot = &e->index[hash & (SLOTS_PER_NODE * (uint64_t)e->node_capacity - 1)];
        if (!*slot)
            return slot;
        const struct state *held = &e->nodes[*slot - 1].state;
        if (held->colours == state.colours && held->depths == state.depths)
            return slot;
    }
}

static void make_room_for_nodes(struct explorer *e)
{
    if (e->node_capacity == 1 << NODE_BITS)
        budget_exceeded(e->budget);
    const struct node *old = e->nodes;
    e->node_capacity = old ? GROWTH * e->node_capacity : FIRST_CAPACITY;
    e->nodes = NEW(e->budget->scope, struct node, e->node_capacity);
    e->index = NEW(e->budget->scope, int, (size_t)SLOTS_PER_NODE * e->node_capacity);
    for (int i = 0; old && i < e->node_count; i++) {
        e->nodes[i] = old[i];
        *index_slot(e, old[i].state) = i + 1;
    }
}

/* The first to reach a state becomes its parent. */
static inline struct node *reach(struct explorer *e, struct state state, int parent)
{
    budget_spend(e->budget, EDGE_UNITS);
    if (e->node_count == e->node_capacity)
        make_room_for_nodes(e);
    int *slot = index_slot(e, state);
    if (!*slot) {
        budget_spend(e->budget, NODE_UNITS);
        e->nodes[e->node_count] = (struct node){.state = state, .parent = parent};
        *slot = ++e->node_count;
    }
    return &e->nodes[*slot - 1];
}

/* Edges. Each set of mesh dimensions is a mask. */

/* A node, unpacked. */
struct origin {
    int node;
    struct state state;
    unsigned replicated, partial, plain, strided;
    dim_set cut;
    uint8_t cuts[MAX_DIMS];      /* how many mesh dimensions cut each tensor dimension, */
    uint8_t innermost[MAX_DIMS]; /* and the last of them: only it can move */
};

#define EACH_BIT(bit, mask)                                                             \
    for (uint64_t rest_ = (mask), bit; rest_ && ((bit) = __builtin_ctzll(rest_), true); \
         rest_ &= rest_ - 1)

static const struct placement *placement_at(const struct explorer *e, const struct origin *o, int m)
{
    return &e->palette[colour_at(o->state.colours, m)];
}

static inline void unpack(const struct explorer *e, int node, struct origin *o)
{
    struct state state = e->nodes[node].state;
    unsigned of_kind[PLACE_SPLIT] = {0};
    o->node = node;
    o->state = state;
    o->cut = 0;
    memset(o->cuts, 0, sizeof o->cuts);
    for (int m = 0; m < e->topology->ndim; m++) {
        const struct placement *at = placement_at(e, o, m);
        of_kind[at->kind] |= 1U << m;
        if (is_shard(*at) && depth_at(state, m) >= o->cuts[at->dim]) {
            o->cuts[at->dim] = (uint8_t)(depth_at(state, m) + 1);
            o->innermost[at->dim] = (uint8_t)m;
            o->cut |= DIM(at->dim);
        }
    }
    o->replicated = of_kind[PLACE_REPLICATE];
    o->plain = of_kind[PLACE_SHARD];
    o->strided = of_kind[PLACE_STRIDED_SHARD];
    o->partial = of_kind[PLACE_PARTIAL] | of_kind[PLACE_NORM_PARTIAL] | of_kind[PLACE_MASK_PARTIAL];
}

static struct state replicated_on(struct state state, int m)
{
    return with(state, m, REPLICATED, 0);
}

static void go_to_shards(struct explorer *e, const struct origin *o, int m)
{
    /* From a partial they cost more than they do from one another. */
    unsigned covered = ~o->partial & 1U << m;
    int from = colour_at(o->state.colours, m);
    for (int d = 0; d < e->tensor_ndim; d++)
        if (FIRST_SHARD + d != from)
            reach(e, with(o->state, m, FIRST_SHARD + d, o->cuts[d]), o->node)->covered |= covered;
}

static void go_to_strided(struct explorer *e, const struct origin *o, int m)
{
    for (int i = 0; i < e->strided_count; i++) {
        int colour = e->strided[i], depth = o->cuts[e->palette[colour].dim];
        reach(e, with(o->state, m, colour, depth), o->node)->covered |= 1U << m;
    }
}

static bool commutes_with_partials(const struct explorer *e, const struct origin *o, int reduce)
{
    EACH_BIT (m, o->partial)
        if (!reductions_commute(*placement_at(e, o, (int)m), partial(reduce)))
            return false;
    return true;
}

static void go_to_partials(struct explorer *e, const struct origin *o, int m)
{
    EACH_BIT (reduce, e->reductions[m])
        if (commutes_with_partials(e, o, (int)reduce))
            reach(e, with(o->state, m, e->partials[reduce], 0), o->node)->covered |= 1U << m;
}

/* In DTensor's order. */
static void take_free_moves(struct explorer *e, const struct origin *o, unsigned covered)
{
    EACH_BIT (m, o->replicated)
        go_to_shards(e, o, (int)m);
    EACH_BIT (m, o->replicated)
        go_to_partials(e, o, (int)m);
    EACH_BIT (d, o->strided & ~covered ? o->cut : 0)
        if (has_dim(o->strided & ~covered, o->innermost[d]))
            reach(e, replicated_on(o->state, o->innermost[d]), o->node);
    EACH_BIT (m, o->replicated)
        go_to_strided(e, o, (int)m);
    /* Free in the search, although a route that has this move is then charged infinity. */
    EACH_BIT (d, e->free_sums ? o->cut : 0)
        if (has_dim(o->plain & e->free_sums, o->innermost[d]))
            reach(e, with(o->state, o->innermost[d], e->partials[REDUCE_SUM], 0), o->node);
}

/* The mesh dimensions on which a collective may be the first to reach something. */
static unsigned worth_paying(const struct explorer *e, const struct origin *o, unsigned covered)
{
    unsigned worth = 0;
    EACH_BIT (d, o->cut)
        worth |= o->plain & 1U << o->innermost[d];
    /* To undo a partial that the path has made only adds cost, unless it saved a collective. */
    uint64_t changes = o->state.colours ^ e->nodes[0].state.colours;
    EACH_BIT (m, o->partial)
        if (has_dim(e->free_sums, (int)m) || !colour_at(changes, (int)m))
            worth |= 1U << m;
    worth &= ~covered;
    /* From Replicate, all the rest is free. */
    EACH_BIT (m, worth)
        if (*index_slot(e, replicated_on(o->state, (int)m)))
            worth &= ~(1U << m);
    return worth;
}

static struct line *make_lines(struct explorer *e, unsigned cutting)
{
    const struct topology *topology = e->topology;
    budget_spend(e->budget, (int64_t)sizeof(struct line) * topology->ndim);
    int64_t pieces = 1;
    EACH_BIT (m, cutting)
        pieces *= topology->links[m].devices;
    struct line *lines = NEW(e->budget->scope, struct line, (size_t)2 * topology->ndim);
    for (int i = 0; i < 2 * topology->ndim; i++) {
        int m = i / 2;
        bool to_shards = i % 2;
        double gib = piece_gib(e->bytes, pieces);
        double cost =
            move_cost(&topology->links[m], has_dim(cutting, m) ? shard(0) : partial(REDUCE_SUM),
                      to_shards ? shard(1) : replicate(), &gib);
        lines[i] = (struct line){.cost = cost, .mesh_dim = m, .to_shards = to_shards};
    }
    return lines;
}

static void queue_collective(struct explorer *e, const struct origin *o, int m, bool to_shards)
{
    unsigned cutting = o->plain | o->strided;
    if (!e->lines[cutting])
        e->lines[cutting] = make_lines(e, cutting);
    queue_push(&e->queue, &e->lines[cutting][2 * m + to_shards], o->node, e->distance);
}

/* In DTensor's order. */
static void queue_collectives(struct explorer *e, const struct origin *o, unsigned worth)
{
    EACH_BIT (d, o->cut)
        if (has_dim(worth, o->innermost[d]))
            queue_collective(e, o, o->innermost[d], true);
    EACH_BIT (d, o->cut)
        if (has_dim(worth, o->innermost[d]))
            queue_collective(e, o, o->innermost[d], false);
    EACH_BIT (m, worth & o->partial)
        queue_collective(e, o, (int)m, false);
    EACH_BIT (m, worth & o->partial)
        queue_collective(e, o, (int)m, true);
}

static void leave(struct explorer *e, int node)
{
    unsigned covered = e->nodes[node].covered;
    struct origin o;
    unpack(e, node, &o);
    take_free_moves(e, &o, covered);
    unsigned worth = worth_paying(e, &o, covered);
    if (worth)
        queue_collectives(e, &o, worth);
}

static void pay(struct explorer *e, struct waiting collective)
{
    e->distance = collective.distance;
    int m = collective.line->mesh_dim;
    struct state replicated = replicated_on(e->nodes[collective.node].state, m);
    if (!collective.line->to_shards) {
        reach(e, replicated, collective.node);
        return;
    }
    /* Replicate, once left, has reached them all. */
    int known = *index_slot(e, replicated);
    if (known && known <= e->left_count)
        return;
    struct origin o;
    unpack(e, collective.node, &o);
    go_to_shards(e, &o, m);
}

/* Returns false once everything has been reached. */
static bool advance(struct explorer *e)
{
    /* A collective that ends at this distance was queued before any of these nodes was left. */
    bool is_due = e->queue.count && e->queue.heap[0].distance == e->distance;
    if (e->left_count < e->node_count && !is_due)
        leave(e, e->left_count++);
    else if (e->queue.count)
        pay(e, queue_pop(&e->queue));
    else
        return false;
    return true;
}

struct explorer *explorer_create(struct budget *budget, const struct topology *topology,
                                 const struct terrain *terrain)
{
    budget_spend(budget,
                 MOST_COLOURS * sizeof(struct placement) + (size_t)NODE_UNITS * FIRST_CAPACITY);
    struct explorer *e = NEW(budget->scope, struct explorer, 1);
    *e = (struct explorer){
        .budget = budget,
        .topology = topology,
        .bytes = terrain->bytes,
        .tensor_ndim = terrain->tensor_ndim,
        .colour_count = FIRST_SHARD,
        .palette = NEW(budget->scope, struct placement, MOST_COLOURS),
        .free_sums = terrain->free_sums,
        .strided_count = terrain->strided_count,
        .queue.budget = budget,
        .lines = NEW(budget->scope, struct line *, DIM(topology->ndim)),
    };
    memcpy(e->reductions, terrain->reductions, sizeof e->reductions);
    for (int d = 0; d < e->tensor_ndim; d++)
        e->palette[e->colour_count++] = shard(d);
    for (int i = 0; i < e->strided_count; i++)
        e->strided[i] = (uint8_t)colour_of(e, terrain->strided[i]);
    for (int reduce = 0; reduce < REDUCE_COUNT; reduce++)
        e->partials[reduce] = (uint8_t)colour_of(e, partial(reduce));

    reach(e, pack(e, &terrain->start), 0);
    return e;
}

static void trace_back(struct explorer *e, int goal, struct route *route)
{
    route->count = 0;
    for (int node = goal; node; node = e->nodes[node].parent)
        route->count++;
    if (route->count > MAX_MOVES)
        budget_exceeded(e->budget);

    for (int i = route->count - 1, node = goal; i >= 0; i--, node = e->nodes[node].parent) {
        uint64_t to = e->nodes[node].state.colours;
        uint64_t from = e->nodes[e->nodes[node].parent].state.colours;
        int m = __builtin_ctzll(from ^ to) / 8;
        route->moves[i] =
            (struct move){m, e->palette[colour_at(from, m)], e->palette[colour_at(to, m)]};
    }
}

bool explorer_route(struct explorer *e, const struct arrangement *goal, struct route *route)
{
    int known_colours = e->colour_count;
    struct state state = pack(e, goal);
    if (e->colour_count > known_colours) { /* no edge makes such a placement */
        e->colour_count = known_colours;
        return false;
    }

    while (!*index_slot(e, state))
        if (!advance(e))
            return false;
    trace_back(e, *index_slot(e, state) - 1, route);
    return true;
}
