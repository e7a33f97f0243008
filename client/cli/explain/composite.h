/* linear, matmul and softmax never reach DTensor: PyTorch runs them as other ops first. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct stepper {
    /* Returns the descriptor of the call's result, which the stepper keeps, or NULL if it failed.
     */
    json_t *(*run)(struct stepper *, const char *op, json_t *args, json_t *kwargs);
};

/* Whether the request is a call of one of these whose steps can be told. */
bool is_composite(const json_t *request);

/* Runs its steps, as far as they succeed. */
void run_composite(struct stepper *stepper, const json_t *request);
