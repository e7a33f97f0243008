#include "core/training/replay.h"

#include <math.h>

void compute(struct replay *replay, struct work work)
{
    double us = kernel_us(replay->setup->gpu, work);
    replay->now_us += us;
    replay->estimate.computing_us += us;
}

/* A kernel waits for the collectives that bring its inputs. */
static void perform(struct replay *replay, const struct traced_stage *stage)
{
    const struct training_setup *setup = replay->setup;
    for (int i = 0; i < stage->traffic.count; i++) {
        const struct transfer *transfer = &stage->traffic.at[i];
        struct process_group group =
            process_group_of(&setup->meshes[transfer->mesh], transfer->step.mesh_dim);
        replay->now_us += collective_us(setup->gpu, group, transfer->step.collective,
                                        (double)transfer->step.bytes);
    }
    if (stage->work.bytes > 0)
        compute(replay, stage->work);
    allocate_briefly(replay, MEMORY_BUFFERS, (double)stage->passing_bytes);
}

void run_stage(struct replay *replay, int stage)
{
    begin_moment(replay, stage);
    replay->moment_of[stage] = replay->now;
    perform(replay, &replay->trace->stages[stage]);
}

void run_stage_again(struct replay *replay, int stage, int before_stage)
{
    const struct traced_stage *traced = &replay->trace->stages[stage];
    begin_moment(replay, before_stage);
    perform(replay, traced);
    for (int i = 0; i < traced->traffic.count; i++)
        add_collective(
            replay, (struct added_collective){RECOMPUTES, stage, NO_UNIT, traced->traffic.at[i]});
}

void add_collective(struct replay *replay, struct added_collective collective)
{
    struct step_estimate *estimate = &replay->estimate;
    estimate->added =
        scope_grow(replay->scope, estimate->added, estimate->added_count, sizeof collective);
    estimate->added[estimate->added_count++] = collective;
}

void find_peak(struct replay *replay)
{
    struct step_estimate *estimate = &replay->estimate;
    int last_stage = replay->trace->last_stage;
    double held[MEMORY_KINDS] = {0}, *live = NEW(replay->scope, double, last_stage + 1);
    for (int i = 0; i <= replay->now; i++) {
        const struct moment *moment = &replay->moments[i];
        double total = 0;
        for (int kind = 0; kind < MEMORY_KINDS; kind++)
            total += held[kind] += moment->change[kind];
        live[moment->stage] = fmax(live[moment->stage], total);
        if (!i)
            estimate->resting_bytes = total;
        if (total > estimate->peak_bytes) {
            estimate->peak_bytes = total;
            estimate->peak_stage = moment->stage;
            memcpy(estimate->at_peak, held, sizeof held);
        }
    }
    /* The outputs that FSDP2 has taken early have no moment of their own. */
    for (int stage = replay->trace->node_count; stage < last_stage; stage++)
        if (stage && live[stage] == 0)
            live[stage] = live[stage - 1];
    estimate->live_bytes = live;
}
