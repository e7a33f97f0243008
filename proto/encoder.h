/* The parts of a reply's encoding that explanations and graphs use too. */
#pragma once

#include "core/meta/request.h"
#include "proto/pack.h"

struct encoder {
    struct buffer *out;
    const struct setting *setting;
    const struct symbol *symbols;
    bool tensors_as_nil;
};

/* A map of under 16 pairs, whose one-byte head counts them as they are added. */
struct small_map {
    struct buffer *out;
    size_t head;
};

static inline struct small_map begin_map(struct buffer *out)
{
    struct small_map map = {out, out->length};
    pack_map(out, 0);
    return map;
}

/* Returns the buffer, for the key's value. */
static inline __attribute__((always_inline)) struct buffer *key(struct small_map map,
                                                                const char *name)
{
    if (!map.out->failed)
        map.out->data[map.head]++;
    pack_string(map.out, name);
    return map.out;
}

static inline void encode_ints(struct buffer *out, struct ints ints)
{
    pack_array(out, ints.count);
    for (int i = 0; i < ints.count; i++)
        pack_int(out, ints.at[i]);
}

static inline void encode_placement(struct buffer *out, struct placement placement)
{
    char text[PLACEMENT_TEXT_BYTES];
    placement_format(placement, text);
    pack_string(out, text);
}

/* Adds "placements" and what goes with them to the map. */
void encode_spec(const struct encoder *encoder, struct small_map map, struct spec spec);

/* A tensor as a request gives it. Its strides may be NULL. */
void encode_descriptor(const struct encoder *encoder, const struct tensor *tensor);

/* Returns the reply's map, for more keys. */
struct small_map encode_tier_reply(struct buffer *out, const struct setting *setting,
                                   const struct reply *reply, const char *tier);
