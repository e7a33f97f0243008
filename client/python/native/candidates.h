#pragma once

#include "client/python/native/codec.h"

struct responder;

/* _native.pyi describes it as `candidates`. */
PyObject *list_candidates(struct responder *responder, struct text request);
