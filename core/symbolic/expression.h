/* Reads a size as PyTorch prints it: + - * // % **, and Max, Min, Mod and PythonMod of two. */
#pragma once

#include "core/meta/request.h"
#include "core/meta/shape_env.h"

/* What each of a request's symbols stands for. */
struct bindings {
    struct shape_env *env;
    const struct request *request;
    struct polynomial values[MAX_VARIABLES];
};

struct polynomial read_expression(const struct bindings *bindings, struct text text);
