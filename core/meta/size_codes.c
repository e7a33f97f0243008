#include "core/meta/size_codes.h"

/* Large enough that few constants hold one, and small enough that a tensor's bytes have a code. */
static const int64_t primes[PRIME_SETS][MAX_CODED_FACTORS] = {
    {1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049, 1051, 1061, 1063, 1069,
     1087, 1091, 1093, 1097, 1103, 1109, 1117, 1123, 1129, 1151, 1153, 1163},
    {1499, 1493, 1489, 1487, 1483, 1481, 1471, 1459, 1453, 1451, 1447, 1439,
     1433, 1429, 1427, 1423, 1409, 1399, 1381, 1373, 1367, 1361, 1327, 1321},
};

static int64_t prime_of(struct size_codes *codes, struct polynomial factor)
{
    struct scope *scope = codes->env->scope;
    bool is_part = false;
    for (int f = 0; f < codes->factor_count; f++) {
        struct polynomial known = codes->factors[f];
        if (polynomials_equal(&known, &factor))
            return primes[codes->prime_set][f];
        is_part |= divide_exactly(scope, &known, &factor);
    }
    /* A part of an earlier factor would give that one a second code. */
    if (is_part || codes->factor_count == MAX_CODED_FACTORS)
        scope_fail(scope, ERROR_UNSUPPORTED, "the factors of the sizes cannot be told apart");
    guard_at_least(codes->env, factor, 1);
    codes->factors[codes->factor_count] = factor;
    return primes[codes->prime_set][codes->factor_count++];
}

int64_t code_of(struct size_codes *codes, struct polynomial p)
{
    struct scope *scope = codes->env->scope;
    if (is_constant(&p))
        return constant_term(&p);
    struct term common = take_common_term(&p);
    int64_t sign = hint_of(codes->env, &p) < 0 ? -1 : 1, code = sign * common.coefficient;
    p = polynomial_product(scope, p, constant_polynomial(sign));
    for (int v = 0; v < MAX_VARIABLES; v++)
        for (int n = power_of(common, v); n; n--)
            code = exact_product(scope, code, prime_of(codes, variable_polynomial(v, 1)));
    for (int f = 0; f < codes->factor_count; f++)
        while (!is_constant(&p) && divide_exactly(scope, &p, &codes->factors[f]))
            code = exact_product(scope, code, primes[codes->prime_set][f]);
    return is_constant(&p) ? code : exact_product(scope, code, prime_of(codes, p));
}

struct polynomial decoded(const struct size_codes *codes, int64_t code)
{
    struct polynomial p = constant_polynomial(1);
    for (int f = 0; f < codes->factor_count && code; f++) {
        for (int64_t prime = primes[codes->prime_set][f]; code % prime == 0; code /= prime)
            p = polynomial_product(codes->env->scope, p, codes->factors[f]);
    }
    return polynomial_product(codes->env->scope, p, constant_polynomial(code));
}

bool code_is_symbolic(const struct size_codes *codes, int64_t code)
{
    struct polynomial p = decoded(codes, code);
    return !is_constant(&p);
}

bool code_less(struct size_codes *codes, int64_t a, int64_t b)
{
    return guarded_less(codes->env, decoded(codes, a), decoded(codes, b));
}

int64_t code_sum(struct size_codes *codes, int64_t a, int64_t b)
{
    return code_of(codes,
                   polynomial_sum(codes->env->scope, decoded(codes, a), 1, decoded(codes, b)));
}

int64_t code_divided_up(struct size_codes *codes, int64_t a, int64_t b)
{
    struct scope *scope = codes->env->scope;
    struct polynomial quotient = decoded(codes, a), divisor = decoded(codes, b);
    if (divide_exactly(scope, &quotient, &divisor))
        return code_of(codes, quotient);
    struct polynomial padding = polynomial_sum(scope, divisor, -1, constant_polynomial(1));
    return code_of(
        codes, floor_quotient(codes->env, polynomial_sum(scope, quotient, 1, padding), divisor));
}
