#include "core/training/optimizer.h"

#include "core/training/fsdp.h"

#include <math.h>

/* In tensors of a parameter's size. The passes are the reads and writes of the foreach form. */
static const struct {
    int states, temporaries, passes;
} optimizers[OPTIMIZER_KINDS] = {
    [OPTIMIZER_SGD] = {0, 0, 3},
    [OPTIMIZER_ADAM] = {2, 1, 18},
    [OPTIMIZER_ADAMW] = {2, 1, 20},
};

static double trained_bytes(const struct replay *replay, int p)
{
    const struct module_parameter *parameter = &replay->step->parameters[p];
    bool is_trained = parameter->gradient_stage != NO_GRADIENT;
    return is_trained ? kept_elements(replay, parameter) * dtype_bytes(parameter->stored) : 0;
}

void optimizer_begin(struct replay *replay)
{
    for (int p = 0; p < replay->step->parameter_count; p++)
        allocate(replay, MEMORY_OPTIMIZER,
                 optimizers[replay->step->optimizer].states * trained_bytes(replay, p));
}

void optimizer_step(struct replay *replay)
{
    enum optimizer_kind kind = replay->step->optimizer;
    if (kind == OPTIMIZER_NONE)
        return;
    /* The CPU takes one parameter at a time: two temporaries, while the one before lingers. */
    double all = 0, one_by_one = 0, previous = 0;
    for (int p = 0; p < replay->step->parameter_count; p++) {
        double bytes = trained_bytes(replay, p);
        all += bytes;
        one_by_one = fmax(one_by_one, previous + 2 * bytes);
        previous = bytes > 0 ? bytes : previous;
    }
    bool is_foreach = replay->setup->meshes->device.type != DEVICE_CPU;
    allocate_briefly(replay, MEMORY_OPTIMIZER,
                     optimizers[kind].temporaries * (is_foreach ? all : one_by_one));
    compute(replay, (struct work){.bytes = optimizers[kind].passes * all});
}
