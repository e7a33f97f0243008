/* Puts the trace's stages, and what happens between them, in the order of a real step. */
#include "core/training/checkpoint.h"
#include "core/training/fsdp.h"
#include "core/training/optimizer.h"

#include <stdlib.h>

const char *const memory_kind_names[MEMORY_KINDS] = {"parameters", "gradients", "optimizer",
                                                     "activations", "buffers"};
const char *const checkpointing_names[CHECKPOINT_LEVELS] = {"none", "selective", "full"};

/* In the order in which they happen between two stages. */
enum hook_kind { AFTER_FORWARD, BEFORE_FORWARD, AFTER_BACKWARD, BEFORE_BACKWARD, RECOMPUTATION };

struct hook {
    int stage; /* the next */
    enum hook_kind kind;
    int index; /* of a unit or a module */
    bool outermost_first;
};

static int by_time(const void *left, const void *right)
{
    const struct hook *a = left, *b = right;
    if (a->stage != b->stage)
        return a->stage - b->stage;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    return a->outermost_first ? a->index - b->index : b->index - a->index;
}

/* The list ends in one whose stage is never reached. */
static const struct hook *list_hooks(const struct replay *replay)
{
    const struct training_step *step = replay->step;
    int node_count = replay->trace->node_count, count = 0;
    struct hook *hooks =
        NEW(replay->scope, struct hook, 4 * step->unit_count + step->module_count + 1);
    for (int u = 0; u < step->unit_count; u++) {
        const struct fsdp_unit *unit = &step->units[u];
        int end = unit->has_backward ? unit->backward.end : node_count;
        hooks[count++] = (struct hook){unit->forward.begin, BEFORE_FORWARD, u, true};
        hooks[count++] = (struct hook){unit->forward.end, AFTER_FORWARD, u, false};
        if (unit->has_backward)
            hooks[count++] = (struct hook){unit->backward.begin, BEFORE_BACKWARD, u, false};
        hooks[count++] = (struct hook){end, AFTER_BACKWARD, u, end == node_count};
    }
    for (int m = 0; m < step->module_count; m++)
        hooks[count++] = (struct hook){step->modules[m].recomputed_at, RECOMPUTATION, m, false};
    qsort(hooks, count, sizeof *hooks, by_time);
    hooks[count].stage = -1;
    return hooks;
}

static void run_passes(struct replay *replay, struct fsdp *fsdp, struct checkpoints *checkpoints)
{
    static void (*const of_fsdp[])(struct fsdp *, int, int) = {
        [AFTER_FORWARD] = fsdp_after_forward,
        [BEFORE_FORWARD] = fsdp_before_forward,
        [AFTER_BACKWARD] = fsdp_after_backward,
        [BEFORE_BACKWARD] = fsdp_before_backward,
    };
    const struct trace *trace = replay->trace;
    const struct hook *hook = list_hooks(replay);
    for (int stage = 0; stage <= trace->last_stage; stage++) {
        int nearest = stage == trace->node_count && stage ? stage - 1 : stage;
        for (; hook->stage == stage; hook++) {
            if (hook->kind == RECOMPUTATION)
                recompute(checkpoints, hook->index, nearest);
            else
                of_fsdp[hook->kind](fsdp, hook->index, nearest);
        }
        if (stage == trace->last_stage)
            fsdp_end(fsdp);
        if (!replay->moment_of[stage])
            run_stage(replay, stage);
    }
}

/* A gradient is whatever its output uses, before it takes its placements and after. */
static void classify_storages(struct replay *replay)
{
    const struct trace *trace = replay->trace;
    const struct training_step *step = replay->step;
    bool *gives_gradient = NEW(replay->scope, bool, trace->last_stage + 1);
    for (int s = 0; s < trace->storage_count; s++)
        replay->fates[s].kind = MEMORY_ACTIVATIONS;
    for (int b = 0; b < step->buffer_count; b++)
        replay->fates[step->buffers[b]].kind = MEMORY_BUFFERS;
    for (int p = 0; p < step->parameter_count; p++) {
        replay->fates[step->parameters[p].storage].kind = MEMORY_PARAMETERS;
        if (step->parameters[p].gradient_stage != NO_GRADIENT)
            gives_gradient[step->parameters[p].gradient_stage] = true;
    }
    for (int i = 0; i < trace->use_count; i++) {
        struct storage_use use = trace->uses[i];
        if (gives_gradient[use.stage]) {
            replay->fates[use.storage].kind = MEMORY_GRADIENTS;
            replay->fates[use.storage].freed_after = replay->gradient_taken_at[use.stage];
        }
    }
}

struct step_estimate estimate_step(struct scope *scope, const struct trace *trace,
                                   const struct training_step *step,
                                   const struct training_setup *setup)
{
    size_t stages = (size_t)trace->last_stage + 1;
    size_t moments = stages + trace->node_count + (size_t)MOMENTS_OF_A_UNIT * step->unit_count + 2;
    struct replay replay = {
        scope,
        trace,
        step,
        setup,
        .moments = NEW(scope, struct moment, moments),
        .moment_of = NEW(scope, int, stages),
        .gradient_taken_at = NEW(scope, int, stages),
        .fates = NEW(scope, struct storage_fate, trace->storage_count),
    };
    struct checkpoints *checkpoints = checkpoints_begin(&replay);
    optimizer_begin(&replay);
    run_passes(&replay, fsdp_begin(&replay), checkpoints);

    replay.now_us *= (double)setup->micro_batches;
    replay.estimate.computing_us *= (double)setup->micro_batches;
    optimizer_step(&replay);
    replay.estimate.time_us = replay.now_us;

    classify_storages(&replay);
    hold_storages(checkpoints);
    find_peak(&replay);
    return replay.estimate;
}

void add_to_totals(struct scope *scope, const struct mesh *mesh, struct step_estimate *estimate,
                   int last_stage, struct totals *totals)
{
    for (int i = 0; i < estimate->added_count; i++) {
        struct transfer *transfer = &estimate->added[i].transfer;
        struct plan_step *step = &transfer->step;
        if (estimate->added[i].cause != RECOMPUTES)
            *step = plan_collective(mesh, step->collective, step->mesh_dim, step->bytes);
        count_traffic(totals, &(struct traffic){1, transfer, step->cost});
    }
    int64_t *live = NEW(scope, int64_t, last_stage + 1);
    for (int stage = 0; stage <= last_stage; stage++)
        live[stage] = whole_bytes(estimate->live_bytes[stage]);
    totals->live_bytes = live;
    totals->input_bytes = whole_bytes(estimate->resting_bytes);
    totals->peak_bytes = whole_bytes(estimate->peak_bytes);
    totals->peak_stage = estimate->peak_stage;
}
