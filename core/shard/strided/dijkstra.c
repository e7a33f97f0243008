/* Mirrors DTensorRedistributePlanner.find_min_cost_path and get_next_state.
 *
 * The first to come wins a tie. Most moves are free, so only collectives wait in a queue. A node is
 * made once its distance is known, so nodes are in the order in which to expand them. The states
 * that differ only in the last cut by one mesh dimension are all free from the one that replicates
 * it, so their collectives matter only while that one is unreached. */
#include "core/shard/strided/dijkstra.h"

#include "core/base/queue.h"
#include "core/base/sparse_array.h"
#include "core/meta/mesh_placements.h"
#include "core/shard/strided/states.h"

enum { FIRST_CAPACITY = 64, GROWTH = 2, NODE_UNITS = 25, STEP_UNITS = 1 };

/* A state's value in the table has its node's number plus one. Above that is a bit for each mesh
 * dimension that it replicates, and on which a plain shard has queued its collectives: later ones
 * would come later. */
enum { NODE_BITS = 24, NODE_MASK = (1 << NODE_BITS) - 1 };

struct path_node {
    struct state state;
    int parent;
};

/* One collective, of a piece of one size. */
struct collective_bucket {
    struct bucket bucket; /* first, so that the queue's pointer finds the rest */
    int mesh_dim;
    bool to_shards; /* to each plain shard, else to Replicate */
};

struct dijkstra {
    struct budget *budget;
    const struct topology *topology;
    int64_t bytes;
    uint8_t reductions[MAX_MESH_DIMS];
    dim_set free_sums;
    struct states states;
    int most_moves; /* from one node */

    double distance; /* of the nodes that are not yet expanded */
    int expanded_count, node_count, node_capacity;
    struct path_node *nodes;
    struct sparse_array table;

    struct queue queue;
    struct collective_bucket *
        *buckets; /* by the set of mesh dimensions that cut the piece: two for each */
};

/* A node, unpacked. Each set of mesh dimensions is a mask. */
struct unpacked_node {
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

static inline void unpack(const struct dijkstra *d, int node, struct unpacked_node *from)
{
    from->node = node;
    from->state = d->nodes[node].state;
    from->key = key_of(&d->states, from->state);
    from->traits = traits_of(&d->states, from->state);
    from->last_cuts = (from->traits.plain | from->traits.strided) & ~from->traits.pinned;
}

static inline void find_last_cuts(struct unpacked_node *from)
{
    memset(from->after, 0, sizeof from->after);
    EACH_BIT (m, from->last_cuts)
        from->after[byte_at(from->state.dims, (int)m)] = (uint8_t)(m + 1);
}

/* DTensor goes through cuts by their tensor dimensions. */
static inline dim_set dims_of(const struct unpacked_node *from, unsigned cuts)
{
    dim_set dims = 0;
    EACH_BIT (m, cuts)
        dims |= DIM(byte_at(from->state.dims, (int)m));
    return dims;
}

static inline uint64_t replicated_key(const struct dijkstra *d, const struct unpacked_node *from,
                                      int m)
{
    return from->key - key_share(&d->states, from->state, m);
}

/* Nodes */

static void grow_nodes(struct dijkstra *d)
{
    const struct path_node *old = d->nodes;
    d->node_capacity = GROWTH * d->node_capacity + d->most_moves + FIRST_CAPACITY;
    if (d->node_capacity > NODE_MASK)
        budget_exceeded(d->budget);
    d->nodes = NEW(d->budget->scope, struct path_node, d->node_capacity);
    if (old)
        memcpy(d->nodes, old, d->node_count * sizeof *old);
}

static inline void make_room_for_a_step(struct dijkstra *d)
{
    if (d->node_count + d->most_moves > d->node_capacity)
        grow_nodes(d);
    sparse_reserve(&d->table, d->most_moves);
}

/* The first to reach a state becomes its parent. No branches, as that cannot be predicted. */
static inline void reach(struct dijkstra *d, uint64_t key, struct path_node node)
{
    uint32_t *value = sparse_at(&d->table, key);
    int is_new = !(*value & NODE_MASK), count = d->node_count;
    d->nodes[count] = node;
    *value |= (count + 1) & -is_new;
    d->node_count = count + is_new;
}

/* Moves */

static inline void move_to(struct dijkstra *d, const struct unpacked_node *from, int m, int label,
                           int dim)
{
    struct state state = {with_byte(from->state.labels, m, label),
                          with_byte(from->state.dims, m, dim)};
    reach(d, replicated_key(d, from, m) + d->states.axes[m].weight * label,
          (struct path_node){state, from->node});
}

/* The mesh dimension must not be in `from->after`. */
static inline void move_to_cuts(struct dijkstra *d, const struct unpacked_node *from, int m,
                                int first, int end)
{
    for (int cut = first; cut < end; cut++) {
        int dim = d->states.cut_dims[cut];
        move_to(d, from, m, cut_label(&d->states, m, cut, from->after[dim]), dim);
    }
    budget_spend(d->budget, end - first);
}

static bool commutes_with_partials(const struct dijkstra *d, const struct unpacked_node *from,
                                   int reduce)
{
    EACH_BIT (m, from->traits.partial)
        if (!reductions_commute(placement_in(&d->states, from->state, (int)m), partial(reduce)))
            return false;
    return true;
}

static void move_to_partials(struct dijkstra *d, const struct unpacked_node *from, int m)
{
    EACH_BIT (reduce, d->reductions[m])
        if (commutes_with_partials(d, from, (int)reduce))
            move_to(d, from, m, d->states.axes[m].partial_labels[reduce], 0);
}

/* In DTensor's order. */
static void take_free_moves(struct dijkstra *d, const struct unpacked_node *from, unsigned leaving)
{
    const struct states *states = &d->states;
    EACH_BIT (m, from->traits.replicated)
        move_to_cuts(d, from, (int)m, 0, states->plain_count);
    EACH_BIT (m, from->traits.replicated)
        move_to_partials(d, from, (int)m);
    EACH_BIT (dim, dims_of(from, leaving & from->traits.strided))
        move_to(d, from, from->after[dim] - 1, REPLICATED, 0);
    EACH_BIT (m, from->traits.replicated)
        move_to_cuts(d, from, (int)m, states->plain_count, states->cut_count);
    /* Free in the search, although a path that has this move is then charged infinity. */
    EACH_BIT (dim, dims_of(from, from->last_cuts & from->traits.plain & d->free_sums)) {
        int m = from->after[dim] - 1;
        move_to(d, from, m, states->axes[m].partial_labels[REDUCE_SUM], 0);
    }
}

/* The mesh dimensions whose leaving their label may be the first to reach something. */
static inline unsigned worth_leaving(struct dijkstra *d, const struct unpacked_node *from)
{
    unsigned movable = from->last_cuts, worth = 0;
    /* To undo a partial that the path has made only adds cost, unless it saved a collective. */
    uint64_t changes = from->state.labels ^ d->nodes[0].state.labels;
    EACH_BIT (m, from->traits.partial)
        movable |= (has_dim(d->free_sums, (int)m) || !byte_at(changes, (int)m)) << m;

    EACH_BIT (m, movable) {
        uint32_t replicated = *sparse_at(&d->table, replicated_key(d, from, (int)m));
        uint32_t queued = (uint32_t)(from->traits.plain & 1 << m) << NODE_BITS;
        worth |= !(replicated & (NODE_MASK | queued)) << m;
    }
    return worth;
}

static struct collective_bucket *make_buckets(struct dijkstra *d, unsigned cutting)
{
    const struct topology *topology = d->topology;
    budget_spend(d->budget, (int64_t)sizeof(struct collective_bucket) * topology->ndim);
    int64_t pieces = 1;
    EACH_BIT (m, cutting)
        pieces *= topology->links[m].devices;
    struct collective_bucket *buckets =
        NEW(d->budget->scope, struct collective_bucket, (size_t)2 * topology->ndim);
    for (int i = 0; i < 2 * topology->ndim; i++) {
        int m = i / 2;
        bool to_shards = i % 2;
        double gib = piece_gib(d->bytes, pieces);
        double cost =
            move_cost(&topology->links[m], has_dim(cutting, m) ? shard(0) : partial(REDUCE_SUM),
                      to_shards ? shard(1) : replicate(), &gib);
        buckets[i] = (struct collective_bucket){{.cost = cost}, m, to_shards};
    }
    return buckets;
}

static void queue_collective(struct dijkstra *d, const struct unpacked_node *from, int m,
                             bool to_shards)
{
    unsigned cutting = from->traits.plain | from->traits.strided;
    if (!d->buckets[cutting])
        d->buckets[cutting] = make_buckets(d, cutting);
    queue_push(&d->queue, &d->buckets[cutting][2 * m + to_shards].bucket, from->node, d->distance);
}

/* In DTensor's order. */
static void queue_collectives(struct dijkstra *d, const struct unpacked_node *from,
                              unsigned leaving)
{
    dim_set dims = dims_of(from, leaving & from->traits.plain);
    EACH_BIT (dim, dims)
        queue_collective(d, from, from->after[dim] - 1, true);
    EACH_BIT (dim, dims) {
        int m = from->after[dim] - 1;
        queue_collective(d, from, m, false);
        *sparse_at(&d->table, replicated_key(d, from, m)) |= 1U << m << NODE_BITS;
    }
    EACH_BIT (m, leaving & from->traits.partial)
        queue_collective(d, from, (int)m, false);
    EACH_BIT (m, leaving & from->traits.partial)
        queue_collective(d, from, (int)m, true);
}

static void expand(struct dijkstra *d, int node)
{
    struct unpacked_node from;
    unpack(d, node, &from);
    unsigned leaving = worth_leaving(d, &from);
    if (!(leaving | from.traits.replicated | d->free_sums))
        return;
    find_last_cuts(&from);
    take_free_moves(d, &from, leaving);
    if (leaving & ~from.traits.strided)
        queue_collectives(d, &from, leaving);
}

static void take_collective(struct dijkstra *d, struct queue_head head)
{
    const struct collective_bucket *collective = (const struct collective_bucket *)head.bucket;
    d->distance = head.distance;
    int m = collective->mesh_dim;
    struct unpacked_node from;
    unpack(d, head.node, &from);
    if (!collective->to_shards) {
        move_to(d, &from, m, REPLICATED, 0);
        return;
    }
    /* The replicated state, once expanded, has reached them all. */
    int replicated = (int)(*sparse_at(&d->table, replicated_key(d, &from, m)) & NODE_MASK);
    if (replicated && replicated <= d->expanded_count)
        return;
    from.last_cuts = (from.last_cuts & ~(1U << m)) |
                     d->states.axes[m].traits[byte_at(from.state.labels, m)].pinned;
    find_last_cuts(&from);
    move_to_cuts(d, &from, m, 0, d->states.plain_count);
}

/* Returns false once everything has been reached. */
static bool advance(struct dijkstra *d)
{
    make_room_for_a_step(d);
    int known = d->node_count;
    /* A collective that ends at this distance was queued before any of these nodes was expanded. */
    bool is_due = d->queue.count && d->queue.heap[0].distance == d->distance;
    if (d->expanded_count < d->node_count && !is_due)
        expand(d, d->expanded_count++);
    else if (d->queue.count)
        take_collective(d, queue_pop(&d->queue));
    else
        return false;
    budget_spend(d->budget, STEP_UNITS + (int64_t)(d->node_count - known) * NODE_UNITS);
    return true;
}

struct dijkstra *dijkstra_create(struct budget *budget, const struct topology *topology,
                                 const struct path_problem *problem)
{
    budget_spend(budget, sizeof(struct dijkstra) + (size_t)NODE_UNITS * FIRST_CAPACITY);
    struct dijkstra *d = NEW(budget->scope, struct dijkstra, 1);
    d->budget = d->queue.budget = d->table.budget = budget;
    d->topology = topology;
    d->bytes = problem->bytes;
    d->free_sums = problem->free_sums;
    memcpy(d->reductions, problem->reductions, sizeof d->reductions);
    d->buckets = NEW(budget->scope, struct collective_bucket *, DIM(topology->ndim));
    states_init(&d->states, budget, topology->ndim, problem);
    d->table.key_count = d->states.key_count;
    for (int m = 0; m < topology->ndim; m++)
        d->most_moves += d->states.axes[m].label_count;

    struct state start;
    state_of(&d->states, &problem->start, &start);
    make_room_for_a_step(d);
    reach(d, key_of(&d->states, start), (struct path_node){start, 0});
    return d;
}

static void trace_back(struct dijkstra *d, int goal, struct path *path)
{
    path->count = 0;
    for (int node = goal; node; node = d->nodes[node].parent)
        path->count++;
    if (path->count > MAX_MOVES)
        budget_exceeded(d->budget);

    for (int i = path->count - 1, node = goal; i >= 0; i--, node = d->nodes[node].parent) {
        struct state to = d->nodes[node].state, from = d->nodes[d->nodes[node].parent].state;
        int m = __builtin_ctzll(from.labels ^ to.labels) / 8;
        path->moves[i] =
            (struct move){m, placement_in(&d->states, from, m), placement_in(&d->states, to, m)};
    }
}

bool dijkstra_path(struct dijkstra *d, const struct arrangement *goal, struct path *path)
{
    struct state state;
    if (!state_of(&d->states, goal, &state))
        return false;
    uint64_t key = key_of(&d->states, state);
    sparse_reserve(&d->table, 1);
    while (!(*sparse_at(&d->table, key) & NODE_MASK))
        if (!advance(d))
            return false;
    trace_back(d, (int)(*sparse_at(&d->table, key) & NODE_MASK) - 1, path);
    return true;
}
