#include "core/shard/shortest.h"

#include "core/shard/placements.h"

#include <math.h>

enum {
    REPLICATED = 0,  /* the palette starts with Replicate, */
    FIRST_SHARD = 1, /* then the plain shard of each dimension */
    MOST_COLOURS = FIRST_SHARD + MAX_DIMS + MAX_SET_SIZE + REDUCE_COUNT + 2 * MAX_MESH_DIMS,
    FIRST_CAPACITY = 64,
    SLOTS_PER_NODE = 4,
    EDGE_UNITS = 4,
    NODE_UNITS = 80,
};

/* An arrangement, packed: a byte for each mesh dimension. */
struct state {
    uint64_t colours; /* indices into the palette */
    uint64_t depths;
};

struct node {
    struct state state;
    double distance;
    int parent; /* -1 for the start */
    bool settled;
};

struct waiting {
    double distance;
    int turn, node;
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

    int node_count, node_capacity;
    struct node *nodes;
    int *index; /* open addressing; a node's number plus one */

    int waiting_count, waiting_capacity, turns;
    struct waiting *heap;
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
    for (; terrain->strided_count < strided_count; terrain->strided_count++)
        terrain->strided[terrain->strided_count] = strided[terrain->strided_count];
    shards_in_set_order(terrain->strided, &terrain->strided_count);
}

size_t terrain_size(const struct terrain *terrain)
{
    return offsetof(struct terrain, strided) + terrain->strided_count * sizeof *terrain->strided;
}

static int byte_at(uint64_t bytes, int m)
{
    return (int)(bytes >> 8 * m & 0xff);
}

static uint64_t with_byte(uint64_t bytes, int m, int value)
{
    return (bytes & ~((uint64_t)0xff << 8 * m)) | (uint64_t)value << 8 * m;
}

static int colour_of(struct explorer *e, struct placement placement)
{
    return intern_placement(e->palette, &e->colour_count, placement);
}

static struct state pack(struct explorer *e, const struct arrangement *arrangement)
{
    struct state state = {0};
    for (int m = 0; m < e->topology->ndim; m++) {
        state.colours = with_byte(state.colours, m, colour_of(e, arrangement->placements[m]));
        state.depths = with_byte(state.depths, m, arrangement->depth[m]);
    }
    return state;
}

/* Nodes */

static inline int *index_slot(const struct explorer *e, struct state state)
{
    uint64_t hash = (state.colours ^ state.depths << 5) * 0x9e3779b97f4a7c15U;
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

/* Makes an array four times as large. */
static void *enlarged(struct scope *scope, const void *array, int *capacity, size_t size)
{
    int count = *capacity;
    *capacity = count ? 4 * count : FIRST_CAPACITY;
    void *larger = scope_alloc(scope, *capacity, size);
    return count ? memcpy(larger, array, count * size) : larger;
}

static void make_room_for_nodes(struct explorer *e)
{
    e->nodes = enlarged(e->budget->scope, e->nodes, &e->node_capacity, sizeof *e->nodes);
    e->index = NEW(e->budget->scope, int, (size_t)SLOTS_PER_NODE * e->node_capacity);
    for (int i = 0; i < e->node_count; i++)
        *index_slot(e, e->nodes[i].state) = i + 1;
}

static inline int node_of(struct explorer *e, struct state state)
{
    if (e->node_count == e->node_capacity)
        make_room_for_nodes(e);
    int *slot = index_slot(e, state);
    if (!*slot) {
        budget_spend(e->budget, NODE_UNITS);
        e->nodes[e->node_count] = (struct node){.state = state, .distance = INFINITY};
        *slot = ++e->node_count;
    }
    return *slot - 1;
}

/* The queue: nearest first, then first come. */

static bool goes_before(struct waiting a, struct waiting b)
{
    /* No branches, as the outcome cannot be predicted. */
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.turn < b.turn));
}

static void push(struct explorer *e, int node, double distance)
{
    if (e->waiting_count == e->waiting_capacity)
        e->heap = enlarged(e->budget->scope, e->heap, &e->waiting_capacity, sizeof *e->heap);
    struct waiting entry = {distance, e->turns++, node};
    int i = e->waiting_count++;
    for (; i > 0 && goes_before(entry, e->heap[(i - 1) / 2]); i = (i - 1) / 2)
        e->heap[i] = e->heap[(i - 1) / 2];
    e->heap[i] = entry;
}

static int pop(struct explorer *e)
{
    int first = e->heap[0].node;
    struct waiting last = e->heap[--e->waiting_count];
    int i = 0;
    for (int child = 1; child < e->waiting_count; i = child, child = 2 * i + 1) {
        if (child + 1 < e->waiting_count)
            child += goes_before(e->heap[child + 1], e->heap[child]);
        if (!goes_before(e->heap[child], last))
            break;
        e->heap[i] = e->heap[child];
    }
    e->heap[i] = last;
    return first;
}

static void reach(struct explorer *e, struct state state, int parent, double distance)
{
    budget_spend(e->budget, EDGE_UNITS);
    int number = node_of(e, state);
    struct node *node = &e->nodes[number];
    if (distance < node->distance) {
        node->distance = distance;
        node->parent = parent;
        push(e, number, distance);
    }
}

/* Edges */

/* A settled node, unpacked. */
struct origin {
    int node;
    struct state state;
    double distance, gib;
    struct placement at[MAX_MESH_DIMS];
    uint8_t cuts[MAX_DIMS]; /* how many mesh dimensions cut each tensor dimension */
    int innermost_count;
    int innermost[MAX_MESH_DIMS]; /* the last cut of each tensor dimension: only these can move */
};

static void unpack(const struct explorer *e, int node, struct origin *o)
{
    o->node = node;
    o->state = e->nodes[node].state;
    o->distance = e->nodes[node].distance;
    o->innermost_count = 0;
    memset(o->cuts, 0, sizeof o->cuts);
    int innermost_of[MAX_DIMS];
    dim_set cut = 0;
    for (int m = 0; m < e->topology->ndim; m++) {
        o->at[m] = e->palette[byte_at(o->state.colours, m)];
        if (!is_shard(o->at[m]))
            continue;
        int dim = o->at[m].dim, cuts = byte_at(o->state.depths, m) + 1;
        if (cuts > o->cuts[dim]) {
            o->cuts[dim] = (uint8_t)cuts;
            innermost_of[dim] = m;
            cut |= DIM(dim);
        }
    }
    for (; cut; cut &= cut - 1)
        o->innermost[o->innermost_count++] = innermost_of[__builtin_ctzll(cut)];
    o->gib = piece_gib(e->bytes, shard_count(e->topology, o->at));
}

static double edge_cost(const struct explorer *e, const struct origin *o, int m,
                        struct placement to)
{
    if (o->at[m].kind == PLACE_REPLICATE)
        return 0;
    double gib = o->gib;
    return move_cost(&e->topology->links[m], o->at[m], to, &gib);
}

static void follow(struct explorer *e, const struct origin *o, int m, int colour, double cost)
{
    struct placement to = e->palette[colour];
    struct state next = {with_byte(o->state.colours, m, colour),
                         with_byte(o->state.depths, m, is_shard(to) ? o->cuts[to.dim] : 0)};
    reach(e, next, o->node, o->distance + cost);
}

static void follow_to_shards(struct explorer *e, const struct origin *o, int m)
{
    double cost = edge_cost(e, o, m, shard(0));
    for (int colour = FIRST_SHARD; colour < FIRST_SHARD + e->tensor_ndim; colour++)
        if (colour != byte_at(o->state.colours, m))
            follow(e, o, m, colour, cost);
}

static void follow_to_replicate(struct explorer *e, const struct origin *o, int m)
{
    follow(e, o, m, REPLICATED, edge_cost(e, o, m, replicate()));
}

static bool commutes_with_partials(const struct explorer *e, const struct origin *o, int reduce)
{
    for (int m = 0; m < e->topology->ndim; m++)
        if (is_partial(o->at[m]) && !reductions_commute(o->at[m], partial(reduce)))
            return false;
    return true;
}

static void follow_to_partial(struct explorer *e, const struct origin *o, int m)
{
    for (unsigned left = e->reductions[m]; left; left &= left - 1)
        if (commutes_with_partials(e, o, __builtin_ctz(left)))
            follow(e, o, m, e->partials[__builtin_ctz(left)], 0);
}

static void follow_to_strided(struct explorer *e, const struct origin *o, int m)
{
    for (int i = 0; i < e->strided_count; i++)
        follow(e, o, m, e->strided[i], 0);
}

/* Free in the search, although a route that has this move is then charged infinity. */
static void follow_to_sum(struct explorer *e, const struct origin *o, int m)
{
    if (has_dim(e->free_sums, m))
        follow(e, o, m, e->partials[REDUCE_SUM], 0);
}

typedef void (*edges)(struct explorer *e, const struct origin *o, int m);

static inline void from_shards(struct explorer *e, const struct origin *o, int kind, edges along)
{
    for (int i = 0; i < o->innermost_count; i++)
        if (o->at[o->innermost[i]].kind == kind)
            along(e, o, o->innermost[i]);
}

/* To undo a partial that the path has made only adds cost, unless making it saved a collective. */
static inline void from_partials(struct explorer *e, const struct origin *o, edges along)
{
    for (int m = 0; m < e->topology->ndim; m++)
        if (is_partial(o->at[m]) && (has_dim(e->free_sums, m) ||
                                     byte_at(o->state.colours ^ e->nodes[0].state.colours, m) == 0))
            along(e, o, m);
}

static inline void from_replicated(struct explorer *e, const struct origin *o, edges along)
{
    for (int m = 0; m < e->topology->ndim; m++)
        if (o->at[m].kind == PLACE_REPLICATE)
            along(e, o, m);
}

/* In DTensor's order. */
static void settle(struct explorer *e, int node)
{
    e->nodes[node].settled = true;
    struct origin o;
    unpack(e, node, &o);
    from_shards(e, &o, PLACE_SHARD, follow_to_shards);
    from_shards(e, &o, PLACE_SHARD, follow_to_replicate);
    from_partials(e, &o, follow_to_replicate);
    from_replicated(e, &o, follow_to_shards);
    from_partials(e, &o, follow_to_shards);
    from_replicated(e, &o, follow_to_partial);
    from_shards(e, &o, PLACE_STRIDED_SHARD, follow_to_replicate);
    from_replicated(e, &o, follow_to_strided);
    from_shards(e, &o, PLACE_SHARD, follow_to_sum);
}

struct explorer *explorer_create(struct budget *budget, const struct topology *topology,
                                 const struct terrain *terrain)
{
    budget_spend(budget, (int64_t)NODE_UNITS * FIRST_CAPACITY);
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
    };
    memcpy(e->reductions, terrain->reductions, sizeof e->reductions);
    for (int d = 0; d < e->tensor_ndim; d++)
        e->palette[e->colour_count++] = shard(d);
    for (int i = 0; i < e->strided_count; i++)
        e->strided[i] = (uint8_t)colour_of(e, terrain->strided[i]);
    for (int reduce = 0; reduce < REDUCE_COUNT; reduce++)
        e->partials[reduce] = (uint8_t)colour_of(e, partial(reduce));

    reach(e, pack(e, &terrain->start), -1, 0);
    return e;
}

static void trace_back(struct explorer *e, int goal, struct route *route)
{
    route->count = 0;
    for (int node = goal; e->nodes[node].parent >= 0; node = e->nodes[node].parent)
        route->count++;
    if (route->count > MAX_MOVES)
        budget_exceeded(e->budget);

    for (int i = route->count - 1, node = goal; i >= 0; i--, node = e->nodes[node].parent) {
        uint64_t to = e->nodes[node].state.colours;
        uint64_t from = e->nodes[e->nodes[node].parent].state.colours;
        int m = __builtin_ctzll(from ^ to) / 8;
        route->moves[i] =
            (struct move){m, e->palette[byte_at(from, m)], e->palette[byte_at(to, m)]};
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

    /* The goal's parent is final once nothing nearer is waiting. */
    int target = node_of(e, state);
    while (e->waiting_count && e->heap[0].distance < e->nodes[target].distance) {
        int node = pop(e);
        if (!e->nodes[node].settled)
            settle(e, node);
    }
    if (isinf(e->nodes[target].distance))
        return false;
    trace_back(e, target, route);
    return true;
}
