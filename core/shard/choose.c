/* Mirrors ShardingPropagator.propagate_op_sharding_non_cached and
 * _propagate_use_strided_shard_flag. */
#include "core/shard/choose.h"

#include "core/meta/local.h"
#include "core/meta/mesh_placements.h"
#include "core/shard/search.h"

enum { BUDGET_PER_SLOT = 200 }; /* so that a long list alone does not exhaust the budget */

static int slot_count(const struct rule *r)
{
    return r->call->tensor_count + r->output_count;
}

static const struct mesh *mesh_at(const struct rule *r, struct spec spec)
{
    return &r->setting->meshes[spec.mesh];
}

static bool is_strided(const struct rule *r, struct spec spec)
{
    return has_strided_shard(spec.placements, mesh_at(r, spec)->ndim);
}

/* DTensor refuses plain arguments on different meshes. In lists and keywords it does not look. */
static void require_one_mesh(struct rule *r)
{
    const struct call *call = r->call;
    const struct tensor *first = NULL;
    for (int i = 0; i < call->given; i++) {
        const struct tensor *tensor = optional_tensor_arg(r, i);
        if (tensor && first && tensor->spec.mesh != first->spec.mesh && !r->sharding.decided)
            refuse_sharding(r, "%s and %s are on different meshes", name_of(r, first),
                            name_of(r, tensor));
        first = first ? first : tensor;
    }
    decline_if(r, !call->tensor_count, "no argument is a tensor on a mesh");
    for (int slot = 1; slot < call->tensor_count; slot++)
        decline_if(r, call->tensors[slot]->spec.mesh != call->tensors[0]->spec.mesh,
                   "%s is on another mesh", name_of(r, call->tensors[slot]));
}

static struct spec *choose_specs(struct rule *r, enum tie_break tie_break, struct budget *budget)
{
    struct spec spec = r->call->tensors[0]->spec;
    const struct mesh *mesh = mesh_at(r, spec);
    struct input_costs costs;
    input_costs_init(&costs, budget, mesh, r->call);

    const struct placement *winner = NULL;
    for (const struct shard_kinds *kinds = find_shard_kinds(r, mesh->ndim, budget); kinds;
         kinds = kinds->next) {
        if (winner)
            forget_targets(&costs);
        struct options options;
        expand_options(r, kinds, budget, &options);
        const struct placement *best = search_options(r, mesh, &options, tie_break, &costs);
        decline_if(r, winner && !equal_placements(winner, best, slot_count(r) * mesh->ndim),
                   "DTensor's choice depends on Python's hash seed");
        winner = best;
    }

    struct spec *specs = NEW(r->scope, struct spec, slot_count(r));
    spec.strided_as_order = costs.targets_ordered;
    for (int slot = 0; slot < slot_count(r); slot++) {
        spec.placements = winner + (size_t)slot * mesh->ndim;
        specs[slot] = spec;
    }
    return specs;
}

static bool gains_partial(const struct placement *from, const struct placement *to, int mesh_ndim)
{
    for (int m = 0; m < mesh_ndim; m++)
        if (is_partial(to[m]) && !equal_placement(from[m], to[m]))
            return true;
    return false;
}

/* DTensor costs even its only answer, which fails if a new partial cannot be reached. */
static struct spec *decided_specs(struct rule *r, struct budget *budget)
{
    struct spec *specs = r->sharding.decided;
    for (int slot = 0; slot < slot_count(r); slot++)
        decline_if(r, has_spec(r, slot) && !specs[slot].placements,
                   "the rule has not decided every tensor's placements");

    const struct mesh *mesh = mesh_at(r, r->call->tensors[0]->spec);
    struct input_costs costs;
    bool has_pricing = false;
    for (int slot = 0; slot < r->call->tensor_count; slot++) {
        const struct placement *target = specs[slot].placements;
        if (!gains_partial(r->call->tensors[slot]->spec.placements, target, mesh->ndim))
            continue;
        if (!has_pricing)
            input_costs_init(&costs, budget, mesh, r->call);
        has_pricing = true;
        costs.targets_ordered = specs[slot].strided_as_order;
        redistribute_cost(&costs, slot, target);
    }
    return specs;
}

enum strided_meaning strided_meaning(const struct setting *setting, const struct call *call)
{
    enum strided_meaning meaning = NO_STRIDED_INPUT;
    for (int slot = 0; slot < call->positional_tensor_count; slot++) {
        struct spec spec = call->tensors[slot]->spec;
        if (!has_strided_shard(spec.placements, setting->meshes[spec.mesh].ndim))
            continue;
        if (spec.strided_as_order)
            return STRIDED_AS_ORDER;
        meaning = STRIDED_AS_GIVEN;
    }
    return meaning;
}

static void apply_meaning(const struct rule *r, struct spec *specs)
{
    enum strided_meaning meaning = strided_meaning(r->setting, r->call);
    for (int slot = 0; slot < slot_count(r); slot++) {
        if (!has_spec(r, slot) || !is_strided(r, specs[slot]))
            specs[slot].strided_as_order = true; /* the protocol's default */
        else if (meaning != NO_STRIDED_INPUT)
            specs[slot].strided_as_order = meaning == STRIDED_AS_ORDER;
    }
}

/* Where no input moves, DTensor passes them on as they came, whatever the meaning. */
static void keep_unmoved_inputs(const struct rule *r, struct spec *specs)
{
    const struct call *call = r->call;
    for (int slot = 0; slot < call->positional_tensor_count; slot++)
        if (!equal_placements(call->tensors[slot]->spec.placements, specs[slot].placements,
                              mesh_at(r, specs[slot])->ndim))
            return;
    for (int slot = 0; slot < call->positional_tensor_count; slot++)
        if (is_strided(r, specs[slot]))
            specs[slot].strided_as_order = call->tensors[slot]->spec.strided_as_order;
}

static const int64_t *local_size_under(struct rule *r, const struct tensor *tensor,
                                       struct spec spec)
{
    const struct mesh *mesh = mesh_at(r, spec);
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement placement = spec.placements[m];
        decline_if(r, is_shard(placement) && (placement.dim < 0 || placement.dim >= tensor->ndim),
                   "DTensor would shard dimension %d of a %d-d tensor", placement.dim,
                   tensor->ndim);
    }
    int64_t *local = NEW(r->scope, int64_t, tensor->ndim);
    local_size(mesh, spec.placements, sizes_of(tensor), local);
    return local;
}

static void place_outputs(struct rule *r, const struct spec *specs)
{
    for (int i = 0; i < r->output_count; i++) {
        int slot = r->call->tensor_count + i;
        if (!has_spec(r, slot)) {
            r->outputs[i] = NULL;
            continue;
        }
        r->outputs[i]->spec = specs[slot];
        r->outputs[i]->local_size = local_size_under(r, r->outputs[i], specs[slot]);
    }
}

/* Binding made integers of them. */
static struct value booleans(struct rule *r, struct ints bound)
{
    struct values list = {bound.count, NEW(r->scope, struct value, bound.count)};
    for (int i = 0; i < bound.count; i++)
        list.at[i] = (struct value){.kind = VALUE_BOOL, .integer = bound.at[i]};
    return (struct value){.kind = VALUE_LIST, .list = list};
}

static struct local_call rewritten_call(struct rule *r, const struct spec *specs)
{
    const struct call *call = r->call;
    const int64_t **local_sizes = NEW(r->scope, const int64_t *, call->tensor_count);
    for (int slot = 0; slot < call->tensor_count; slot++)
        local_sizes[slot] = local_size_under(r, call->tensors[slot], specs[slot]);

    /* There is room for the arguments that were left out. */
    struct value *args = NEW(r->scope, struct value, call->op->schema->parameter_count + 1);
    for (int i = 0; i < call->given; i++)
        args[i] = call->op->schema->parameters[i].type == TYPE_BOOLS
                      ? booleans(r, call->args[i].ints)
                      : call->args[i];
    struct local_call local = {call->op->schema->name, {call->given, args}};
    return r->sharding.rewrite(r, local_sizes, &local) ? local : (struct local_call){0};
}

void shard_choose(struct rule *r, enum tie_break tie_break, struct choice *choice)
{
    require_one_mesh(r);
    int64_t allowance = SEARCH_BUDGET + (int64_t)BUDGET_PER_SLOT * slot_count(r);
    struct budget budget = {r->scope, allowance};
    struct spec *specs =
        r->sharding.decided ? decided_specs(r, &budget) : choose_specs(r, tie_break, &budget);
    if (r->setting->observer)
        r->setting->observer->after_choice(r->setting->observer, r);
    apply_meaning(r, specs);
    if (tie_break == PREFER_STAYING)
        keep_unmoved_inputs(r, specs);
    place_outputs(r, specs);

    *choice = (struct choice){.inputs = specs, .spent = allowance - budget.left};
    scope_charge(r->scope, (size_t)choice->spent);
    if (r->sharding.rewrite)
        choice->local_call = rewritten_call(r, specs);
}
