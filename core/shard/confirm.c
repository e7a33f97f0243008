#include "core/shard/confirm.h"

#include "core/meta/local.h"
#include "core/meta/mesh_placements.h"
#include "core/shard/combinations.h"

static bool is_chosen(const struct options *options, int option, const struct rule *r,
                      const struct spec *chosen, int m)
{
    for (int slot = 0; slot < options->slot_count; slot++)
        if (has_spec(r, slot) &&
            !same_placement(option_row(options, option)[slot], chosen[slot].placements[m]))
            return false;
    return true;
}

static bool stop(void *context)
{
    (void)context;
    return true;
}

struct spec *confirmed_choice(struct rule *r, struct budget *budget)
{
    const struct reply *at_hints = r->setting->codes->at_hints;
    decline_if(r, at_hints->outputs.count != r->output_count, "the number of outputs varies");
    const struct mesh *mesh = mesh_of(r, r->call->tensors[0]);
    struct options options;
    expand_options(r, TRUE_OFFERS, find_shard_kinds(r, mesh->ndim, budget), budget, &options);
    struct combination combination;
    combination_init(&combination, r, mesh, &options, budget);
    struct option_list lists[MAX_MESH_DIMS];
    list_options(&combination, 0, lists);
    for (int m = 0; m < mesh->ndim; m++) {
        int kept = 0;
        for (int i = 0; i < lists[m].count; i++)
            if (is_chosen(&options, lists[m].at[i].option, r, at_hints->inputs, m))
                lists[m].at[kept++] = lists[m].at[i];
        lists[m].count = kept;
    }
    decline_if(r, !visit_combinations(&combination, lists, &(struct visitor){.visit = stop}),
               "the choice at the hints is not true for other sizes");
    return memcpy(NEW(r->scope, struct spec, options.slot_count), at_hints->inputs,
                  options.slot_count * sizeof(struct spec));
}

/* The last rank's part is the shortest. */
static void guard_no_empty_shard(struct rule *r, const struct tensor *tensor, struct spec spec,
                                 int dim)
{
    const struct mesh *mesh = &r->setting->meshes[spec.mesh];
    int64_t last = tensor->size[dim];
    if (!is_symbolic(r, last) || has_even_shards(mesh, spec.placements, sizes_of(tensor), DIM(dim)))
        return;
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement p = spec.placements[m];
        if (!is_shard(p) || p.dim != dim)
            continue;
        decline_if(r, p.kind != PLACE_SHARD, "an uneven strided shard may be empty");
        int64_t others = checked_mul(r, mesh->shape[m] - 1, divided_up(r, last, mesh->shape[m]));
        decline_if(r, !size_less(r, others, last), "a shard is empty");
        last = checked_add(r, last, -others);
    }
}

/* DTensor's costs and filters treat unbacked sizes in ways of their own. */
static void admit_unbacked(struct rule *r, const struct spec *specs)
{
    const struct size_codes *codes = r->setting->codes;
    bool has_unbacked = false, is_settled = !codes->at_hints->correction.departure;
    for (int slot = 0; slot < r->call->tensor_count; slot++) {
        const struct tensor *input = r->call->tensors[slot];
        is_settled &= equal_placements(input->spec.placements, specs[slot].placements,
                                       mesh_of(r, input)->ndim);
        for (int d = 0; d < input->ndim; d++) {
            struct polynomial size = decoded(codes, input->size[d]);
            has_unbacked |= is_unbacked(codes->env, &size);
            is_settled &= !is_unbacked(codes->env, &size) || !has_dim(sharded_dims(r, input), d);
        }
    }
    decline_if(r, has_unbacked && !is_settled, "the choice may depend on an unbacked size");
}

void guard_choice(struct rule *r, const struct spec *specs)
{
    admit_unbacked(r, specs);
    for (int i = 0; i < r->sharding.need_count; i++) {
        const struct need *need = &r->sharding.needs[i];
        for (int d = 0; d < need->tensor->ndim && need->kind == NOT_EMPTY; d++)
            if (has_dim(need->dims, d) && has_spec(r, need->tensor->slot))
                guard_no_empty_shard(r, need->tensor, specs[need->tensor->slot], d);
    }
}
