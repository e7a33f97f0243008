/* DTensor's candidates for pointwise ops. */
#include "core/meta/ops/pointwise/pointwise.h"

/* Each word is a candidate: a letter for the output, then one for each tensor. The letters stand
 * for a partial sum, average, maximum (>) or minimum (<), and for a replica (.). Only the words
 * with as many tensors as the call has apply. */
static const char *const partial_candidates[] = {
    [NO_PARTIALS] = "",
    [ADDITIVE] = "sss aaa aa. >>. <<. a.a",
    [MULTIPLICATIVE] = "ss aa ss. aa. s.s a.a",
    [LINEAR_IN_FIRST] = "ss aa ss. aa.",
    [NEGATION] = "ss aa <> ><",
    [RISING] = ">> <<",
    [FALLING] = "<> ><",
    [FALLING_FOR_POSITIVES] = "><",
    [RISING_IN_BOTH] = ">>. >.> <<. <.<",
    [LARGER_OF_BOTH] = ">>. >.> <<. <.< >>>",
    [SMALLER_OF_BOTH] = ">>. >.> <<. <.< <<<",
};

static struct placement placement_for(char letter)
{
    switch (letter) {
    case 's':
        return partial(REDUCE_SUM);
    case 'a':
        return partial(REDUCE_AVG);
    case '>':
        return partial(REDUCE_MAX);
    case '<':
        return partial(REDUCE_MIN);
    default:
        return replicate();
    }
}

static void offer_partial_candidates(struct rule *r)
{
    int input_count = r->call->positional_tensor_count;
    for (const char *word = partial_candidates[r->row->partial]; *word;) {
        int length = (int)strcspn(word, " ");
        if (length == 1 + input_count) {
            int candidate = OFFER(r, {r->outputs[0], placement_for(word[0])});
            for (int i = 0; i < input_count; i++)
                place(r, candidate, r->call->tensors[i], placement_for(word[1 + i]));
        }
        word += length + (word[length] == ' ');
    }
}

void offer_pointwise(struct rule *r)
{
    if (!is_sharded(r))
        return;
    offer_broadcast_splits(r);
    offer_partial_candidates(r);
}
