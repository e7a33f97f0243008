/* Dijkstra's search, in which the first to come wins a tie. Most moves are free, so only the paid
 * ones wait in a queue. A node is made once its distance is known, and the nodes are thus in the
 * order in which to leave them.
 *
 * The states that differ only in the last cut by one mesh dimension have a hub: the state in which
 * that one is replicated. From the hub they are all free, so they pay only while it is unreached.
 */
#include "core/shard/shortest.h"

#include "core/shard/placements.h"
#include "core/shard/queue.h"
#include "core/shard/states.h"
#include "core/shard/table.h"

enum { FIRST_CAPACITY = 64, GROWTH = 2, NODE_UNITS = 25, STEP_UNITS = 1 };

/* A state's value in the table has its node's number plus one. Above that, a hub has a bit for each
 * mesh dimension on which a plain shard has queued its collectives: later ones would come later. */
enum { NODE_BITS = 24, NODE_MASK = (1 << NODE_BITS) - 1 };

struct node {
    struct state state;
    int parent;
};

struct explorer {
    struct budget *budget;
    const struct topology *topology;
    int64_t bytes;
    uint8_t reductions[MAX_MESH_DIMS];
    dim_set free_sums;
    struct states states;
    int most_moves; /* from one node */

    double distance; /* of the nodes that are not yet left */
    int left_count, node_count, node_capacity;
    struct node *nodes;
    struct table table;

    struct queue queue;
    struct line **lines; /* by the set of mesh dimensions that cut the piece: two for each */
};

/* A node, unpacked. Each set of mesh dimensions is a mask. */
struct origin {
    int node;
    struct state state;
    uint64_t key;
    union traits traits;
    unsigned last_cuts;      /* only they can move */
    uint8_t after[MAX_DIMS]; /* by tensor dimension: its last cut plus one, or 0 */
};

#define EACH_BIT(bit, mask)                                                             \
    for (uint64_t rest_ = (mask), bit; rest_ && ((bit) = __builtin_ctzll(rest_), true); \
         rest_ &= rest_ - 1)

static inline void unpack(const struct explorer *e, int node, struct origin *o)
{
    o->node = node;
    o->state = e->nodes[node].state;
    o->key = key_of(&e->states, o->state);
    o->traits = traits_of(&e->states, o->state);
    o->last_cuts = (o->traits.plain | o->traits.strided) & ~o->traits.pinned;
}

static inline void find_last_cuts(struct origin *o)
{
    memset(o->after, 0, sizeof o->after);
    EACH_BIT (m, o->last_cuts)
        o->after[byte_at(o->state.dims, (int)m)] = (uint8_t)(m + 1);
}

/* DTensor goes through cuts by their tensor dimensions. */
static inline dim_set dims_of(const struct origin *o, unsigned cuts)
{
    dim_set dims = 0;
    EACH_BIT (m, cuts)
        dims |= DIM(byte_at(o->state.dims, (int)m));
    return dims;
}

static inline uint64_t hub_key(const struct explorer *e, const struct origin *o, int m)
{
    return o->key - key_share(&e->states, o->state, m);
}

/* Nodes */

static void grow_nodes(struct explorer *e)
{
    const struct node *old = e->nodes;
    e->node_capacity = GROWTH * e->node_capacity + e->most_moves + FIRST_CAPACITY;
    if (e->node_capacity > NODE_MASK)
        budget_exceeded(e->budget);
    e->nodes = NEW(e->budget->scope, struct node, e->node_capacity);
    if (old)
        memcpy(e->nodes, old, e->node_count * sizeof *old);
}

static inline void make_room_for_a_step(struct explorer *e)
{
    if (e->node_count + e->most_moves > e->node_capacity)
        grow_nodes(e);
    table_reserve(&e->table, e->most_moves);
}

/* The first to reach a state becomes its parent. No branches, as that cannot be predicted. */
static inline void reach(struct explorer *e, uint64_t key, struct node node)
{
    uint32_t *value = table_value(&e->table, key);
    int is_new = !(*value & NODE_MASK), count = e->node_count;
    e->nodes[count] = node;
    *value |= (count + 1) & -is_new;
    e->node_count = count + is_new;
}

/* Moves */

static inline void go(struct explorer *e, const struct origin *o, int m, int spot, int dim)
{
    struct state state = {with_byte(o->state.spots, m, spot), with_byte(o->state.dims, m, dim)};
    reach(e, hub_key(e, o, m) + e->states.axes[m].weight * spot, (struct node){state, o->node});
}

/* The mesh dimension must not be in `o->after`. */
static inline void go_to_cuts(struct explorer *e, const struct origin *o, int m, int first, int end)
{
    for (int cut = first; cut < end; cut++) {
        int dim = e->states.cut_dims[cut];
        go(e, o, m, cut_spot(&e->states, m, cut, o->after[dim]), dim);
    }
    budget_spend(e->budget, end - first);
}

static bool commutes_with_partials(const struct explorer *e, const struct origin *o, int reduce)
{
    EACH_BIT (m, o->traits.partial)
        if (!reductions_commute(placement_in(&e->states, o->state, (int)m), partial(reduce)))
            return false;
    return true;
}

static void go_to_partials(struct explorer *e, const struct origin *o, int m)
{
    EACH_BIT (reduce, e->reductions[m])
        if (commutes_with_partials(e, o, (int)reduce))
            go(e, o, m, e->states.axes[m].partial_spots[reduce], 0);
}

/* In DTensor's order. */
static void take_free_moves(struct explorer *e, const struct origin *o, unsigned leaving)
{
    const struct states *states = &e->states;
    EACH_BIT (m, o->traits.replicated)
        go_to_cuts(e, o, (int)m, 0, states->plain_count);
    EACH_BIT (m, o->traits.replicated)
        go_to_partials(e, o, (int)m);
    EACH_BIT (d, dims_of(o, leaving & o->traits.strided))
        go(e, o, o->after[d] - 1, REPLICATED, 0);
    EACH_BIT (m, o->traits.replicated)
        go_to_cuts(e, o, (int)m, states->plain_count, states->cut_count);
    /* Free in the search, although a route that has this move is then charged infinity. */
    EACH_BIT (d, dims_of(o, o->last_cuts & o->traits.plain & e->free_sums)) {
        int m = o->after[d] - 1;
        go(e, o, m, states->axes[m].partial_spots[REDUCE_SUM], 0);
    }
}

/* The mesh dimensions whose leaving their spot may be the first to reach something. */
static inline unsigned worth_leaving(struct explorer *e, const struct origin *o)
{
    unsigned movable = o->last_cuts, worth = 0;
    /* To undo a partial that the path has made only adds cost, unless it saved a collective. */
    uint64_t changes = o->state.spots ^ e->nodes[0].state.spots;
    EACH_BIT (m, o->traits.partial)
        movable |= (has_dim(e->free_sums, (int)m) || !byte_at(changes, (int)m)) << m;

    EACH_BIT (m, movable) {
        uint32_t hub = *table_value(&e->table, hub_key(e, o, (int)m));
        uint32_t queued = (uint32_t)(o->traits.plain & 1 << m) << NODE_BITS;
        worth |= !(hub & (NODE_MASK | queued)) << m;
    }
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
    unsigned cutting = o->traits.plain | o->traits.strided;
    if (!e->lines[cutting])
        e->lines[cutting] = make_lines(e, cutting);
    queue_push(&e->queue, &e->lines[cutting][2 * m + to_shards], o->node, e->distance);
}

/* In DTensor's order. */
static void queue_collectives(struct explorer *e, const struct origin *o, unsigned leaving)
{
    dim_set dims = dims_of(o, leaving & o->traits.plain);
    EACH_BIT (d, dims)
        queue_collective(e, o, o->after[d] - 1, true);
    EACH_BIT (d, dims) {
        int m = o->after[d] - 1;
        queue_collective(e, o, m, false);
        *table_value(&e->table, hub_key(e, o, m)) |= 1U << m << NODE_BITS;
    }
    EACH_BIT (m, leaving & o->traits.partial)
        queue_collective(e, o, (int)m, false);
    EACH_BIT (m, leaving & o->traits.partial)
        queue_collective(e, o, (int)m, true);
}

static void leave(struct explorer *e, int node)
{
    struct origin o;
    unpack(e, node, &o);
    unsigned leaving = worth_leaving(e, &o);
    if (!(leaving | o.traits.replicated | e->free_sums))
        return;
    find_last_cuts(&o);
    take_free_moves(e, &o, leaving);
    if (leaving & ~o.traits.strided)
        queue_collectives(e, &o, leaving);
}

static void pay(struct explorer *e, struct waiting collective)
{
    e->distance = collective.distance;
    int m = collective.line->mesh_dim;
    struct origin o;
    unpack(e, collective.node, &o);
    if (!collective.line->to_shards) {
        go(e, &o, m, REPLICATED, 0);
        return;
    }
    /* The hub, once left, has reached them all. */
    int hub = (int)(*table_value(&e->table, hub_key(e, &o, m)) & NODE_MASK);
    if (hub && hub <= e->left_count)
        return;
    o.last_cuts =
        (o.last_cuts & ~(1U << m)) | e->states.axes[m].traits[byte_at(o.state.spots, m)].pinned;
    find_last_cuts(&o);
    go_to_cuts(e, &o, m, 0, e->states.plain_count);
}

/* Returns false once everything has been reached. */
static bool advance(struct explorer *e)
{
    make_room_for_a_step(e);
    int known = e->node_count;
    /* A collective that ends at this distance was queued before any of these nodes was left. */
    bool is_due = e->queue.count && e->queue.heap[0].distance == e->distance;
    if (e->left_count < e->node_count && !is_due)
        leave(e, e->left_count++);
    else if (e->queue.count)
        pay(e, queue_pop(&e->queue));
    else
        return false;
    budget_spend(e->budget, STEP_UNITS + (int64_t)(e->node_count - known) * NODE_UNITS);
    return true;
}

struct explorer *explorer_create(struct budget *budget, const struct topology *topology,
                                 const struct terrain *terrain)
{
    budget_spend(budget, sizeof(struct explorer) + (size_t)NODE_UNITS * FIRST_CAPACITY);
    struct explorer *e = NEW(budget->scope, struct explorer, 1);
    e->budget = e->queue.budget = e->table.budget = budget;
    e->topology = topology;
    e->bytes = terrain->bytes;
    e->free_sums = terrain->free_sums;
    memcpy(e->reductions, terrain->reductions, sizeof e->reductions);
    e->lines = NEW(budget->scope, struct line *, DIM(topology->ndim));
    states_init(&e->states, budget, topology->ndim, terrain);
    e->table.key_count = e->states.key_count;
    for (int m = 0; m < topology->ndim; m++)
        e->most_moves += e->states.axes[m].spot_count;

    struct state start;
    state_of(&e->states, &terrain->start, &start);
    make_room_for_a_step(e);
    reach(e, key_of(&e->states, start), (struct node){start, 0});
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
        struct state to = e->nodes[node].state, from = e->nodes[e->nodes[node].parent].state;
        int m = __builtin_ctzll(from.spots ^ to.spots) / 8;
        route->moves[i] =
            (struct move){m, placement_in(&e->states, from, m), placement_in(&e->states, to, m)};
    }
}

bool explorer_route(struct explorer *e, const struct arrangement *goal, struct route *route)
{
    struct state state;
    if (!state_of(&e->states, goal, &state))
        return false;
    uint64_t key = key_of(&e->states, state);
    table_reserve(&e->table, 1);
    while (!(*table_value(&e->table, key) & NODE_MASK))
        if (!advance(e))
            return false;
    trace_back(e, (int)(*table_value(&e->table, key) & NODE_MASK) - 1, route);
    return true;
}
