/* DTensor's records of a call, made without running their constructors in Python. */
#pragma once

#include "client/python/native/codec.h"

/* OpSchema(op, args, kwargs, info). `maker` is _op_info.SCHEMA_MAKER. */
PyObject *new_op_schema(PyObject *maker, PyObject *op, PyObject *args, PyObject *kwargs,
                        PyObject *info);

/* _native.pyi describes it. */
PyObject *make_unwrapper(PyObject *module, PyObject *parts);
