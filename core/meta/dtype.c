#include "core/meta/dtype.h"

static const struct {
    const char *name;
    uint8_t name_length, bytes;
} dtypes[DTYPE_COUNT] = {{"none", 0, 1},
#define X(constant, name, bytes) {name, sizeof(name) - 1, bytes},
                         EACH_DTYPE(X)
#undef X
};

const char *dtype_name(enum dtype dtype)
{
    return dtypes[dtype].name;
}

int dtype_bytes(enum dtype dtype)
{
    return dtypes[dtype].bytes;
}

enum dtype dtype_parse(struct text name)
{
    for (enum dtype dtype = DTYPE_NONE + 1; dtype < DTYPE_COUNT; dtype++)
        if (name.length == dtypes[dtype].name_length &&
            memcmp(name.at, dtypes[dtype].name, name.length) == 0)
            return dtype;
    return DTYPE_NONE;
}

static const struct {
    enum dtype real, complex;
} complex_pairs[] = {
    {DTYPE_FLOAT32, DTYPE_COMPLEX64},
    {DTYPE_FLOAT64, DTYPE_COMPLEX128},
    {DTYPE_FLOAT16, DTYPE_COMPLEX32},
    {DTYPE_BFLOAT16, DTYPE_BCOMPLEX32},
};

enum { COMPLEX_PAIR_COUNT = sizeof complex_pairs / sizeof complex_pairs[0] };

enum dtype real_dtype(enum dtype dtype)
{
    for (int i = 0; i < COMPLEX_PAIR_COUNT; i++)
        if (complex_pairs[i].complex == dtype)
            return complex_pairs[i].real;
    return dtype;
}

enum dtype complex_dtype(enum dtype dtype)
{
    for (int i = 0; i < COMPLEX_PAIR_COUNT; i++)
        if (complex_pairs[i].real == dtype || complex_pairs[i].complex == dtype)
            return complex_pairs[i].complex;
    return DTYPE_NONE;
}

/* For two different dtypes that are both integers or both floats. */
static enum dtype wider(enum dtype a, enum dtype b)
{
    if (dtype_bytes(a) != dtype_bytes(b))
        return dtype_bytes(a) > dtype_bytes(b) ? a : b;
    return is_floating(a) ? DTYPE_FLOAT32 : DTYPE_INT16;
}

enum dtype promote_types(enum dtype a, enum dtype b)
{
    if (a == b || b == DTYPE_NONE)
        return a;
    if (a == DTYPE_NONE)
        return b;
    if (dtype_in(a, WIDE_UNSIGNED) && dtype_in(b, FLOATS))
        return b;
    if (dtype_in(b, WIDE_UNSIGNED) && dtype_in(a, FLOATS))
        return a;
    if (!dtype_in(a, ORDINARY_DTYPES | HALF_COMPLEXES) ||
        !dtype_in(b, ORDINARY_DTYPES | HALF_COMPLEXES))
        return DTYPE_NONE;
    if (a == DTYPE_BOOL || b == DTYPE_BOOL)
        return a == DTYPE_BOOL ? b : a;
    if (is_inexact(a) != is_inexact(b))
        return is_inexact(a) ? a : b;
    if (!is_complex(a) && !is_complex(b))
        return wider(a, b);
    a = real_dtype(a);
    b = real_dtype(b);
    return complex_dtype(a == b ? a : wider(a, b));
}

bool can_cast(enum dtype from, enum dtype to)
{
    if (is_complex(from) && !is_complex(to))
        return false;
    if (is_floating(from) && is_integer(to))
        return false;
    return from == DTYPE_BOOL || to != DTYPE_BOOL;
}
