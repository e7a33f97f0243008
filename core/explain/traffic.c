/* Mirrors OpDispatcher.redistribute_local_args. */
#include "core/explain/traffic.h"

#include "core/meta/local.h"
#include "core/meta/mesh_placements.h"

static void add(struct scope *scope, struct traffic *traffic, struct transfer transfer)
{
    traffic->at = scope_grow(scope, traffic->at, traffic->count, sizeof transfer);
    traffic->at[traffic->count++] = transfer;
    traffic->cost += transfer.step.cost;
}

bool same_spec_placements(const struct setting *setting, struct spec a, struct spec b)
{
    for (int m = 0; m < setting->meshes[a.mesh].ndim; m++)
        if (a.mesh != b.mesh || !same_placement(a.placements[m], b.placements[m]))
            return false;
    return true;
}

struct redistribution redistribute(struct planner *planner, const struct setting *setting,
                                   const struct tensor *tensor, struct spec target, int input,
                                   struct traffic *traffic)
{
    struct scope *scope = planner->budget.scope;
    if (target.mesh != tensor->spec.mesh)
        scope_fail(scope, ERROR_NO_SHARDING, "DTensor cannot move a tensor to another mesh");
    const struct mesh *mesh = &setting->meshes[target.mesh];
    struct redistribution move = {.target = target};
    bool reordered = tensor->spec.strided_as_order != target.strided_as_order &&
                     has_strided_shard(target.placements, mesh->ndim);
    if (reordered || !same_spec_placements(setting, tensor->spec, target))
        plan_redistribution(planner, mesh, tensor, tensor->spec, target, &move.plan);
    for (int i = 0; i < move.plan.count; i++)
        if (move.plan.steps[i].collective != COLLECTIVE_NONE)
            add(scope, traffic, (struct transfer){move.plan.steps[i], target.mesh, input});
    return move;
}

struct dispatch {
    struct scope *scope;
    const struct setting *setting;
    const struct arguments *arguments;
    struct redistribution *inputs; /* each starts as staying where it is */
    struct traffic *traffic;
    struct planner *planner;
    const struct reply *reply;
};

static void move_input(const struct dispatch *d, int input, struct spec target)
{
    d->inputs[input] = redistribute(d->planner, d->setting, d->arguments->tensors[input], target,
                                    input, d->traffic);
}

static void move_inputs(const struct dispatch *d)
{
    for (int i = 0; i < d->reply->input_count; i++)
        move_input(d, i, d->reply->inputs[i]);
}

static const struct mesh *mesh_of_first(const struct dispatch *d)
{
    return &d->setting->meshes[d->arguments->tensors[0]->spec.mesh];
}

/* A collective of the handler's own, on something that it has computed from the first input. */
static void exchange(const struct dispatch *d, enum collective collective, int mesh_dim,
                     struct placement from, int64_t bytes)
{
    struct plan_step step = plan_collective(mesh_of_first(d), collective, mesh_dim, bytes);
    step.from = from;
    add(d->scope, d->traffic, (struct transfer){step, d->arguments->tensors[0]->spec.mesh, 0});
}

static int64_t times(const struct dispatch *d, int64_t a, int64_t b)
{
    if (__builtin_mul_overflow(a, b, &a))
        scope_fail(d->scope, ERROR_LIMIT, "a collective would be over 2^63 bytes");
    return a;
}

/* Partials are reduced. Then the ranks that share the searched dimension gather their local
 * winners, and those winners' indices. */
static void run_arg_extremum(const struct dispatch *d)
{
    const struct tensor *self = d->arguments->tensors[0];
    const struct mesh *mesh = mesh_of_first(d);
    if (has_strided_shard(self->spec.placements, mesh->ndim) ||
        has_empty_shard(mesh, self->spec.placements, sizes_of(self), ~(dim_set)0)) {
        move_inputs(d);
        return;
    }
    struct placement *placements = NEW(d->scope, struct placement, mesh->ndim);
    for (int m = 0; m < mesh->ndim; m++) {
        if (is_shard(self->spec.placements[m]))
            placements[m] = self->spec.placements[m];
    }
    move_input(d, 0, (struct spec){placements, self->spec.mesh, true});

    const struct value *dim = given_argument(d->arguments, 1);
    bool whole = !dim || dim->kind == VALUE_NIL;
    int64_t searched = whole ? -1 : dim->integer + (dim->integer < 0 ? self->ndim : 0);
    int64_t local[MAX_DIMS], winners = 1;
    local_size(mesh, placements, sizes_of(self), local);
    for (int i = 0; i < self->ndim && !whole; i++)
        winners *= i == searched ? 1 : local[i];
    for (int m = 0; m < mesh->ndim; m++) {
        if (!is_shard(placements[m]) || (!whole && placements[m].dim != searched))
            continue;
        winners = times(d, winners, mesh->shape[m]);
        exchange(d, COLLECTIVE_ALL_GATHER, m, placements[m],
                 times(d, winners, dtype_bytes(self->dtype)));
        exchange(d, COLLECTIVE_ALL_GATHER, m, placements[m], times(d, winners, sizeof(int64_t)));
    }
}

/* The ranks that hold different parts of the first gradient agree on whether any overflowed. */
static void run_overflow_check(const struct dispatch *d)
{
    const struct mesh *mesh = mesh_of_first(d);
    for (int m = 0; m < mesh->ndim; m++)
        if (mesh->shape[m] > 1 &&
            d->arguments->tensors[0]->spec.placements[m].kind != PLACE_REPLICATE)
            exchange(d, COLLECTIVE_ALL_REDUCE, m, partial(REDUCE_MAX), sizeof(float));
}

/* One all-reduce over all ranks, which is put down to the outermost dimension that has several. */
static void agree_on_equality(const struct dispatch *d)
{
    const struct mesh *mesh = mesh_of_first(d);
    int m = 0;
    while (m + 1 < mesh->ndim && mesh->shape[m] == 1)
        m++;
    exchange(d, COLLECTIVE_ALL_REDUCE, m, partial(REDUCE_MIN), sizeof(int64_t));
}

static const struct handler {
    const char *op;
    void (*run)(const struct dispatch *d);
} handlers[] = {
    {"aten.argmax.default", run_arg_extremum},
    {"aten.argmin.default", run_arg_extremum},
    {"aten._amp_foreach_non_finite_check_and_unscale_.default", run_overflow_check},
};

struct redistribution *dispatch_call(struct scope *scope, const struct arguments *arguments,
                                     const struct reply *reply, struct traffic *traffic)
{
    const struct request *request = arguments->request;
    struct planner planner = new_planner(scope);
    struct dispatch d = {scope,     &request->setting,
                         arguments, NEW(scope, struct redistribution, reply->input_count),
                         traffic,   &planner,
                         reply};
    if (!reply->input_count)
        return d.inputs;
    for (int i = 0; i < reply->input_count; i++)
        d.inputs[i].target = arguments->tensors[i]->spec;
    for (size_t i = 0; i < sizeof handlers / sizeof *handlers; i++) {
        if (text_is(request->op, handlers[i].op)) {
            handlers[i].run(&d);
            return d.inputs;
        }
    }
    move_inputs(&d);
    if (text_is(request->op, "aten.equal.default"))
        agree_on_equality(&d);
    return d.inputs;
}
