/* Facts about every aten op, generated from PyTorch's registries by generate_schemas.py. */
#pragma once

#include "core/meta/release.h"
#include "core/meta/value.h"

enum parameter_type {
    TYPE_TENSOR,
    TYPE_TENSORS,
    TYPE_OPTIONAL_TENSORS,
    TYPE_SCALAR,
    TYPE_SCALARS,
    TYPE_INT,
    TYPE_INTS,
    TYPE_FLOAT,
    TYPE_FLOATS,
    TYPE_BOOL,
    TYPE_BOOLS,
    TYPE_STRING,
    TYPE_DTYPE,
    TYPE_DEVICE,
    TYPE_LAYOUT,
    TYPE_FORMAT,
    TYPE_OBJECT, /* a generator, storage or stream: no request can hold one */
};

enum parameter_flag {
    PARAMETER_OPTIONAL = 1 << 0,
    PARAMETER_KEYWORD = 1 << 1,
    PARAMETER_WRITTEN = 1 << 2,
    PARAMETER_OUT = 1 << 3,
    PARAMETER_NUMBER = 1 << 4, /* a Tensor for which PyTorch also takes a number */
};

struct parameter {
    const char *name;
    uint8_t type, flags;
    uint8_t length;                    /* the N of int[N], which one integer fills */
    const struct value *default_value; /* already bound; NULL if the argument is required */
};

enum schema_flag {
    SCHEMA_INPLACE = 1 << 0,      /* writes its result into its first argument */
    SCHEMA_OUT = 1 << 1,          /* writes its results into its last arguments */
    SCHEMA_LIST = 1 << 2,         /* a foreach or fused op, for core/foreach */
    SCHEMA_GENERATED = 1 << 3,    /* has no kernel of its own: calls another variant and copies */
    SCHEMA_STRUCTURED = 1 << 4,   /* its variants share one metadata function in PyTorch */
    SCHEMA_SEES_CONJ = 1 << 5,    /* the kernel gets a conjugate view as it is, not a copy */
    SCHEMA_SEES_NEG = 1 << 6,     /* the same for a negative view */
    SCHEMA_RETURNS_LIST = 1 << 7, /* returns exactly one Tensor[] */
    SCHEMA_COMPOSITE = 1 << 12,   /* PyTorch runs it as other ops */
    SCHEMA_RANDOM = 1 << 13,
    SCHEMA_VIEW = 1 << 14,

    DTENSOR_STRATEGY = 1 << 8,   /* DTensor has a strategy for it */
    DTENSOR_DECOMPOSES = 1 << 9, /* it has none, but tries the op's decomposition */
    DTENSOR_UNEVEN = 1 << 10,    /* an input may stay on shards of which some are empty */
    DTENSOR_FILTERED = 1 << 11,  /* the strategy's whole-mesh filter applies to this variant */
};

struct schema {
    const char *name;    /* "aten.add.Tensor" */
    const char *base;    /* the functional op that this is the in-place or out= form of, or NULL */
    const char *element; /* the op that a foreach op runs on each element, or NULL */
    uint16_t flags;
    uint8_t return_count, parameter_count;
    const struct parameter *parameters;
    uint8_t first_release, last_release;
};

/* Sorted by name. An op that differs between releases has a row for each form. */
extern const struct schema schemas[];
extern const int schema_count;
