/* PyTorch's element types and their promotion. */
#pragma once

#include "core/base/text.h"

#include <stdint.h>

/* Constant, PyTorch's name, bytes. The ordinary ones come first. */
#define EACH_DTYPE(X)                          \
    X(FLOAT32, "float32", 4)                   \
    X(BFLOAT16, "bfloat16", 2)                 \
    X(INT64, "int64", 8)                       \
    X(FLOAT16, "float16", 2)                   \
    X(BOOL, "bool", 1)                         \
    X(FLOAT64, "float64", 8)                   \
    X(INT32, "int32", 4)                       \
    X(INT16, "int16", 2)                       \
    X(INT8, "int8", 1)                         \
    X(UINT8, "uint8", 1)                       \
    X(COMPLEX64, "complex64", 8)               \
    X(COMPLEX128, "complex128", 16)            \
    X(COMPLEX32, "complex32", 4)               \
    X(BCOMPLEX32, "bcomplex32", 4)             \
    X(UINT16, "uint16", 2)                     \
    X(UINT32, "uint32", 4)                     \
    X(UINT64, "uint64", 8)                     \
    X(FLOAT8_E4M3FN, "float8_e4m3fn", 1)       \
    X(FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", 1)   \
    X(FLOAT8_E5M2, "float8_e5m2", 1)           \
    X(FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", 1)   \
    X(FLOAT8_E8M0FNU, "float8_e8m0fnu", 1)     \
    X(FLOAT4_E2M1FN_X2, "float4_e2m1fn_x2", 1) \
    X(QINT8, "qint8", 1)                       \
    X(QUINT8, "quint8", 1)                     \
    X(QINT32, "qint32", 4)                     \
    X(QUINT4X2, "quint4x2", 1)                 \
    X(QUINT2X4, "quint2x4", 1)                 \
    X(BITS1X8, "bits1x8", 1)                   \
    X(BITS2X4, "bits2x4", 1)                   \
    X(BITS4X2, "bits4x2", 1)                   \
    X(BITS8, "bits8", 1)                       \
    X(BITS16, "bits16", 2)                     \
    X(INT1, "int1", 1)                         \
    X(INT2, "int2", 1)                         \
    X(INT3, "int3", 1)                         \
    X(INT4, "int4", 1)                         \
    X(INT5, "int5", 1)                         \
    X(INT6, "int6", 1)                         \
    X(INT7, "int7", 1)                         \
    X(UINT1, "uint1", 1)                       \
    X(UINT2, "uint2", 1)                       \
    X(UINT3, "uint3", 1)                       \
    X(UINT4, "uint4", 1)                       \
    X(UINT5, "uint5", 1)                       \
    X(UINT6, "uint6", 1)                       \
    X(UINT7, "uint7", 1)

enum dtype {
    DTYPE_NONE,
#define X(constant, name, bytes) DTYPE_##constant,
    EACH_DTYPE(X)
#undef X
        DTYPE_COUNT
};

typedef uint64_t dtype_set;

#define ONLY(constant) ((dtype_set)1 << DTYPE_##constant)
#define BOOLS ONLY(BOOL)
#define SIGNED_INTS (ONLY(INT8) | ONLY(INT16) | ONLY(INT32) | ONLY(INT64))
#define INTEGERS (ONLY(UINT8) | SIGNED_INTS)
#define HALF_FLOATS (ONLY(FLOAT16) | ONLY(BFLOAT16))
#define FULL_FLOATS (ONLY(FLOAT32) | ONLY(FLOAT64))
#define FLOATS (HALF_FLOATS | FULL_FLOATS)
#define COMPLEXES (ONLY(COMPLEX64) | ONLY(COMPLEX128))
#define REALS (INTEGERS | FLOATS)
#define NUMBERS (REALS | COMPLEXES)
#define ORDINARY_DTYPES (BOOLS | NUMBERS)

/* Few kernels take these, so a rule sees them only if its row says RARE_DTYPES. */
#define HALF_COMPLEXES (ONLY(COMPLEX32) | ONLY(BCOMPLEX32))
#define WIDE_UNSIGNED (ONLY(UINT16) | ONLY(UINT32) | ONLY(UINT64))
#define FLOAT8S                                                                                \
    (ONLY(FLOAT8_E4M3FN) | ONLY(FLOAT8_E4M3FNUZ) | ONLY(FLOAT8_E5M2) | ONLY(FLOAT8_E5M2FNUZ) | \
     ONLY(FLOAT8_E8M0FNU))
#define UNCOMMON_DTYPES (HALF_COMPLEXES | WIDE_UNSIGNED | FLOAT8S | ONLY(FLOAT4_E2M1FN_X2))
#define QUANTIZED (ONLY(QINT8) | ONLY(QUINT8) | ONLY(QINT32) | ONLY(QUINT4X2) | ONLY(QUINT2X4))

static inline bool dtype_in(enum dtype dtype, dtype_set set)
{
    return (set >> dtype) & 1;
}

static inline bool is_floating(enum dtype dtype)
{
    return dtype_in(dtype, FLOATS | FLOAT8S | ONLY(FLOAT4_E2M1FN_X2));
}

static inline bool is_complex(enum dtype dtype)
{
    return dtype_in(dtype, COMPLEXES | HALF_COMPLEXES);
}

/* Bool is not among them. */
static inline bool is_integer(enum dtype dtype)
{
    return dtype_in(dtype, INTEGERS | WIDE_UNSIGNED);
}

static inline bool is_inexact(enum dtype dtype)
{
    return is_floating(dtype) || is_complex(dtype);
}

const char *dtype_name(enum dtype dtype);
int dtype_bytes(enum dtype dtype);

/* DTYPE_NONE if the text names no dtype. */
enum dtype dtype_parse(struct text name);

/* The type of a complex number's parts; any other dtype is returned as it is. */
enum dtype real_dtype(enum dtype dtype);

/* The complex type with these parts, or DTYPE_NONE. A complex dtype is returned as it is. */
enum dtype complex_dtype(enum dtype dtype);

/* torch.promote_types, or DTYPE_NONE where it refuses. DTYPE_NONE promotes to the other one. */
enum dtype promote_types(enum dtype a, enum dtype b);

/* torch.can_cast */
bool can_cast(enum dtype from, enum dtype to);
