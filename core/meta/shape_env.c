#include "core/meta/shape_env.h"

#include <inttypes.h>
#include <math.h>

static _Noreturn void fail_unguarded(const struct shape_env *env)
{
    scope_fail(env->scope, ERROR_UNSUPPORTED, "no guard fits these symbolic sizes");
}

void add_guard(struct shape_env *env, const char *guard)
{
    for (int i = 0; i < env->guard_count; i++)
        if (strcmp(env->guards[i], guard) == 0)
            return;
    scope_charge(env->scope, env->guard_count);
    env->guards = scope_grow(env->scope, env->guards, env->guard_count, sizeof *env->guards);
    env->guards[env->guard_count++] = guard;
}

struct polynomial add_symbol(struct shape_env *env, const char *name, int64_t hint,
                             struct interval range, int64_t multiple, bool is_unbacked)
{
    range = (struct interval){ceill(range.least / multiple), floorl(range.most / multiple)};
    if (env->variable_count == MAX_VARIABLES || hint < 1 || (is_unbacked && range.least < 1))
        fail_unguarded(env);
    env->variables[env->variable_count] = (struct variable){
        name, multiple, hint / multiple, range, {fmaxl(range.least, 1), range.most}, is_unbacked};
    if (multiple > 1)
        add_guard(env, scope_format(env->scope, "%s %% %" PRId64 " == 0", name, multiple));
    return variable_polynomial(env->variable_count++, multiple);
}

int64_t hint_of(const struct shape_env *env, const struct polynomial *p)
{
    int64_t sum = 0;
    for (int i = 0; i < p->count; i++) {
        int64_t term = p->at[i].coefficient;
        for (int v = 0; v < env->variable_count; v++)
            for (int n = power_of(p->at[i], v); n; n--)
                term = exact_product(env->scope, term, env->variables[v].hint);
        if (__builtin_add_overflow(sum, term, &sum))
            fail_unguarded(env);
    }
    return sum;
}

struct interval range_of(const struct shape_env *env, const struct polynomial *p)
{
    struct interval sum = {0, 0};
    for (int i = 0; i < p->count; i++) {
        long double low = p->at[i].coefficient, high = low;
        for (int v = 0; v < env->variable_count; v++) {
            for (int n = power_of(p->at[i], v); n; n--) {
                low *= env->variables[v].guarded.least;
                high *= env->variables[v].guarded.most;
            }
        }
        sum.least += fminl(low, high);
        sum.most += fmaxl(low, high);
    }
    return sum;
}

bool is_unbacked(const struct shape_env *env, const struct polynomial *p)
{
    for (unsigned left = variables_in(p); left; left &= left - 1)
        if (env->variables[__builtin_ctz(left)].is_unbacked)
            return true;
    return false;
}

/* Text */

/* What the term's symbols are over its variables. */
static int64_t multiple_of(const struct shape_env *env, struct term term)
{
    int64_t multiple = 1;
    for (int v = 0; v < env->variable_count; v++)
        for (int n = power_of(term, v); n; n--)
            multiple = exact_product(env->scope, multiple, env->variables[v].multiple);
    return multiple;
}

static const char *term_text(const struct shape_env *env, struct term term, int64_t magnitude)
{
    const char *text =
        magnitude == 1 && term.powers ? "" : scope_format(env->scope, "%" PRId64, magnitude);
    for (int v = 0; v < env->variable_count; v++)
        for (int n = power_of(term, v); n; n--)
            text =
                scope_format(env->scope, "%s%s%s", text, *text ? "*" : "", env->variables[v].text);
    return text;
}

const char *polynomial_text(const struct shape_env *env, const struct polynomial *p)
{
    int64_t denominator = 1;
    for (int i = 0; i < p->count; i++) {
        int64_t own = multiple_of(env, p->at[i]);
        own /= greatest_common_divisor(own, p->at[i].coefficient);
        denominator =
            exact_product(env->scope, denominator, own / greatest_common_divisor(own, denominator));
    }
    const char *text = p->count ? "" : "0";
    for (int i = 0; i < p->count; i++) {
        int64_t times = exact_product(env->scope, p->at[i].coefficient, denominator) /
                        multiple_of(env, p->at[i]);
        const char *sign = times < 0 ? (i ? " - " : "-") : (i ? " + " : "");
        text = scope_format(env->scope, "%s%s%s", text, sign,
                            term_text(env, p->at[i], times < 0 ? -times : times));
    }
    if (denominator == 1)
        return text;
    return scope_format(env->scope, p->count > 1 ? "(%s)//%" PRId64 : "%s//%" PRId64, text,
                        denominator);
}

/* Guards */

/* Takes p >= 0 as a bound, if p is a * variable + b. */
static bool narrow_range(struct shape_env *env, const struct polynomial *p)
{
    uint64_t powers = p->at[0].powers;
    int bit = __builtin_ctzll(powers);
    if (p->count != 2 || p->at[1].powers || powers != (uint64_t)1 << bit || bit % POWER_BITS)
        return false;
    struct interval *range = &env->variables[bit / POWER_BITS].guarded;
    long double root = -(long double)p->at[1].coefficient / p->at[0].coefficient;
    if (p->at[0].coefficient > 0)
        range->least = ceill(root);
    else
        range->most = floorl(root);
    return true;
}

void guard_at_least(struct shape_env *env, struct polynomial p, int64_t least)
{
    if (hint_of(env, &p) < least)
        fail_unguarded(env);
    if (p.count && (least == 0 || least == 1))
        take_common_term(&p); /* which is positive, and so leaves the sign */
    if (range_of(env, &p).least >= least)
        return;
    if (is_unbacked(env, &p))
        fail_unguarded(env);
    p = polynomial_sum(env->scope, p, -1, constant_polynomial(least));
    if (narrow_range(env, &p))
        return;
    struct polynomial larger = {0}, smaller = {0};
    for (int i = 0; i < p.count; i++) {
        struct term term = p.at[i];
        if (term.coefficient > 0)
            larger.at[larger.count++] = term;
        else
            smaller.at[smaller.count++] = (struct term){-term.coefficient, term.powers};
    }
    add_guard(env, scope_format(env->scope, "%s >= %s", polynomial_text(env, &larger),
                                polynomial_text(env, &smaller)));
}

bool guarded_less(struct shape_env *env, struct polynomial a, struct polynomial b)
{
    bool is_less = hint_of(env, &a) < hint_of(env, &b);
    /* A slice that runs to the end has the largest integer as its bound, which no size is over. */
    if (constant_term(&a) != INT64_MAX && constant_term(&b) != INT64_MAX)
        guard_at_least(env, polynomial_sum(env->scope, is_less ? b : a, -1, is_less ? a : b),
                       is_less);
    return is_less;
}

void finish_guards(struct shape_env *env)
{
    for (int v = 0; v < env->variable_count; v++) {
        const struct variable *x = &env->variables[v];
        if (x->guarded.least > x->given.least)
            add_guard(env, scope_format(env->scope, "%s >= %.0Lf", x->text,
                                        x->guarded.least * x->multiple));
        if (x->guarded.most < x->given.most)
            add_guard(env, scope_format(env->scope, "%s <= %.0Lf", x->text,
                                        x->guarded.most * x->multiple));
    }
}

/* Quotients */

static const char *operand_text(const struct shape_env *env, const struct polynomial *p)
{
    const char *text = polynomial_text(env, p);
    return strpbrk(text, " */") ? scope_format(env->scope, "(%s)", text) : text;
}

/* One that is no polynomial gets a variable of its own. */
static struct polynomial inexact_quotient(struct shape_env *env, struct polynomial a,
                                          struct polynomial b)
{
    guard_at_least(env, a, 0);
    if (guarded_less(env, a, b))
        return constant_polynomial(0);
    const char *text =
        scope_format(env->scope, "(%s//%s)", operand_text(env, &a), operand_text(env, &b));
    for (int v = 0; v < env->variable_count; v++)
        if (strcmp(env->variables[v].text, text) == 0)
            return variable_polynomial(v, 1);
    struct interval over = range_of(env, &a), under = range_of(env, &b);
    struct interval range = {fmaxl(1, floorl(fmaxl(over.least, 0) / under.most)),
                             over.most / fmaxl(1, under.least)};
    return add_symbol(env, text, hint_of(env, &a) / hint_of(env, &b), range, 1,
                      is_unbacked(env, &a) || is_unbacked(env, &b));
}

struct polynomial floor_quotient(struct shape_env *env, struct polynomial a, struct polynomial b)
{
    guard_at_least(env, b, 1);
    struct polynomial quotient = a;
    if (divide_exactly(env->scope, &quotient, &b))
        return quotient;
    int64_t constant = constant_term(&a), divisor = constant_term(&b);
    quotient = polynomial_sum(env->scope, a, -1, constant_polynomial(constant));
    if (!is_constant(&b) || !divide_exactly(env->scope, &quotient, &b))
        return inexact_quotient(env, a, b);
    return polynomial_sum(env->scope, quotient, 1,
                          constant_polynomial(constant / divisor - (constant % divisor < 0)));
}
