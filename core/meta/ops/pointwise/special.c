/* torch.special. DTensor gives some of these partial rules, but not their out= forms. */
#include "core/meta/ops/pointwise/pointwise.h"

/* A function of two arguments, either of which may be a number. */
#define BINARY(name, first, second)                                                              \
    {"special_" name, binary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},               \
        {"special_" name "." first, binary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT}, \
    {                                                                                            \
        "special_" name "." second, binary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT   \
    }
#define POLYNOMIAL(name) BINARY(name, "x_scalar", "n_scalar")

static const struct op_row rows[] = {
    {"special_entr", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"special_i0e", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"special_i1", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"special_i1e", unary, CASTING, .dtypes = FLOATS, .result = TO_FLOAT},
    {"special_erfcx", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT,
     .partial = FALLING},
    {"special_ndtri", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_log_ndtr", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_airy_ai", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_bessel_j0", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_bessel_j1", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_bessel_y0", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_bessel_y1", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_spherical_bessel_j0", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_modified_bessel_i0", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_modified_bessel_i1", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT,
     .partial = RISING},
    {"special_modified_bessel_i1.out", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_modified_bessel_k0", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT,
     .partial = FALLING_FOR_POSITIVES},
    {"special_modified_bessel_k0.out", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_modified_bessel_k1", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT,
     .partial = FALLING_FOR_POSITIVES},
    {"special_modified_bessel_k1.out", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT},
    {"special_scaled_modified_bessel_k0", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT,
     .partial = FALLING_FOR_POSITIVES},
    {"special_scaled_modified_bessel_k0.out", unary, CASTING, .dtypes = FULL_FLOATS,
     .result = TO_FLOAT},
    {"special_scaled_modified_bessel_k1", unary, CASTING, .dtypes = FULL_FLOATS, .result = TO_FLOAT,
     .partial = FALLING_FOR_POSITIVES},
    {"special_scaled_modified_bessel_k1.out", unary, CASTING, .dtypes = FULL_FLOATS,
     .result = TO_FLOAT},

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
