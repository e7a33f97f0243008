#include "core/symbolic/expression.h"

enum { MOST_LEVELS = 32, MOST_POWER = 7, CHARACTER_UNITS = 64 };

struct parser {
    const struct bindings *bindings;
    struct shape_env *env;
    struct text whole, rest;
    int level;
};

static _Noreturn void fail_unread(const struct parser *p)
{
    scope_fail(p->env->scope, ERROR_UNSUPPORTED, "no rule covers the expression '%.*s'",
               TEXT_ARGS(p->whole));
}

static bool accept(struct parser *p, const char *token)
{
    while (text_skip(&p->rest, " "))
        continue;
    return text_skip(&p->rest, token);
}

static void expect(struct parser *p, const char *token)
{
    if (!accept(p, token))
        fail_unread(p);
}

static struct polynomial remainder_of(struct parser *p, struct polynomial a, struct polynomial b)
{
    struct scope *scope = p->env->scope;
    return polynomial_sum(scope, a, -1, polynomial_product(scope, b, floor_quotient(p->env, a, b)));
}

static struct polynomial read_sum(struct parser *p);

static struct polynomial read_call(struct parser *p, struct text name)
{
    struct polynomial a = read_sum(p);
    expect(p, ",");
    struct polynomial b = read_sum(p);
    expect(p, ")");
    if (text_is(name, "Mod") || text_is(name, "PythonMod"))
        return remainder_of(p, a, b);
    if (!text_is(name, "Max") && !text_is(name, "Min"))
        fail_unread(p);
    /* At a tie, the symbolic one holds for more sizes. */
    struct polynomial first = is_constant(&a) ? b : a, second = is_constant(&a) ? a : b;
    bool takes_second = text_is(name, "Max") ? guarded_less(p->env, first, second)
                                             : guarded_less(p->env, second, first);
    return takes_second ? second : first;
}

static struct polynomial read_number(struct parser *p, struct text digits)
{
    int64_t number = 0;
    for (size_t i = 0; i < digits.length; i++)
        if (!is_digit(digits.at[i]) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, digits.at[i] - '0', &number))
            fail_unread(p);
    return constant_polynomial(number);
}

static struct polynomial read_atom(struct parser *p)
{
    if (accept(p, "(")) {
        struct polynomial inside = read_sum(p);
        expect(p, ")");
        return inside;
    }
    if (!p->rest.length || !is_in_name(p->rest.at[0]))
        fail_unread(p);
    struct text word = take_token(&p->rest);
    if (is_digit(word.at[0]))
        return read_number(p, word);
    if (accept(p, "("))
        return read_call(p, word);
    const struct request *request = p->bindings->request;
    for (int i = 0; i < request->symbol_count; i++)
        if (texts_equal(request->symbols[i].name, word))
            return p->bindings->values[i];
    scope_fail(p->env->scope, ERROR_BAD_REQUEST, "'%.*s' is not among symbols", TEXT_ARGS(word));
}

static struct polynomial read_power(struct parser *p)
{
    struct polynomial power = constant_polynomial(accept(p, "-") ? -1 : 1), base = read_atom(p);
    struct polynomial exponent = accept(p, "**") ? read_atom(p) : constant_polynomial(1);
    int64_t count = constant_term(&exponent);
    if (!is_constant(&exponent) || count < 0 || count > MOST_POWER)
        fail_unread(p);
    while (count--)
        power = polynomial_product(p->env->scope, power, base);
    return power;
}

static struct polynomial read_product(struct parser *p)
{
    for (struct polynomial product = read_power(p);;) {
        if (accept(p, "*"))
            product = polynomial_product(p->env->scope, product, read_power(p));
        else if (accept(p, "//"))
            product = floor_quotient(p->env, product, read_power(p));
        else if (accept(p, "%"))
            product = remainder_of(p, product, read_power(p));
        else
            return product;
    }
}

static struct polynomial read_sum(struct parser *p)
{
    if (++p->level > MOST_LEVELS)
        fail_unread(p);
    struct polynomial sum = read_product(p);
    for (int sign; (sign = accept(p, "+") ? 1 : -accept(p, "-"));)
        sum = polynomial_sum(p->env->scope, sum, sign, read_product(p));
    p->level--;
    return sum;
}

struct polynomial read_expression(const struct bindings *bindings, struct text text)
{
    enum { MOST_BYTES = 512 };
    struct parser p = {bindings, bindings->env, text, text, 0};
    if (text.length > MOST_BYTES)
        fail_unread(&p);
    scope_charge(p.env->scope, CHARACTER_UNITS * text.length);
    struct polynomial sum = read_sum(&p);
    if (accept(&p, "") && p.rest.length)
        fail_unread(&p);
    return sum;
}
