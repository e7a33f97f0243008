/* How a tensor lies along one mesh dimension, and the protocol's text for that. */
#pragma once

#include "core/base/scope.h"
#include "core/base/text.h"

#include <stdint.h>

enum placement_kind {
    PLACE_REPLICATE,
    PLACE_SHARD,
    PLACE_STRIDED_SHARD,
    PLACE_PARTIAL,
    PLACE_NORM_PARTIAL,
    PLACE_MASK_PARTIAL,
    PLACE_SPLIT, /* only in candidates: stands for each kind of shard that the inputs have */
};

enum reduce {
    REDUCE_SUM,
    REDUCE_AVG,
    REDUCE_MIN,
    REDUCE_MAX,
    REDUCE_PRODUCT,
    REDUCE_BAND,
    REDUCE_BOR,
    REDUCE_BXOR,
    REDUCE_COUNT,
};

/* All zeros is Replicate. */
struct placement {
    uint8_t kind;
    uint8_t reduce;    /* partials; REDUCE_SUM for a norm */
    uint8_t mask_ndim; /* MaskP */
    int32_t dim;       /* shards: the tensor dimension; MaskP: the offset dimension */
    union {
        int64_t split_factor;
        double norm;
        const int64_t *mask_shape;
    };
};

static inline struct placement replicate(void)
{
    return (struct placement){.kind = PLACE_REPLICATE};
}

static inline struct placement shard(int dim)
{
    return (struct placement){.kind = PLACE_SHARD, .dim = dim};
}

static inline struct placement strided_shard(int dim, int64_t split_factor)
{
    return (struct placement){
        .kind = PLACE_STRIDED_SHARD, .dim = dim, .split_factor = split_factor};
}

static inline struct placement split(int dim)
{
    return (struct placement){.kind = PLACE_SPLIT, .dim = dim};
}

static inline struct placement partial(enum reduce reduce)
{
    return (struct placement){.kind = PLACE_PARTIAL, .reduce = reduce};
}

static inline struct placement norm_partial(double norm)
{
    return (struct placement){.kind = PLACE_NORM_PARTIAL, .norm = norm};
}

static inline struct placement mask_partial(int ndim, const int64_t *shape, int dim)
{
    return (struct placement){
        .kind = PLACE_MASK_PARTIAL, .mask_ndim = (uint8_t)ndim, .mask_shape = shape, .dim = dim};
}

/* Plain or strided. */
static inline bool is_shard(struct placement p)
{
    return p.kind == PLACE_SHARD || p.kind == PLACE_STRIDED_SHARD;
}

/* Of any of the three kinds. */
static inline bool is_partial(struct placement p)
{
    return p.kind >= PLACE_PARTIAL && p.kind <= PLACE_MASK_PARTIAL;
}

static inline bool same_placement(struct placement a, struct placement b)
{
    if (a.kind != b.kind || a.dim != b.dim || a.reduce != b.reduce)
        return false;
    if (a.kind == PLACE_NORM_PARTIAL)
        return a.norm == b.norm;
    if (a.kind == PLACE_MASK_PARTIAL)
        return a.mask_ndim == b.mask_ndim &&
               (!a.mask_ndim || !memcmp(a.mask_shape, b.mask_shape, a.mask_ndim * sizeof(int64_t)));
    return a.kind != PLACE_STRIDED_SHARD || a.split_factor == b.split_factor;
}

enum { PLACEMENT_TEXT_BYTES = 1400 }; /* a MaskP of 64 dimensions */

/* False if the text is no placement. A shard's dimension may be negative or out of range. */
bool placement_parse(struct scope *scope, struct text text, struct placement *placement);

/* Returns the length; the text also ends in NUL. */
size_t placement_format(struct placement placement, char text[PLACEMENT_TEXT_BYTES]);
