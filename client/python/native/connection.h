/* libshardprop's connections as Python objects. */
#pragma once

#include "client/python/native/codec.h"

/* Gives what `call` does. */
PyObject *exchange(PyObject *capsule, const char *method, struct text param, double seconds);

/* _native.pyi describes them. */
PyObject *open_connection(PyObject *module, PyObject *args);
PyObject *call_method(PyObject *module, PyObject *args);
PyObject *ask_candidates(PyObject *module, PyObject *args);
