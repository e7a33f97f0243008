/* DTensor's candidates for pointwise ops. Mirrors _register_single_dim_pointwise. */
#include "core/ops/pointwise/pointwise.h"

enum share { WHOLE, SUM, AVG, MAX, MIN };

/* A candidate with partial placements. It applies to calls with this many tensors. */
struct partial_candidate {
    int inputs;
    enum share out, in[2];
    bool unless_nan; /* it fails where one rank holds a NaN, which NCCL's max and min ignore */
};

enum { MOST_CANDIDATES = 6 };

static const struct partial_candidate partial_candidates[][MOST_CANDIDATES + 1] = {
    /* (a1 + a2) + (b1 + b2) = (a1 + b1) + (a2 + b2), and max(a1, a2) + b = max(a1 + b, a2 + b) */
    [ADDITIVE] = {{.inputs = 2, .out = SUM, .in = {SUM, SUM}},
                  {.inputs = 2, .out = AVG, .in = {AVG, AVG}},
                  {.inputs = 2, .out = AVG, .in = {AVG, WHOLE}},
                  {.inputs = 2, .out = MAX, .in = {MAX, WHOLE}, .unless_nan = true},
                  {.inputs = 2, .out = MIN, .in = {MIN, WHOLE}, .unless_nan = true},
                  {.inputs = 2, .out = AVG, .in = {WHOLE, AVG}}},
    [SUBTRACTED_FROM_SECOND] = {{.inputs = 2, .out = SUM, .in = {SUM, SUM}},
                                {.inputs = 2, .out = AVG, .in = {AVG, AVG}},
                                {.inputs = 2, .out = AVG, .in = {AVG, WHOLE}},
                                {.inputs = 2, .out = AVG, .in = {WHOLE, AVG}},
                                {.inputs = 2, .out = MAX, .in = {WHOLE, MAX}, .unless_nan = true},
                                {.inputs = 2, .out = MIN, .in = {WHOLE, MIN}, .unless_nan = true}},
    [LINEAR_IN_BOTH] = {{.inputs = 2, .out = SUM, .in = {SUM, SUM}},
                        {.inputs = 2, .out = AVG, .in = {AVG, AVG}}},
    /* (a1 + a2) * b = a1 * b + a2 * b */
    [MULTIPLICATIVE] = {{.inputs = 1, .out = SUM, .in = {SUM}},
                        {.inputs = 1, .out = AVG, .in = {AVG}},
                        {.inputs = 2, .out = SUM, .in = {SUM, WHOLE}},
                        {.inputs = 2, .out = AVG, .in = {AVG, WHOLE}},
                        {.inputs = 2, .out = SUM, .in = {WHOLE, SUM}},
                        {.inputs = 2, .out = AVG, .in = {WHOLE, AVG}}},
    [LINEAR_IN_FIRST] = {{.inputs = 1, .out = SUM, .in = {SUM}},
                         {.inputs = 1, .out = AVG, .in = {AVG}},
                         {.inputs = 2, .out = SUM, .in = {SUM, WHOLE}},
                         {.inputs = 2, .out = AVG, .in = {AVG, WHOLE}}},
    [NEGATION] = {{.inputs = 1, .out = SUM, .in = {SUM}},
                  {.inputs = 1, .out = AVG, .in = {AVG}},
                  {.inputs = 1, .out = MIN, .in = {MAX}},
                  {.inputs = 1, .out = MAX, .in = {MIN}}},
    /* f(max(a1, a2)) = max(f(a1), f(a2)) if f rises, and min(f(a1), f(a2)) if it falls */
    [RISING] = {{.inputs = 1, .out = MAX, .in = {MAX}}, {.inputs = 1, .out = MIN, .in = {MIN}}},
    [RISING_BUT_FOR_NAN] = {{.inputs = 1, .out = MAX, .in = {MAX}, .unless_nan = true},
                            {.inputs = 1, .out = MIN, .in = {MIN}, .unless_nan = true}},
    [FALLING] = {{.inputs = 1, .out = MIN, .in = {MAX}}, {.inputs = 1, .out = MAX, .in = {MIN}}},
    [FALLING_FOR_POSITIVES] = {{.inputs = 1, .out = MAX, .in = {MIN}}},
    [RISING_IN_BOTH] = {{.inputs = 2, .out = MAX, .in = {MAX, WHOLE}},
                        {.inputs = 2, .out = MAX, .in = {WHOLE, MAX}},
                        {.inputs = 2, .out = MIN, .in = {MIN, WHOLE}},
                        {.inputs = 2, .out = MIN, .in = {WHOLE, MIN}}},
    [LARGER_OF_BOTH] = {{.inputs = 2, .out = MAX, .in = {MAX, MAX}, .unless_nan = true}},
    [SMALLER_OF_BOTH] = {{.inputs = 2, .out = MIN, .in = {MIN, MIN}, .unless_nan = true}},
};

static struct placement placement_for(enum share share)
{
    static const enum reduce reduces[] = {
        [SUM] = REDUCE_SUM, [AVG] = REDUCE_AVG, [MAX] = REDUCE_MAX, [MIN] = REDUCE_MIN};
    return share == WHOLE ? replicate() : partial(reduces[share]);
}

void offer_partial_candidates(struct rule *r, enum partial_rule rule, bool unless_nan)
{
    if (!is_sharded(r))
        return;
    if (rule == LARGER_OF_BOTH || rule == SMALLER_OF_BOTH)
        offer_partial_candidates(r, RISING_IN_BOTH, unless_nan);
    for (const struct partial_candidate *c = partial_candidates[rule]; c->inputs; c++) {
        if (c->inputs != r->call->positional_tensor_count ||
            ((unless_nan || c->unless_nan) && !up_to(r, TORCH_2_15)))
            continue;
        int candidate = OFFER(r, {r->outputs[0], placement_for(c->out)});
        for (int i = 0; i < c->inputs; i++)
            place(r, candidate, r->call->tensors[i], placement_for(c->in[i]));
        untrue_if(r, candidate, unless_nan || c->unless_nan, LOSES_NAN);
    }
}

void offer_pointwise(struct rule *r)
{
    if (!is_sharded(r))
        return;
    offer_broadcast_splits(r);
    offer_partial_candidates(r, ROW(pointwise_row, r)->partials, false);
}
