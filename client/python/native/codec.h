/* Python objects to MessagePack and back. A failure leaves a Python exception set. */
#pragma once

#include <Python.h>

#include "proto/pack.h"

/* A variable that owns its reference, or is NULL. */
#define OWNED __attribute__((cleanup(release_owned))) PyObject

static inline void release_owned(PyObject **object)
{
    Py_XDECREF(*object);
}

struct packing {
    struct buffer out;
    bool (*pack_other)(struct packing *, PyObject *); /* for a type that the protocol lacks */
    PyObject *convert;
    int level;
};

/* Appends one value. A `bytes` is taken as a value that is already packed. NULL is a failure. */
bool pack_object(struct packing *packing, PyObject *object);

/* Appends convert(object), or fails if `convert` is NULL. */
bool pack_converted(struct packing *packing, PyObject *object);

/* Frees the buffer, and gives its content if all was `packed`. */
PyObject *finish_packing(struct packing *packing, bool packed);

struct parsed {
    msgpack_object value;
    msgpack_zone zone;
};

/* Only for bytes from this product's own programs, since msgpack-c allocates whatever they declare.
 * After success the caller destroys the zone. The value's strings point into `bytes`. */
bool parse_bytes(struct parsed *parsed, PyObject *bytes);

/* Lists become tuples if `frozen`. */
PyObject *to_python(const msgpack_object *value, bool frozen);
