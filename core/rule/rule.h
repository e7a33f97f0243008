/* What a rule is written with: its row, the call's arguments, checks and outputs.
 *
 * A rule is one function that checks a call, makes its outputs and, in a sharded request, offers
 * the ways to shard it (offers.h, factors.h). It describes the functional op only: apply.c
 * derives the in-place and out= forms, and core/foreach the list forms. A failed check does not
 * return. */
#pragma once

#include "core/meta/size_codes.h"
#include "core/meta/strides.h"
#include "core/rule/call.h"
#include "core/rule/offers.h"

#include <inttypes.h>

struct rule;

enum row_flag {
    SHARDS = 1 << 0,  /* the rule makes offers; without, a deterministic op may run replicated */
    INPLACE = 1 << 1, /* the row also serves the in-place form, unless that has its own row */
    OUT = 1 << 2,     /* the same for the out= form */

    /* How the in-place and out= forms take a result. A rule may change them in rule->flags. */
    CASTS = 1 << 4,          /* the target may have any dtype that the result can be cast to */
    OUT_CONTIGUOUS = 1 << 5, /* a resized out is contiguous, whatever the result's strides */
    MAY_OVERLAP = 1 << 6,    /* the kernel does not refuse a target that overlaps itself */
    MAY_ALIAS = 1 << 7, /* of targets that share an input's memory, the kernel refuses those that
                           partly overlap it, as TensorIterator does; else all are declined */

    RARE_DTYPES = 1 << 8,   /* the rule is right for UNCOMMON_DTYPES too; else they are declined */
    MIXED_DEVICES = 1 << 9, /* the rule checks devices itself, and sets rule->device */
    SMALL_INTS = 1 << 10,   /* sizes and integer arguments over 2^30 are declined, so that the
                               rule's sums of products of two cannot overflow */
    DECOMPOSED = 1 << 11,   /* lacking a strategy, DTensor finds the offers by decomposing the op */
    OUT_NOT_SHARDED = 1 << 12, /* DTensor's strategy for the out= form forgets out, and fails */

    DRAWS_NOTHING = 1 << 15, /* PyTorch tags the op as random, but the rule admits no such call */
    ONE_STEP = 1 << 16,      /* FakeTensor too takes it as one elementwise step */
    KNOWS_FAKE_LAYOUT = 1 << 17, /* the rule itself says wherever FakeTensor's layout may differ */

    SYMBOLIC = 1 << 18, /* see holds_for_symbols() */

    /* What a view op does with its view, other than return it. */
    RETURNS_COPY = 1 << 13,  /* view_copy and its like: a contiguous copy */
    CHANGES_INPUT = 1 << 14, /* squeeze_ and its like: the first argument becomes the view */
};

/* One op's declaration. A family that has more to say of its ops has a row type of its own, which
 * starts with `struct op_row op`. */
struct op_row {
    const char *name; /* "mm", "add.Tensor" */
    void (*rule)(struct rule *r);
    unsigned flags;
    dtype_set dtypes; /* those that the CPU kernel has, for require_kernel() */
};
#define ROW(type, r) ((const struct type *)(r)->row)

struct family {
    const char *rows;
    size_t bytes, row_bytes;
};

/* Ends a family's file, whose stem is `name`. The folder's meson.build lists it. */
#define FAMILY(name, rows) \
    const struct family name##_family = {(const char *)(rows), sizeof(rows), sizeof((rows)[0])}

struct rule {
    struct scope *scope;
    const struct setting *setting;
    const struct call *call;
    const struct op_row *row;
    unsigned flags;       /* starts as the row's */
    struct device device; /* the inputs', and the default for outputs */

    int output_count;
    struct tensor **outputs; /* NULL for an absent tensor or a number */
    int symbol_count;
    struct symbol *symbols;
    struct values changed;
    struct sharding sharding;
    struct correction correction;
    struct factor *last_factor;
};

static inline bool is_sharded(const struct rule *r)
{
    return r->setting->mesh_count > 0;
}

static inline const struct mesh *mesh_of(const struct rule *r, const struct tensor *tensor)
{
    return &r->setting->meshes[tensor->spec.mesh];
}

static inline bool off_cpu(const struct rule *r)
{
    return r->device.type != DEVICE_CPU;
}

/* Whether DTensor gets its candidates by tracing the op's decomposition. */
static inline bool is_decomposed(const struct rule *r)
{
    return (r->flags & DECOMPOSED) && (r->call->op->schema->flags & DTENSOR_DECOMPOSES);
}

static inline bool dtensor_has_candidates(const struct rule *r)
{
    return (r->call->op->schema->flags & DTENSOR_STRATEGY) || is_decomposed(r);
}

/* Whether it is FakeTensor's checks, not the CPU kernel's, that decide whether the call is valid.
 * The outputs are the kernel's either way. */
static inline bool fake_checks(const struct rule *r)
{
    return off_cpu(r) || (is_sharded(r) && dtensor_has_candidates(r));
}

/* Whether the answer is for this release or an older one. Old behaviour goes under this test, so
 * that a search for a release's name finds all that goes when it is dropped. */
static inline bool up_to(const struct rule *r, enum release last)
{
    return r->setting->torch.release <= last;
}

#define parameter_at(r, position) (&(r)->call->op->schema->parameters[position])
#define schema_has(r, flag) (((r)->call->op->schema->flags & (flag)) != 0)
#define return_count(r) ((r)->call->op->schema->return_count)

/* Checks */

/* PyTorch would refuse the call. The message names the argument; the op's name is added later. */
#define refuse(r, ...) scope_fail((r)->scope, ERROR_OP, __VA_ARGS__)
#define require(r, condition, ...) ((condition) ? (void)0 : refuse(r, __VA_ARGS__))

/* The rule cannot be sure of PyTorch's answer. */
#define decline(r, ...) scope_fail((r)->scope, ERROR_UNSUPPORTED, __VA_ARGS__)
#define decline_if(r, condition, ...) ((condition) ? decline(r, __VA_ARGS__) : (void)0)

/* A check that the CPU kernel makes and FakeTensor may not: where that one decides, it declines. */
#define kernel_require(r, condition, ...) \
    ((condition)                          \
         ? (void)0                        \
         : scope_fail((r)->scope, fake_checks(r) ? ERROR_UNSUPPORTED : ERROR_OP, __VA_ARGS__))

/* kernel_require() that the dtype is among the row's. */
void require_kernel(struct rule *r, enum dtype dtype);

void require_same_device(struct rule *r, const struct tensor *a, const struct tensor *b);

/* kernel_require() that `b`, unless it is NULL, has the dtype of `a`. */
void require_same_dtype(struct rule *r, const struct tensor *a, const struct tensor *b);

/* For an op whose outputs differ on AMD's GPUs, which PyTorch also calls cuda. */
void decline_rocm(struct rule *r);

/* DTensor takes its layouts from FakeTensor, which may not give the kernel's. */
void fake_may_differ_if(struct rule *r, bool condition);

/* The same where other devices' kernels may differ too: an unsharded call on those is declined. */
void layout_varies_if(struct rule *r, bool condition);
void layout_varies_unless_plain(struct rule *r);

/* Whether it is contiguous, down to its strides for sizes of 1. */
bool has_plain_strides(const struct tensor *tensor);

/* Whether it is contiguous or channels-last beyond doubt. Every kernel then sees the same format.
 */
bool has_usual_format(const struct tensor *input);

/* These fail with ERROR_LIMIT. Making outputs checks both; ask first to spare the work. */
void require_ndim_limit(struct rule *r, int ndim);
void require_output_limit(struct rule *r, int64_t count);

/* For messages: "[2, 3]", and the parameter that a tensor came in, such as "tensors[2]". */
const char *ints_text(struct rule *r, struct ints ints);
const char *name_of(struct rule *r, const struct tensor *input);

/* Makes a negative dimension positive, or refuses it. A 0-d tensor counts as 1-d, as in PyTorch. */
int wrap_dim(struct rule *r, int64_t dim, int ndim);

/* The same for a list, in which none may come twice. */
dim_set wrap_dims(struct rule *r, struct ints dims, int ndim);

/* These refuse the call on overflow. */
int64_t checked_add(struct rule *r, int64_t a, int64_t b);
int64_t checked_mul(struct rule *r, int64_t a, int64_t b);
int64_t checked_product(struct rule *r, struct ints factors);

/* Symbolic sizes, which reach a rule as codes (size_codes.h) */

/* The rule calls this to say that it is right for them. It may multiply sizes, divide them where
 * nothing remains, and compare them with 0 and 1, and one tensor's strides with each other. It may
 * test for equality and divisibility if its answer for "no" is right for "yes" too. For all else it
 * uses checked_add() and the functions below. */
static inline void holds_for_symbols(struct rule *r)
{
    r->flags |= SYMBOLIC;
}

static inline bool is_symbolic(const struct rule *r, int64_t size)
{
    return r->setting->codes && code_is_symbolic(r->setting->codes, size);
}

static inline bool size_less(const struct rule *r, int64_t a, int64_t b)
{
    return r->setting->codes ? code_less(r->setting->codes, a, b) : a < b;
}

/* For a size from 0 up, and a positive divisor. */
static inline int64_t divided_up(const struct rule *r, int64_t size, int64_t divisor)
{
    if (r->setting->codes)
        return code_divided_up(r->setting->codes, size, divisor);
    return size / divisor + (size % divisor != 0);
}

/* Arguments, by position in the schema. Binding has checked their types. */

static inline const struct value *arg(const struct rule *r, int position)
{
    return &r->call->args[position];
}

static inline bool has_arg(const struct rule *r, int position)
{
    return arg(r, position)->kind != VALUE_NIL;
}

/* NULL for nil, or for a number in a tensor's place. */
static inline const struct tensor *optional_tensor_arg(const struct rule *r, int position)
{
    return arg(r, position)->kind == VALUE_TENSOR ? arg(r, position)->tensor : NULL;
}

/* Declines the call if the argument is nil or a number. */
const struct tensor *tensor_arg(struct rule *r, int position) __attribute__((returns_nonnull));

/* These give 0, false, an empty list or DTYPE_NONE for nil. */
static inline int64_t int_arg(const struct rule *r, int position)
{
    return arg(r, position)->integer;
}

static inline bool bool_arg(const struct rule *r, int position)
{
    return arg(r, position)->integer != 0;
}

static inline double number_arg(const struct rule *r, int position)
{
    return number_of(arg(r, position));
}

static inline struct ints ints_arg(const struct rule *r, int position)
{
    return arg(r, position)->ints;
}

static inline struct values list_arg(const struct rule *r, int position)
{
    return arg(r, position)->list;
}

static inline struct text text_arg(const struct rule *r, int position)
{
    return arg(r, position)->text;
}

static inline enum dtype dtype_arg(const struct rule *r, int position)
{
    return (enum dtype)arg(r, position)->integer;
}

/* For families whose ops order their parameters differently. Nil if the op has no such one. */
const struct value *named_arg(const struct rule *r, const char *name)
    __attribute__((returns_nonnull));

/* The tensor that the in-place or out= form writes this output to; NULL in the functional form. */
const struct tensor *target_of(const struct rule *r, int output);

/* Sizes under construction. Start from {0}. */

struct shape {
    int ndim;
    int64_t size[MAX_DIMS];
};

void shape_add(struct rule *r, struct shape *shape, int64_t size);
void shape_add_all(struct rule *r, struct shape *shape, struct ints sizes);

static inline struct ints shape_sizes(const struct shape *shape)
{
    return (struct ints){shape->ndim, shape->size};
}

struct ints joined_sizes(struct rule *r, struct ints first, struct ints second);

/* The tensor's sizes with another one along `dim`. A 0-d tensor stays so. */
struct ints sizes_with(struct rule *r, const struct tensor *tensor, int dim, int64_t size);

/* Refuses sizes that do not broadcast. */
struct ints broadcast_sizes(struct rule *r, struct ints a, struct ints b);

/* Broadcasts the shape with these sizes, or refuses the call. */
void shape_broadcast(struct rule *r, struct shape *shape, struct ints sizes);

/* Whether Tensor.expand() takes `from` to `to`. */
bool expands_to(struct ints from, struct ints to);

/* Outputs, in the order returned. Set other strides afterwards, with strides.h. */

/* A contiguous tensor in new storage. Refuses negative and overflowing sizes. */
struct tensor *output(struct rule *r, struct ints size, enum dtype dtype);

/* As torch.empty_like makes it: the memory order is preserved. */
struct tensor *output_like(struct rule *r, const struct tensor *like, enum dtype dtype);

/* A view of the base's storage, with its offset, dtype and conjugate and negative bits. */
struct tensor *output_view(struct rule *r, const struct tensor *base, struct ints size,
                           struct ints stride);

/* The input itself. An op that changes its input's layout edits the tensor that this returns. */
struct tensor *output_input(struct rule *r, const struct tensor *input);

/* Gives a tensor that the rule made other dimensions. */
void set_sizes(struct rule *r, struct tensor *tensor, struct ints size, struct ints stride);

/* An absent tensor, or a number. */
void output_none(struct rule *r);

/* Makes a scratch tensor the next output. */
struct tensor *output_scratch(struct rule *r, struct tensor *scratch);

/* A size that depends on values, to assign to an output's size or stride. No bound: max is -1. */
int64_t unknown_size(struct rule *r, int64_t min, int64_t max);

/* The op changes this input's layout without returning it: edit the tensor that this returns. */
struct tensor *changed_input(struct rule *r, const struct tensor *input);

/* Scratch tensors stand for the steps inside a kernel, where those decide the result's strides. */

struct tensor *scratch(struct rule *r, struct ints size, enum dtype dtype);
struct tensor *scratch_like(struct rule *r, const struct tensor *like, enum dtype dtype);
struct tensor *scratch_input(struct rule *r, const struct tensor *input);
struct tensor *scratch_view(struct rule *r, const struct tensor *base, struct ints size,
                            struct ints stride);
