#pragma once

#include "client/python/native/codec.h"

/* _native.pyi describes it. */
PyObject *make_shortcut(PyObject *module, PyObject *parts);
