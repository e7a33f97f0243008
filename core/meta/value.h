/* An op's argument or result. */
#pragma once

#include "core/meta/tensor.h"

enum value_kind {
    VALUE_NIL,
    VALUE_BOOL,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_COMPLEX,
    VALUE_TEXT,
    VALUE_LIST,
    VALUE_TENSOR,
    VALUE_SYMBOL, /* its text is an expression */
    VALUE_OPAQUE, /* an integer over 2^63, which only a worker can read */

    /* Binding a call to its schema makes these from the kinds above. */
    VALUE_INTS, /* int[] and bool[] */
    VALUE_DTYPE,
    VALUE_DEVICE,
    VALUE_LAYOUT,
    VALUE_FORMAT,
};

struct values {
    int count;
    struct value *at;
};

/* All zeros is nil. */
struct value {
    enum value_kind kind;
    union {
        int64_t integer; /* also a bool, dtype, layout or memory format */
        struct {
            double real, imag;
        };
        struct text text;
        struct values list;
        struct tensor *tensor;
        struct ints ints;
        struct device device;
    };
};

static inline struct value tensor_value(struct tensor *tensor)
{
    return (struct value){.kind = tensor ? VALUE_TENSOR : VALUE_NIL, .tensor = tensor};
}

/* A list's elements, or the value alone. */
static inline struct values elements_of(struct value *value)
{
    return value->kind == VALUE_LIST ? value->list : (struct values){1, value};
}

static inline bool is_number(const struct value *value)
{
    return value->kind >= VALUE_BOOL && value->kind <= VALUE_COMPLEX;
}

/* A number as a double; of a complex one, the real part. */
static inline double number_of(const struct value *value)
{
    bool whole = value->kind == VALUE_BOOL || value->kind == VALUE_INT;
    return whole ? (double)value->integer : value->real;
}

static inline bool number_is(const struct value *number, double real)
{
    return number_of(number) == real && (number->kind != VALUE_COMPLEX || number->imag == 0);
}
