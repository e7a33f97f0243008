#include "proto/encode_explain.h"

struct small_map encode_transfer(struct buffer *out, const struct transfer *transfer,
                                 bool has_placements)
{
    struct small_map map = begin_map(out);
    pack_string(key(map, "kind"), collective_name(transfer->step.collective));
    if (transfer->mesh)
        pack_int(key(map, "mesh"), transfer->mesh);
    pack_int(key(map, "mesh_dim"), transfer->step.mesh_dim);
    pack_int(key(map, "bytes"), transfer->step.bytes);
    pack_double(key(map, "time_us"), transfer->step.cost);
    if (has_placements) {
        encode_placement(key(map, "from"), transfer->step.from);
        encode_placement(key(map, "to"), transfer->step.to);
    }
    if (transfer->input >= 0)
        pack_int(key(map, "input"), transfer->input);
    return map;
}

void encode_traffic(struct buffer *out, const struct traffic *traffic)
{
    pack_array(out, traffic->count);
    for (int i = 0; i < traffic->count; i++)
        encode_transfer(out, &traffic->at[i], true);
}

static void encode_slots(struct buffer *out, const struct rejections *all,
                         const struct rejection *one, int first, int end)
{
    pack_array(out, end - first);
    for (int slot = first; slot < end; slot++) {
        if (!one->placements[slot]) {
            pack_nil(out);
            continue;
        }
        pack_array(out, all->mesh_ndim);
        for (int m = 0; m < all->mesh_ndim; m++)
            encode_placement(out, one->placements[slot][m]);
    }
}

static void encode_choice(struct small_map map, const struct rejections *all,
                          const struct rejection *one)
{
    encode_slots(key(map, "inputs"), all, one, 0, all->input_count);
    encode_slots(key(map, "outputs"), all, one, all->first_output, all->slot_count);
}

static void encode_rejections(struct buffer *out, const struct rejections *all)
{
    pack_array(out, all->count);
    for (int i = 0; i < all->count; i++) {
        struct small_map map = begin_map(out);
        encode_choice(map, all, &all->at[i]);
        pack_double(key(map, "time_us"), all->at[i].cost);
    }
}

void encode_explanation(struct buffer *out, const struct reply *reply)
{
    static const struct rejections unknown = {0};
    const struct explanation *explanation = reply->explanation;
    const struct rejections *rejections = reply->rejections ? reply->rejections : &unknown;
    struct small_map map = begin_map(out);
    if (explanation->local_sizes) {
        encode_traffic(key(map, "collectives"), &explanation->traffic);
        pack_double(key(map, "time_us"), explanation->traffic.cost);
        if (explanation->problem)
            pack_string(key(map, "problem"), explanation->problem);
        pack_array(key(map, "local_sizes"), reply->input_count);
        for (int i = 0; i < reply->input_count; i++)
            encode_ints(out, explanation->local_sizes[i]);
        encode_rejections(key(map, "rejected"), rejections);
        if (rejections->dtensors.placements) {
            struct small_map theirs = begin_map(key(map, "dtensor"));
            encode_choice(theirs, rejections, &rejections->dtensors);
        }
        if (!rejections->complete)
            pack_bool(key(map, "rejected_complete"), false);
    }
    if (explanation->fusion.known) {
        struct small_map fusion = begin_map(key(map, "foreach"));
        pack_bool(key(fusion, "fused"), !explanation->fusion.obstacle);
        if (explanation->fusion.obstacle)
            pack_string(key(fusion, "reason"), explanation->fusion.obstacle);
    }
}
