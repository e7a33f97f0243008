/* Mirrors ShardingPropagator.propagate_op_sharding_non_cached and
 * _propagate_use_strided_shard_flag. */
#include "core/shard/choose.h"

#include "core/meta/local.h"
#include "core/meta/mesh_placements.h"
#include "core/shard/confirm.h"
#include "core/shard/search.h"
#include "core/shard/truth.h"

enum { USUAL_GATHER_LIMIT = 256 << 20 };
enum { LONG_SEARCH = SEARCH_BUDGET / 12 };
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

const struct placement **placements_by_slot(const struct rule *r, const struct spec *specs)
{
    const struct placement **placements = NEW(r->scope, const struct placement *, slot_count(r));
    for (int slot = 0; slot < slot_count(r); slot++)
        placements[slot] = has_spec(r, slot) ? specs[slot].placements : NULL;
    return placements;
}

/* One search among a set of offers. */
struct attempt {
    struct rule *r;
    enum offer_set set;
    enum tie_break tie_break;
    struct budget *budget;
    struct input_costs *costs; /* one for all attempts, which so share their searches for paths */
    struct spec *specs;        /* NULL if there is no choice */
    const char *fault;
};

static bool hashes_vary(const struct rule *r)
{
    for (int slot = 0; slot < r->call->tensor_count; slot++)
        if (has_partial(r, r->call->tensors[slot]) || is_strided(r, r->call->tensors[slot]->spec))
            return true;
    return false;
}

/* DTensor goes through Python sets, whose order can differ between ranks. The other orders change
 * only what the reply says of the choice, which is not worth a long search twice. */
static void note_other_orders(struct attempt *a, const struct shard_kinds *kinds,
                              const struct placement *winner)
{
    struct rule *r = a->r;
    const struct mesh *mesh = mesh_of(r, r->call->tensors[0]);
    const char *why = "DTensor's choice may depend on Python's hash seed";
    bool reverses = is_decomposed(r) && hashes_vary(r);
    for (kinds = reverses ? kinds : kinds->next; kinds; kinds = reverses ? NULL : kinds->next) {
        if (a->budget->left < SEARCH_BUDGET - LONG_SEARCH) {
            depart(r, OTHER_CHOICE, why);
            return;
        }
        forget_targets(a->costs);
        struct options options;
        expand_options(r, a->set, kinds, a->budget, &options);
        if (reverses)
            reverse_options(&options);
        const char *fault = NULL;
        const struct placement *other =
            search_options(r, mesh, &options, a->tie_break, a->costs, &fault);
        if (!other || !equal_placements(winner, other, slot_count(r) * mesh->ndim))
            depart(r, OTHER_CHOICE, why);
    }
}

static void choose_among_offers(struct scope *scope, void *context)
{
    struct attempt *a = context;
    struct rule *r = a->r;
    struct spec spec = r->call->tensors[0]->spec;
    const struct mesh *mesh = mesh_at(r, spec);
    if (a->costs->call)
        forget_targets(a->costs);
    else
        input_costs_init(a->costs, a->budget, mesh, r->call);
    const struct shard_kinds *kinds = find_shard_kinds(r, mesh->ndim, a->budget);
    struct options options;
    expand_options(r, a->set, kinds, a->budget, &options);
    const struct placement *winner =
        search_options(r, mesh, &options, a->tie_break, a->costs, &a->fault);
    if (!winner)
        return;
    if (a->set == DTENSORS_OFFERS)
        note_other_orders(a, kinds, winner);

    a->specs = NEW(scope, struct spec, slot_count(r));
    spec.strided_as_order = a->costs->targets_ordered;
    for (int slot = 0; slot < slot_count(r); slot++) {
        spec.placements = winner + (size_t)slot * mesh->ndim;
        a->specs[slot] = spec;
    }
    if (!a->fault)
        a->fault = mesh_fault(r, mesh, placements_by_slot(r, a->specs));
}

static void attempt(struct attempt *a, void (*choose)(struct scope *, void *))
{
    if (!scope_try(a->r->scope, choose, a) && a->r->scope->error.code != ERROR_NO_SHARDING)
        scope_refail(a->r->scope, "%s", "");
}

static _Noreturn void refuse_all(struct rule *r, const char *fault)
{
    if (r->correction.departure >= DTENSOR_REFUSES)
        fault = r->correction.departure == DTENSOR_ERRS ? r->correction.why : NULL;
    if (schema_has(r, SCHEMA_INPLACE))
        refuse_untrue(
            r, fault,
            "an in-place op cannot move what it writes to, and no way of running it there gives "
            "the right result; redistribute that to Replicate first, or use the functional op");
    decline_if(
        r, schema_has(r, SCHEMA_OUT) && !fault && is_decomposed(r) && r->sharding.is_approximate,
        "DTensor's decomposition may find a way to the placements of out");
    if (schema_has(r, SCHEMA_OUT))
        refuse_untrue(r, fault,
                      "no way of running it gives the result the placements of out; redistribute "
                      "out to Replicate first, or leave it out");
    refuse_untrue(
        r, fault,
        "no way of running it on these placements gives the right result; redistribute the "
        "arguments that it writes to, and those given by keyword, to Replicate first");
}

/* A path beside a strided shard may not exist, but every tensor can be gathered. */
static struct spec *replicated_specs(struct rule *r)
{
    const struct tensor *first = r->call->tensors[0];
    const struct mesh *mesh = mesh_of(r, first);
    struct spec whole = {NEW(r->scope, struct placement, mesh->ndim), first->spec.mesh, true};
    struct spec *specs = NEW(r->scope, struct spec, slot_count(r));
    for (int slot = 0; slot < slot_count(r); slot++)
        specs[slot] = whole;
    const char *fault = mesh_fault(r, mesh, placements_by_slot(r, specs));
    for (int slot = 0; slot < r->call->tensor_count; slot++)
        for (int m = 0; m < mesh->ndim && !fault; m++)
            fault = move_fault(r, r->call->tensors[slot], m, replicate());
    if (fault)
        refuse_all(r, fault);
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
static void check_decided(struct scope *scope, void *context)
{
    struct attempt *a = context;
    struct rule *r = a->r;
    (void)scope;
    struct spec *specs = r->sharding.decided;
    for (int slot = 0; slot < slot_count(r); slot++)
        decline_if(r, has_spec(r, slot) && !specs[slot].placements,
                   "the rule has not decided every tensor's placements");

    const struct mesh *mesh = mesh_at(r, r->call->tensors[0]->spec);
    struct input_costs costs;
    bool has_pricing = false;
    for (int slot = 0; slot < r->call->tensor_count; slot++) {
        const struct placement *target = specs[slot].placements;
        for (int m = 0; m < mesh->ndim && !a->fault; m++)
            a->fault =
                mesh->shape[m] > 1 ? move_fault(r, r->call->tensors[slot], m, target[m]) : NULL;
        if (!gains_partial(r->call->tensors[slot]->spec.placements, target, mesh->ndim))
            continue;
        if (!has_pricing)
            input_costs_init(&costs, a->budget, mesh, r->call);
        has_pricing = true;
        costs.targets_ordered = specs[slot].strided_as_order;
        redistribute_cost(&costs, slot, target);
    }
    a->specs = specs;
    if (!a->fault)
        a->fault = mesh_fault(r, mesh, placements_by_slot(r, specs));
}

static struct spec *choose_specs(struct rule *r, enum tie_break tie_break, struct budget *budget)
{
    if (!dtensor_has_candidates(r)) {
        depart(r, DTENSOR_REFUSES, "DTensor has no strategy for this op");
        for (int slot = 0; slot < r->call->tensor_count && !r->sharding.takes_empty_shards; slot++)
            kernel_needs_elements(r, r->call->tensors[slot], ~(dim_set)0);
    }
    if (r->setting->codes && !r->sharding.decided)
        return confirmed_choice(r, budget);
    struct input_costs costs;
    costs.call = NULL;
    struct attempt theirs = {r, DTENSORS_OFFERS, tie_break, budget, .costs = &costs}, ours = theirs;
    if (r->sharding.decided || !r->sharding.is_past_dtensor) {
        attempt(&theirs, r->sharding.decided ? check_decided : choose_among_offers);
        if (theirs.specs && !theirs.fault)
            return theirs.specs;
        r->sharding.untrue = r->sharding.untrue ? r->sharding.untrue : theirs.specs;
        if (theirs.specs)
            depart(r, DTENSOR_ERRS, theirs.fault);
        else
            depart(r, DTENSOR_REFUSES, "DTensor finds no way to run it on these placements");
    }
    ours.set = TRUE_OFFERS;
    if (!r->sharding.decided)
        attempt(&ours, choose_among_offers);
    return ours.specs ? ours.specs : replicated_specs(r);
}

static bool offers_shards(const struct rule *r)
{
    for (int i = 0; i < r->sharding.candidate_count; i++) {
        const struct candidate *candidate = &r->sharding.candidates[i];
        for (int c = 0; c < candidate->cell_count; c++) {
            struct placement placement = candidate->cells[c].placement;
            if (placement.kind == PLACE_SPLIT || is_shard(placement))
                return true;
        }
    }
    return false;
}

static bool has_shards(const struct rule *r, const struct spec *specs)
{
    for (int slot = 0; slot < r->call->tensor_count; slot++)
        for (int m = 0; m < mesh_at(r, specs[slot])->ndim; m++)
            if (is_shard(specs[slot].placements[m]))
                return true;
    return false;
}

static int64_t gathered_bytes(const struct rule *r, const struct spec *specs)
{
    int64_t bytes = 0;
    for (int slot = 0; slot < r->call->tensor_count; slot++) {
        const struct tensor *input = r->call->tensors[slot];
        const struct mesh *mesh = mesh_of(r, input);
        int64_t own = numel(input) * dtype_bytes(input->dtype);
        bool moves = false;
        for (int m = 0; m < mesh->ndim; m++) {
            own /= is_shard(specs[slot].placements[m]) ? mesh->shape[m] : 1;
            moves |= mesh->shape[m] > 1 &&
                     !equal_placement(input->spec.placements[m], specs[slot].placements[m]);
        }
        if (moves && __builtin_add_overflow(bytes, own, &bytes))
            return INT64_MAX;
    }
    return bytes;
}

/* Where DTensor refuses and nothing can be offered, the answer is to gather. That has a limit. */
static void limit_gathering(struct rule *r, const struct spec *specs)
{
    if (r->correction.departure != DTENSOR_REFUSES)
        return;
    int64_t bytes = gathered_bytes(r, specs);
    if (offers_shards(r) && (!bytes || has_shards(r, specs)))
        return;
    int64_t limit = r->setting->has_gather_limit ? r->setting->gather_limit : USUAL_GATHER_LIMIT;
    if (bytes > limit || (!limit && !r->sharding.decided))
        refuse_sharding(r,
                        "%s, and to run it replicated would gather %" PRId64
                        " bytes; gather_limit is %" PRId64,
                        r->correction.why, bytes, limit);
    if (bytes)
        r->correction = (struct correction){RUNS_REPLICATED, r->correction.why, bytes};
}

/* A set of several partials has more orders than note_other_orders() tries. On a single rank, even
 * DTensor's false candidates are true. */
static bool has_unusual_partials(const struct rule *r)
{
    const struct placement *first = NULL;
    for (int slot = 0; slot < r->call->tensor_count; slot++) {
        const struct tensor *input = r->call->tensors[slot];
        for (int m = 0; m < mesh_of(r, input)->ndim; m++) {
            const struct placement *own = &input->spec.placements[m];
            if (is_partial(*own) &&
                (mesh_of(r, input)->shape[m] == 1 || (first && !same_placement(*first, *own))))
                return true;
            first = !first && is_partial(*own) ? own : first;
        }
    }
    return false;
}

static void note_traced_choice(struct rule *r)
{
    if (is_decomposed(r) && (r->sharding.decided || r->sharding.is_approximate ||
                             schema_has(r, SCHEMA_OUT) || has_unusual_partials(r)))
        depart(r, OTHER_CHOICE, "DTensor decomposes the op, and may choose otherwise or refuse it");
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
    struct spec *specs = choose_specs(r, tie_break, &budget);
    if (r->setting->codes)
        guard_choice(r, specs);
    limit_gathering(r, specs);
    note_traced_choice(r);
    if (r->setting->observer)
        r->setting->observer->after_choice(r->setting->observer, r);
    apply_meaning(r, specs);
    if (tie_break == PREFER_STAYING)
        keep_unmoved_inputs(r, specs);
    place_outputs(r, specs);

    *choice = (struct choice){
        .inputs = specs, .untrue = r->sharding.untrue, .spent = allowance - budget.left};
    scope_charge(r->scope, (size_t)choice->spent);
    if (r->sharding.rewrite)
        choice->local_call = rewritten_call(r, specs);
}
