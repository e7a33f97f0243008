/* torch.special. DTensor gives some of these partial rules, but not their out= forms. */
#include "core/ops/pointwise/pointwise.h"

#define UNARY(name, dtypes) {"special_" name, unary, CASTING, dtypes}, .promotion = TO_FLOAT

/* A function of two arguments, either of which may be a number. */
#define OF_FLOATS(name)                                                        \
    {                                                                          \
        {"special_" name, binary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT \
    }
#define BINARY(name, first, second) \
    OF_FLOATS(name), OF_FLOATS(name "." first), OF_FLOATS(name "." second)
#define POLYNOMIAL(name) BINARY(name, "x_scalar", "n_scalar")

static const struct pointwise_row rows[] = {
    {UNARY("entr", FLOATS)},
    {UNARY("i0e", FLOATS)},
    {UNARY("i1", FLOATS)},
    {UNARY("i1e", FLOATS)},
    {UNARY("erfcx", FULL_FLOATS), .partials = FALLING},
    {UNARY("ndtri", FULL_FLOATS)},
    {UNARY("log_ndtr", FULL_FLOATS)},
    {UNARY("airy_ai", FULL_FLOATS)},
    {UNARY("bessel_j0", FULL_FLOATS)},
    {UNARY("bessel_j1", FULL_FLOATS)},
    {UNARY("bessel_y0", FULL_FLOATS)},
    {UNARY("bessel_y1", FULL_FLOATS)},
    {UNARY("spherical_bessel_j0", FULL_FLOATS)},
    {UNARY("modified_bessel_i0", FULL_FLOATS)},
    {UNARY("modified_bessel_i1", FULL_FLOATS), .partials = RISING},
    {UNARY("modified_bessel_i1.out", FULL_FLOATS)},
    {UNARY("modified_bessel_k0", FULL_FLOATS), .partials = FALLING_FOR_POSITIVES},
    {UNARY("modified_bessel_k0.out", FULL_FLOATS)},
    {UNARY("modified_bessel_k1", FULL_FLOATS), .partials = FALLING_FOR_POSITIVES},
    {UNARY("modified_bessel_k1.out", FULL_FLOATS)},
    {UNARY("scaled_modified_bessel_k0", FULL_FLOATS), .partials = FALLING_FOR_POSITIVES},
    {UNARY("scaled_modified_bessel_k0.out", FULL_FLOATS)},
    {UNARY("scaled_modified_bessel_k1", FULL_FLOATS), .partials = FALLING_FOR_POSITIVES},
    {UNARY("scaled_modified_bessel_k1.out", FULL_FLOATS)},

    BINARY("zeta", "self_scalar", "other_scalar"),
    POLYNOMIAL("chebyshev_polynomial_t"),
    POLYNOMIAL("chebyshev_polynomial_u"),
    POLYNOMIAL("chebyshev_polynomial_v"),
    POLYNOMIAL("chebyshev_polynomial_w"),
    POLYNOMIAL("shifted_chebyshev_polynomial_t"),
    POLYNOMIAL("shifted_chebyshev_polynomial_u"),
    POLYNOMIAL("shifted_chebyshev_polynomial_v"),
    POLYNOMIAL("shifted_chebyshev_polynomial_w"),
    POLYNOMIAL("hermite_polynomial_h"),
    POLYNOMIAL("hermite_polynomial_he"),
    POLYNOMIAL("laguerre_polynomial_l"),
    POLYNOMIAL("legendre_polynomial_p"),
};

FAMILY(special, rows);
