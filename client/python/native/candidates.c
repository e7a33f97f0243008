/* Lists the candidates among which the rules choose, for `shardprop check`. */
#include "client/python/native/candidates.h"

#include "core/shard/combinations.h"
#include "core/shard/input_costs.h"
#include "proto/service/responder.h"

struct listing {
    struct choice_observer observer; /* first, so that observe() finds the rest */
    bool observed, is_listed;
    struct combination combination;
    struct input_costs costs;
    uint32_t count;
    struct buffer candidates;
};

static void pack_placements(struct listing *listing, int first_slot, int end_slot)
{
    struct buffer *out = &listing->candidates;
    pack_array(out, end_slot - first_slot);
    for (int slot = first_slot; slot < end_slot; slot++) {
        const struct placement *placements = listing->combination.placements[slot];
        int count = placements ? listing->combination.mesh->ndim : 0;
        pack_array(out, count);
        for (int m = 0; m < count; m++) {
            char text[PLACEMENT_TEXT_BYTES];
            placement_format(placements[m], text);
            pack_string(out, text);
        }
    }
}

static bool pack_candidate(void *context)
{
    struct listing *listing = context;
    int inputs = listing->combination.rule->call->tensor_count;
    int positional = listing->combination.rule->call->positional_tensor_count;
    double cost = 0;
    for (int slot = 0; slot < positional; slot++)
        cost += redistribute_cost(&listing->costs, slot, listing->combination.placements[slot]);
    pack_array(&listing->candidates, 3);
    pack_placements(listing, 0, positional);
    pack_placements(listing, inputs, listing->combination.options->slot_count);
    pack_double(&listing->candidates, cost);
    listing->count++;
    return false;
}

static void observe(struct choice_observer *observer, struct rule *r)
{
    struct listing *listing = (struct listing *)observer;
    bool is_first = !listing->observed;
    listing->observed = true;
    if (!is_first || r->sharding.decided || !dtensor_has_candidates(r))
        return;
    const struct mesh *mesh = mesh_of(r, r->call->tensors[0]);
    struct budget budget = {r->scope, SEARCH_BUDGET};
    const struct shard_kinds *kinds = find_shard_kinds(r, mesh->ndim, &budget);
    if (kinds->next)
        return;
    struct options options;
    struct option_list lists[MAX_MESH_DIMS];
    input_costs_init(&listing->costs, &budget, mesh, r->call);
    expand_options(r, DTENSORS_OFFERS, kinds, &budget, &options);
    combination_init(&listing->combination, r, mesh, &options, &budget);
    list_options(&listing->combination, 0, lists);
    visit_combinations(&listing->combination, lists,
                       &(struct visitor){NULL, pack_candidate, listing});
    listing->is_listed = true;
}

PyObject *list_candidates(struct responder *responder, struct text request)
{
    struct listing listing = {.observer.after_choice = observe};
    if (responder_read_request(responder, request)) {
        responder->request.setting.observer = &listing.observer;
        responder_propagate(responder);
    }
    responder_release(responder);

    struct packing packing = {0};
    if (listing.is_listed) {
        pack_array(&packing.out, listing.count);
        buffer_append(&packing.out, listing.candidates.data, listing.candidates.length);
    } else {
        pack_nil(&packing.out);
    }
    packing.out.failed |= listing.candidates.failed;
    buffer_free(&listing.candidates);
    return finish_packing(&packing, true);
}
