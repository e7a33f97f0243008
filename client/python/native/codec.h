/* Python objects to MessagePack and back. A failure leaves a Python exception set. */
#pragma once

#include <Python.h>

#include "proto/buffer.h"

/* Appends one value. A `bytes` is taken as a value that is already packed. An object of a type
 * that the protocol lacks is replaced by convert(object), unless `convert` is NULL. */
bool pack_object(struct buffer *out, PyObject *object, PyObject *convert);

/* Lists become tuples if `frozen`. Only for bytes from this product's own programs, since
 * msgpack-c allocates whatever they declare. */
PyObject *unpack_object(const char *bytes, size_t size, bool frozen);
