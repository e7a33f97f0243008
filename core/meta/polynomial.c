#include "core/meta/polynomial.h"

/* A power stays below half its field, so that a sum or difference of two shows in the top bit. */
static const uint64_t TOP_BITS = 0x8888888888888888;

static _Noreturn void fail_too_large(struct scope *scope)
{
    scope_fail(scope, ERROR_UNSUPPORTED, "an expression has too many terms, or too large ones");
}

int64_t exact_product(struct scope *scope, int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product) || product == INT64_MIN)
        fail_too_large(scope);
    return product;
}

int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b ? greatest_common_divisor(b, a % b) : a < 0 ? -a : a;
}

int64_t constant_term(const struct polynomial *p)
{
    return p->count && !p->at[p->count - 1].powers ? p->at[p->count - 1].coefficient : 0;
}

unsigned variables_in(const struct polynomial *p)
{
    unsigned variables = 0;
    for (int i = 0; i < p->count; i++)
        for (int v = 0; v < MAX_VARIABLES; v++)
            variables |= power_of(p->at[i], v) ? 1U << v : 0;
    return variables;
}

bool polynomials_equal(const struct polynomial *a, const struct polynomial *b)
{
    return a->count == b->count && !memcmp(a->at, b->at, a->count * sizeof *a->at);
}

static void add_term(struct scope *scope, struct polynomial *p, struct term term)
{
    int i = 0;
    while (i < p->count && p->at[i].powers > term.powers)
        i++;
    struct term *at = &p->at[i];
    if (i < p->count && at->powers == term.powers) {
        if (__builtin_add_overflow(at->coefficient, term.coefficient, &at->coefficient) ||
            at->coefficient == INT64_MIN)
            fail_too_large(scope);
        if (!at->coefficient)
            memmove(at, at + 1, (--p->count - i) * sizeof *at);
    } else if (term.coefficient) {
        if (p->count == MAX_TERMS || (term.powers & TOP_BITS))
            fail_too_large(scope);
        memmove(at + 1, at, (p->count++ - i) * sizeof *at);
        *at = term;
    }
}

static void add_multiple(struct scope *scope, struct polynomial *p, struct term times,
                         const struct polynomial *other)
{
    for (int i = 0; i < other->count; i++)
        add_term(scope, p,
                 (struct term){exact_product(scope, times.coefficient, other->at[i].coefficient),
                               times.powers + other->at[i].powers});
}

struct polynomial polynomial_sum(struct scope *scope, struct polynomial a, int64_t times,
                                 struct polynomial b)
{
    add_multiple(scope, &a, (struct term){times, 0}, &b);
    return a;
}

struct polynomial polynomial_product(struct scope *scope, struct polynomial a, struct polynomial b)
{
    struct polynomial product = {0};
    for (int i = 0; i < a.count; i++)
        add_multiple(scope, &product, a.at[i], &b);
    return product;
}

bool divide_exactly(struct scope *scope, struct polynomial *p, const struct polynomial *divisor)
{
    struct polynomial quotient = {0}, rest = *p;
    struct term lead = divisor->at[0];
    while (rest.count) {
        uint64_t powers = (rest.at[0].powers | TOP_BITS) - lead.powers;
        if ((powers & TOP_BITS) != TOP_BITS || rest.at[0].coefficient % lead.coefficient)
            return false;
        struct term next = {rest.at[0].coefficient / lead.coefficient, powers & ~TOP_BITS};
        add_term(scope, &quotient, next);
        add_multiple(scope, &rest, (struct term){-next.coefficient, next.powers}, divisor);
    }
    *p = quotient;
    return true;
}

struct term take_common_term(struct polynomial *p)
{
    struct term common = {0};
    for (int v = 0; v < MAX_VARIABLES; v++) {
        int least = power_of(p->at[0], v);
        for (int i = 1; i < p->count; i++)
            least = power_of(p->at[i], v) < least ? power_of(p->at[i], v) : least;
        common.powers |= (uint64_t)least << (POWER_BITS * v);
    }
    for (int i = 0; i < p->count; i++)
        common.coefficient = greatest_common_divisor(common.coefficient, p->at[i].coefficient);
    for (int i = 0; i < p->count; i++) {
        p->at[i].coefficient /= common.coefficient;
        p->at[i].powers -= common.powers;
    }
    return common;
}
