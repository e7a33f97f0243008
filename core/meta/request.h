/* One question and its answer, as the protocol defines them. */
#pragma once

#include "core/meta/release.h"
#include "core/meta/value.h"

struct mesh {
    int ndim;
    int64_t shape[MAX_MESH_DIMS]; /* each at least 1; their product fits in 32 bits */
    int64_t coordinate[MAX_MESH_DIMS];
    int64_t devices_per_host;
    struct device device;
};

struct rule;
struct size_codes;

/* Sees a rule once its placements are chosen: for a list op, that of each distinct element. */
struct choice_observer {
    void (*after_choice)(struct choice_observer *observer, struct rule *r);
};

/* What an answer depends on besides the call itself. */
struct setting {
    int mesh_count; /* 0 asks for metadata only */
    const struct mesh *meshes;
    struct torch_build torch;
    enum dtype default_dtype;
    bool explain;
    bool has_gather_limit;
    int64_t gather_limit; /* in bytes, for a call that runs replicated for want of a strategy */
    struct choice_observer *observer; /* or NULL; no request can name one */
    struct size_codes *codes;         /* NULL unless sizes are codes for expressions */
};

struct keyword {
    struct text name;
    struct value value;
};

/* A size that depends on values, or one of a request's symbols. */
struct symbol {
    int64_t min, max; /* max is -1 where there is no bound */
    struct text name; /* empty for "u" and its index; a caller's or worker's may be an expression */
    bool has_hint;
    int64_t hint;
};

/* Whoever makes a request checks each value alone. Every tensor has strides and tensor_fits(),
 * unless it is symbolic. In a sharded request each has placements for its mesh, with shard
 * dimensions in range. There are at most MAX_TENSORS. The core checks the rest. */
struct request {
    struct text op;
    struct values args;
    int keyword_count;
    struct keyword *keywords;
    struct setting setting;
    bool has_symbols; /* it declares them, and so takes an answer with guards */
    int symbol_count;
    struct symbol *symbols;
};

/* The call that this rank runs in place of the one that was asked about. */
struct local_call {
    const char *op;     /* NULL if the call runs as it is */
    struct values args; /* bound values; a tensor is written as nil */
};

/* How an answer departs from DTensor's. Where several apply, the later one is told. */
enum departure {
    SAME_AS_DTENSOR,
    OTHER_LAYOUT, /* the kernel's, which FakeTensor's may not be */
    OTHER_CHOICE, /* DTensor's own is not certain */
    DTENSOR_REFUSES,
    DTENSOR_ERRS,    /* it would give a wrong result, or fail on some ranks */
    RUNS_REPLICATED, /* it refuses, and the inputs are gathered for want of a strategy */
    DEPARTURE_COUNT,
};

/* The protocol's name, such as "fault". */
static inline const char *departure_name(enum departure departure)
{
    static const char *const names[DEPARTURE_COUNT] = {NULL,      "layout", "choice",
                                                       "refusal", "fault",  "replicated"};
    return names[departure];
}

struct correction {
    enum departure departure;
    const char *why;        /* a constant */
    int64_t gathered_bytes; /* RUNS_REPLICATED */
};

static inline void add_correction(struct correction *so_far, struct correction correction)
{
    if (correction.departure > so_far->departure)
        *so_far = correction;
}

struct reply {
    struct values outputs; /* nil, tensors, and lists of tensors */
    int symbol_count;
    struct symbol *symbols;

    bool holds_for_symbols; /* the rule has said so */

    /* For a request that has symbols. */
    bool has_guards;
    int guard_count;
    const char **guards;

    /* Metadata only. */
    int mutated_count;
    int64_t *mutated;
    struct values changed;

    /* Sharded only. */
    int input_count;
    struct spec *inputs;
    struct local_call local_call;
    struct correction correction;

    /* With `explain` only: see core/explain. */
    const struct explanation *explanation;
    const struct rejections *rejections; /* NULL unless one C rule has chosen for the whole call */
};
