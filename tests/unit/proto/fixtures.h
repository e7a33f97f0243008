/* Writes and reads MessagePack as JSON in which ' stands for ". */
#pragma once

#include "proto/service/responder.h"

#include <check.h>
#include <jansson.h>

json_t *parsed(const char *json);
struct buffer packed(const char *json);
void assert_packed(struct text bytes, const char *json);

static inline struct text text_of(struct buffer buffer)
{
    return (struct text){buffer.data, buffer.length};
}

#define MM_REQUEST                                                           \
    "{'op': 'aten.mm.default', 'meshes': [{'shape': [2, 4]}], 'args': ["     \
    "{'size': [8, 16], 'dtype': 'float32', 'placements': ['S(0)', 'S(1)']}," \
    "{'size': [16, 32], 'dtype': 'float32', 'placements': ['R', 'S(0)']}]}"

TCase *frame_tests(void);
TCase *decode_tests(void);
TCase *encode_tests(void);
TCase *graph_tests(void);
