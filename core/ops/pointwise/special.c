/* torch.special. DTensor gives some of these partial rules, but not their out= forms. */
#include "core/ops/pointwise/pointwise.h"

/* A function of two arguments, either of which may be a number. */
#define OF_FLOATS(name)                                                        \
    {                                                                          \
        {"special_" name, binary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT \
    }
#define BINARY(name, first, second) \
    OF_FLOATS(name), OF_FLOATS(name "." first), OF_FLOATS(name "." second)
#define POLYNOMIAL(name) BINARY(name, "x_scalar", "n_scalar")

static const struct pointwise_row rows[] = {
    {{"special_entr", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_i0e", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_i1", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_i1e", unary, CASTING, FLOATS}, .promotion = TO_FLOAT},
    {{"special_erfcx", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT, .partials = FALLING},
    {{"special_ndtri", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_log_ndtr", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_airy_ai", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_bessel_j0", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_bessel_j1", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_bessel_y0", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_bessel_y1", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_spherical_bessel_j0", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_modified_bessel_i0", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_modified_bessel_i1", unary, CASTING, FULL_FLOATS},
     .promotion = TO_FLOAT,
     .partials = RISING},
    {{"special_modified_bessel_i1.out", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_modified_bessel_k0", unary, CASTING, FULL_FLOATS},
     .promotion = TO_FLOAT,
     .partials = FALLING_FOR_POSITIVES},
    {{"special_modified_bessel_k0.out", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_modified_bessel_k1", unary, CASTING, FULL_FLOATS},
     .promotion = TO_FLOAT,
     .partials = FALLING_FOR_POSITIVES},
    {{"special_modified_bessel_k1.out", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_scaled_modified_bessel_k0", unary, CASTING, FULL_FLOATS},
     .promotion = TO_FLOAT,
     .partials = FALLING_FOR_POSITIVES},
    {{"special_scaled_modified_bessel_k0.out", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},
    {{"special_scaled_modified_bessel_k1", unary, CASTING, FULL_FLOATS},
     .promotion = TO_FLOAT,
     .partials = FALLING_FOR_POSITIVES},
    {{"special_scaled_modified_bessel_k1.out", unary, CASTING, FULL_FLOATS}, .promotion = TO_FLOAT},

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
