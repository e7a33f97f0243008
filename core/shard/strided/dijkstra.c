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

static inline void unpack(const struct dijkstra *search, int node, struct unpacked_node *from)
{
    from->node = node;
    from->state = search->nodes[node].state;
    from->key = key_of(&search->states, from->state);
    from->traits = traits_of(&search->states, from->state);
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

static inline uint64_t replicated_key(const struct dijkstra *search,
                                      const struct unpacked_node *from, int m)
{
    return from->key - key_share(&search->states, from->state, m);
}

/* Nodes */

static void grow_nodes(struct dijkstra *search)
{
    const struct path_node *old = search->nodes;
    search->node_capacity = GROWTH * search->node_capacity + search->most_moves + FIRST_CAPACITY;
    if (search->node_capacity > NODE_MASK)
        budget_exceeded(search->budget);
    search->nodes = NEW(search->budget->scope, struct path_node, search->node_capacity);
    if (old)
        memcpy(search->nodes, old, search->node_count * sizeof *old);
}

static inline void make_room_for_a_step(struct dijkstra *search)
{
    if (search->node_count + search->most_moves > search->node_capacity)
        grow_nodes(search);
    sparse_reserve(&search->table, search->most_moves);
}

/* The first to reach a state becomes its parent. No branches, as that cannot be predicted. */
static inline void reach(struct dijkstra *search, uint64_t key, struct path_node node)
{
    uint32_t *value = sparse_at(&search->table, key);
    int is_new = !(*value & NODE_MASK), count = search->node_count;
    search->nodes[count] = node;
    *value |= (count + 1) & -is_new;
    search->node_count = count + is_new;
}

/* Moves */

static inline void move_to(struct dijkstra *search, const struct unpacked_node *from, int m,
                           int label, int dim)
{
    struct state state = {with_byte(from->state.labels, m, label),
                          with_byte(from->state.dims, m, dim)};
    reach(search, replicated_key(search, from, m) + search->states.axes[m].weight * label,
          (struct path_node){state, from->node});
}

/* The mesh dimension must not be in `from->after`. */
static inline void move_to_cuts(struct dijkstra *search, const struct unpacked_node *from, int m,
                                int first, int end)
{
    for (int cut = first; cut < end; cut++) {
        int dim = search->states.cut_dims[cut];
        move_to(search, from, m, cut_label(&search->states, m, cut, from->after[dim]), dim);
    }
    budget_spend(search->budget, end - first);
}

static bool commutes_with_partials(const struct dijkstra *search, const struct unpacked_node *from,
                                   int reduce)
{
    EACH_BIT (m, from->traits.partial)
        if (!reductions_commute(placement_in(&search->states, from->state, (int)m),
                                partial(reduce)))
            return false;
    return true;
}

static void move_to_partials(struct dijkstra *search, const struct unpacked_node *from, int m)
{
    EACH_BIT (reduce, search->reductions[m])
        if (commutes_with_partials(search, from, (int)reduce))
            move_to(search, from, m, search->states.axes[m].partial_labels[reduce], 0);
}

/* In DTensor's order. */
static void take_free_moves(struct dijkstra *search, const struct unpacked_node *from,
                            unsigned leaving)
{
    const struct states *states = &search->states;
    EACH_BIT (m, from->traits.replicated)
        move_to_cuts(search, from, (int)m, 0, states->plain_count);
    EACH_BIT (m, from->traits.replicated)
        move_to_partials(search, from, (int)m);
    EACH_BIT (d, dims_of(from, leaving & from->traits.strided))
        move_to(search, from, from->after[d] - 1, REPLICATED, 0);
    EACH_BIT (m, from->traits.replicated)
        move_to_cuts(search, from, (int)m, states->plain_count, states->cut_count);
    /* Free in the search, although a path that has this move is then charged infinity. */
    EACH_BIT (d, dims_of(from, from->last_cuts & from->traits.plain & search->free_sums)) {
        int m = from->after[d] - 1;
        move_to(search, from, m, states->axes[m].partial_labels[REDUCE_SUM], 0);
    }
}

/* The mesh dimensions whose leaving their label may be the first to reach something. */
static inline unsigned worth_leaving(struct dijkstra *search, const struct unpacked_node *from)
{
    unsigned movable = from->last_cuts, worth = 0;
    /* To undo a partial that the path has made only adds cost, unless it saved a collective. */
    uint64_t changes = from->state.labels ^ search->nodes[0].state.labels;
    EACH_BIT (m, from->traits.partial)
        movable |= (has_dim(search->free_sums, (int)m) || !byte_at(changes, (int)m)) << m;

    EACH_BIT (m, movable) {
        uint32_t replicated = *sparse_at(&search->table, replicated_key(search, from, (int)m));
        uint32_t queued = (uint32_t)(from->traits.plain & 1 << m) << NODE_BITS;
        worth |= !(replicated & (NODE_MASK | queued)) << m;
    }
    return worth;
}

static struct collective_bucket *make_buckets(struct dijkstra *search, unsigned cutting)
{
    const struct topology *topology = search->topology;
    budget_spend(search->budget, (int64_t)sizeof(struct collective_bucket) * topology->ndim);
    int64_t pieces = 1;
    EACH_BIT (m, cutting)
        pieces *= topology->links[m].devices;
    struct collective_bucket *buckets =
        NEW(search->budget->scope, struct collective_bucket, (size_t)2 * topology->ndim);
    for (int i = 0; i < 2 * topology->ndim; i++) {
        int m = i / 2;
        bool to_shards = i % 2;
        double gib = piece_gib(search->bytes, pieces);
        double cost =
            move_cost(&topology->links[m], has_dim(cutting, m) ? shard(0) : partial(REDUCE_SUM),
                      to_shards ? shard(1) : replicate(), &gib);
        buckets[i] = (struct collective_bucket){{.cost = cost}, m, to_shards};
    }
    return buckets;
}

static void queue_collective(struct dijkstra *search, const struct unpacked_node *from, int m,
                             bool to_shards)
{
    unsigned cutting = from->traits.plain | from->traits.strided;
    if (!search->buckets[cutting])
        search->buckets[cutting] = make_buckets(search, cutting);
    queue_push(&search->queue, &search->buckets[cutting][2 * m + to_shards].bucket, from->node,
               search->distance);
}

/* In DTensor's order. */
static void queue_collectives(struct dijkstra *search, const struct unpacked_node *from,
                              unsigned leaving)
{
    dim_set dims = dims_of(from, leaving & from->traits.plain);
    EACH_BIT (d, dims)
        queue_collective(search, from, from->after[d] - 1, true);
    EACH_BIT (d, dims) {
        int m = from->after[d] - 1;
        queue_collective(search, from, m, false);
        *sparse_at(&search->table, replicated_key(search, from, m)) |= 1U << m << NODE_BITS;
    }
    EACH_BIT (m, leaving & from->traits.partial)
        queue_collective(search, from, (int)m, false);
    EACH_BIT (m, leaving & from->traits.partial)
        queue_collective(search, from, (int)m, true);
}

static void expand(struct dijkstra *search, int node)
{
    struct unpacked_node from;
    unpack(search, node, &from);
    unsigned leaving = worth_leaving(search, &from);
    if (!(leaving | from.traits.replicated | search->free_sums))
        return;
    find_last_cuts(&from);
    take_free_moves(search, &from, leaving);
    if (leaving & ~from.traits.strided)
        queue_collectives(search, &from, leaving);
}

static void take_collective(struct dijkstra *search, struct queue_head head)
{
    const struct collective_bucket *collective = (const struct collective_bucket *)head.bucket;
    search->distance = head.distance;
    int m = collective->mesh_dim;
    struct unpacked_node from;
    unpack(search, head.node, &from);
    if (!collective->to_shards) {
        move_to(search, &from, m, REPLICATED, 0);
        return;
    }
    /* The replicated state, once expanded, has reached them all. */
    int replicated =
        (int)(*sparse_at(&search->table, replicated_key(search, &from, m)) & NODE_MASK);
    if (replicated && replicated <= search->expanded_count)
        return;
    from.last_cuts = (from.last_cuts & ~(1U << m)) |
                     search->states.axes[m].traits[byte_at(from.state.labels, m)].pinned;
    find_last_cuts(&from);
    move_to_cuts(search, &from, m, 0, search->states.plain_count);
}

/* Returns false once everything has been reached. */
static bool advance(struct dijkstra *search)
{
    make_room_for_a_step(search);
    int known = search->node_count;
    /* A collective that ends at this distance was queued before any of these nodes was expanded. */
    bool is_due = search->queue.count && search->queue.heap[0].distance == search->distance;
    if (search->expanded_count < search->node_count && !is_due)
        expand(search, search->expanded_count++);
    else if (search->queue.count)
        take_collective(search, queue_pop(&search->queue));
    else
        return false;
    budget_spend(search->budget, STEP_UNITS + (int64_t)(search->node_count - known) * NODE_UNITS);
    return true;
}

struct dijkstra *dijkstra_create(struct budget *budget, const struct topology *topology,
                                 const struct path_problem *problem)
{
    budget_spend(budget, sizeof(struct dijkstra) + (size_t)NODE_UNITS * FIRST_CAPACITY);
    struct dijkstra *search = NEW(budget->scope, struct dijkstra, 1);
    search->budget = search->queue.budget = search->table.budget = budget;
    search->topology = topology;
    search->bytes = problem->bytes;
    search->free_sums = problem->free_sums;
    memcpy(search->reductions, problem->reductions, sizeof search->reductions);
    search->buckets = NEW(budget->scope, struct collective_bucket *, DIM(topology->ndim));
    states_init(&search->states, budget, topology->ndim, problem);
    search->table.key_count = search->states.key_count;
    for (int m = 0; m < topology->ndim; m++)
        search->most_moves += search->states.axes[m].label_count;

    struct state start;
    state_of(&search->states, &problem->start, &start);
    make_room_for_a_step(search);
    reach(search, key_of(&search->states, start), (struct path_node){start, 0});
    return search;
}

static void trace_back(struct dijkstra *search, int goal, struct path *path)
{
    path->count = 0;
    for (int node = goal; node; node = search->nodes[node].parent)
        path->count++;
    if (path->count > MAX_MOVES)
        budget_exceeded(search->budget);

    for (int i = path->count - 1, node = goal; i >= 0; i--, node = search->nodes[node].parent) {
        struct state to = search->nodes[node].state,
                     from = search->nodes[search->nodes[node].parent].state;
        int m = __builtin_ctzll(from.labels ^ to.labels) / 8;
        path->moves[i] = (struct move){m, placement_in(&search->states, from, m),
                                       placement_in(&search->states, to, m)};
    }
}

bool dijkstra_path(struct dijkstra *search, const struct arrangement *goal, struct path *path)
{
    struct state state;
    if (!state_of(&search->states, goal, &state))
        return false;
    uint64_t key = key_of(&search->states, state);
    sparse_reserve(&search->table, 1);
    while (!(*sparse_at(&search->table, key) & NODE_MASK))
        if (!advance(search))
            return false;
    trace_back(search, (int)(*sparse_at(&search->table, key) & NODE_MASK) - 1, path);
    return true;
}
