/* Describes a call by its dimensions, as einsum does. The size checks, the outputs' sizes and the
 * sharding candidates all follow:
 *
 *     struct factor *k = contracted(r, REDUCE_SUM), *m = kept(r), *n = kept(r);
 *     input_dims(r, a, FACTORS(m, k));
 *     input_dims(r, b, FACTORS(k, n));
 *     output_dims(r, FACTORS(m, n), a->dtype);
 *
 * Each factor that can be sharded is one candidate, in the order of declaration. */
#pragma once

#include "core/rule/rule.h"

struct factor {
    int64_t size;                /* -1 until an input has it */
    const struct tensor *source; /* that input */
    int candidate;               /* for place(); -1 if the factor is never sharded */
    bool is_contracted;
    enum reduce reduce;
    struct factor *earlier;
};

struct factors {
    int count;
    struct factor *const *at;
};

#define FACTORS(...)                                                             \
    ((struct factors){sizeof((struct factor *[]){__VA_ARGS__}) / sizeof(void *), \
                      (struct factor *[]){__VA_ARGS__}})
#define NO_FACTORS ((struct factors){0, NULL})

/* Sharded in every tensor that has it. */
struct factor *kept(struct rule *r);

/* The same, and sharding it leaves partial the outputs that do not have it. */
struct factor *contracted(struct rule *r, enum reduce reduce);

/* Never sharded. Its size is given, or -1 to take it from an input. */
struct factor *whole(struct rule *r, int64_t size);

/* `count` kept factors, such as batch dimensions. */
struct factors kept_factors(struct rule *r, int count);

struct factors joined(struct rule *r, struct factors first, struct factors second);
#define JOINED(r, first, second, third) joined(r, joined(r, first, second), third)

/* Refuses the call unless the input has exactly these dimensions. NULL is skipped. */
void input_dims(struct rule *r, const struct tensor *input, struct factors factors);

/* An input that is broadcast to factors whose sizes are known, and added to the result: it is
 * replicated along a dimension that it lacks or has once, and partial where the result is. */
void addend_dims(struct rule *r, const struct tensor *input, struct factors factors);

/* A contiguous output. */
struct tensor *output_dims(struct rule *r, struct factors factors, enum dtype dtype);
