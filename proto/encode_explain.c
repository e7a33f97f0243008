#include "proto/encode_explain.h"

#include "proto/encoder.h"

void encode_traffic(struct buffer *out, const struct traffic *traffic)
{
    pack_array(out, traffic->count);
    for (int i = 0; i < traffic->count; i++) {
        const struct transfer *transfer = &traffic->at[i];
        struct small_map map = begin_map(out);
        pack_string(key(map, "kind"), collective_name(transfer->step.collective));
        if (transfer->mesh)
            pack_int(key(map, "mesh"), transfer->mesh);
        pack_int(key(map, "mesh_dim"), transfer->step.mesh_dim);
        pack_int(key(map, "bytes"), transfer->step.bytes);
        pack_double(key(map, "time_us"), transfer->step.cost);
        encode_placement(key(map, "from"), transfer->step.from);
        encode_placement(key(map, "to"), transfer->step.to);
        if (transfer->input >= 0)
            pack_int(key(map, "input"), transfer->input);
    }
}
