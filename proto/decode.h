/* From an unpacked request to the core's, with every value checked as request.h promises. */
#pragma once

#include "proto/field.h"

enum tier { TIER_NATIVE, TIER_FAKE, TIER_EAGER, TIER_COUNT };

extern const char *const tier_names[TIER_COUNT];

/* Who may answer, in order. Each is there at most once, and there is at least one. */
struct tiers {
    int count;
    enum tier at[TIER_COUNT];
};

/* Fails through the scope with a message that names the op and the argument; request->op is set
 * as soon as it is known. The request's text points into the object's frame. */
void decode_request(struct scope *scope, const msgpack_object *object, struct request *request,
                    struct tiers *tiers);

/* Its parts, which a graph has apart. They take members by request_keys. decode_op() also refuses
 * unknown keys. */
void decode_op(struct decoder *decoder, const struct members *members, int key_count,
               struct request *request);
void decode_setting(const struct decoder *decoder, const struct members *members,
                    struct setting *setting, struct tiers *tiers);
void decode_arguments(struct decoder *decoder, const struct members *members,
                      struct request *request);
