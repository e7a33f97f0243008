#include "core/training/fsdp.h"

#include <math.h>

struct unit_state {
    double whole_bytes;               /* of its parameters, gathered and padded */
    double reduced_bytes, kept_bytes; /* of a rank's shard of its gradients */
    bool casts_gradients;             /* from the one to the other */
    int gradient_count, *gradient_stages;
    enum { SHARDED, GATHERING, UNSHARDED } state;
    double arrives_us;
    int prefetched; /* the unit whose forward pass ended before this one's */
};

struct fsdp {
    struct replay *replay;
    struct unit_state *units;
    int last_finished;
    double gather_buffer, reduce_buffer; /* bytes that wait for the next unit */
    double may_gather_us;                /* when the latest copy out of a gather's buffer ended */
    double shard_links_free_us, replicate_links_free_us, scattered_us;
};

double kept_elements(const struct replay *replay, const struct module_parameter *parameter)
{
    double ranks = parameter->unit == NO_UNIT ? 1 : (double)replay->setup->shard.size;
    return ceil((double)parameter->rows / ranks) * (double)parameter->row_length;
}

static void add_parameter(struct fsdp *fsdp, const struct module_parameter *parameter)
{
    struct replay *replay = fsdp->replay;
    struct unit_state *unit = &fsdp->units[parameter->unit];
    double elements = kept_elements(replay, parameter);
    double kept_bytes = elements * dtype_bytes(parameter->stored);
    replay->fates[parameter->storage].is_sharded = true;
    allocate(replay, MEMORY_PARAMETERS, kept_bytes);
    unit->whole_bytes +=
        elements * (double)replay->setup->shard.size * dtype_bytes(parameter->used);
    if (parameter->gradient_stage == NO_GRADIENT)
        return;

    enum dtype reduced =
        replay->step->reduce_dtype == DTYPE_NONE ? parameter->used : replay->step->reduce_dtype;
    unit->reduced_bytes += elements * dtype_bytes(reduced);
    unit->kept_bytes += kept_bytes;
    unit->casts_gradients |= reduced != parameter->stored;
    unit->gradient_stages =
        scope_grow(replay->scope, unit->gradient_stages, unit->gradient_count, sizeof(int));
    unit->gradient_stages[unit->gradient_count++] = parameter->gradient_stage;
    if (replay->setup->micro_batches > 1)
        allocate(replay, MEMORY_GRADIENTS, kept_bytes);
}

struct fsdp *fsdp_begin(struct replay *replay)
{
    const struct training_step *step = replay->step;
    struct fsdp *fsdp = NEW(replay->scope, struct fsdp, 1);
    *fsdp = (struct fsdp){replay, NEW(replay->scope, struct unit_state, step->unit_count),
                          .last_finished = NO_UNIT};
    for (int u = 0; u < step->unit_count; u++)
        fsdp->units[u].prefetched = NO_UNIT;
    for (int p = 0; p < step->parameter_count; p++)
        if (step->parameters[p].unit != NO_UNIT)
            add_parameter(fsdp, &step->parameters[p]);
    return fsdp;
}

/* Queues a collective on a group's links, from a time on. Returns when it ends. */
static double send(struct fsdp *fsdp, struct process_group group, enum collective collective,
                   double bytes, int unit, double ready_us)
{
    struct replay *replay = fsdp->replay;
    if (group.size == 1)
        return ready_us;
    struct transfer transfer = {.step = {collective, group.mesh_dim, .bytes = whole_bytes(bytes)},
                                .input = -1};
    enum collective_cause cause =
        collective == COLLECTIVE_ALL_GATHER ? GATHERS_PARAMETERS : REDUCES_GRADIENTS;
    add_collective(replay, (struct added_collective){cause, replay->moments[replay->now].stage,
                                                     unit, transfer});

    /* Kernels that run meanwhile share the GPU's memory with it. */
    compute(replay, (struct work){.bytes = 2 * bytes});
    double *free_us = collective == COLLECTIVE_ALL_REDUCE ? &fsdp->replicate_links_free_us
                                                          : &fsdp->shard_links_free_us;
    *free_us =
        fmax(*free_us, ready_us) + collective_us(replay->setup->gpu, group, collective, bytes);
    return *free_us;
}

static void wait_until(struct replay *replay, double us)
{
    replay->now_us = fmax(replay->now_us, us);
}

/* A single rank copies straight from its shards. */
static double gather_buffer_bytes(const struct fsdp *fsdp, const struct unit_state *unit)
{
    return fsdp->replay->setup->shard.size > 1 ? unit->whole_bytes : 0;
}

/* The CPU runs ahead, so a gather starts while the unit before still computes. */
static void start_gather(struct fsdp *fsdp, int u, int stage)
{
    struct replay *replay = fsdp->replay;
    struct unit_state *unit = &fsdp->units[u];
    if (unit->state != SHARDED)
        return;
    begin_moment(replay, stage);
    allocate(replay, MEMORY_BUFFERS, gather_buffer_bytes(fsdp, unit));
    unit->arrives_us = send(fsdp, replay->setup->shard, COLLECTIVE_ALL_GATHER, unit->whole_bytes, u,
                            fsdp->may_gather_us);
    unit->state = GATHERING;
}

static void free_gather_buffer(struct fsdp *fsdp)
{
    release(fsdp->replay, MEMORY_BUFFERS, fsdp->gather_buffer);
    fsdp->gather_buffer = 0;
}

static void unshard(struct fsdp *fsdp, int u, int stage)
{
    struct replay *replay = fsdp->replay;
    struct unit_state *unit = &fsdp->units[u];
    start_gather(fsdp, u, stage);
    if (unit->state != GATHERING)
        return;
    free_gather_buffer(fsdp);
    begin_moment(replay, stage);
    allocate(replay, MEMORY_PARAMETERS, unit->whole_bytes);
    wait_until(replay, unit->arrives_us);
    compute(replay, (struct work){.bytes = 2 * unit->whole_bytes});
    fsdp->may_gather_us = replay->now_us;
    fsdp->gather_buffer = gather_buffer_bytes(fsdp, unit);
    unit->state = UNSHARDED;
}

static void reshard(struct fsdp *fsdp, struct unit_state *unit)
{
    if (unit->state != UNSHARDED)
        return;
    release(fsdp->replay, MEMORY_PARAMETERS, unit->whole_bytes);
    unit->state = SHARDED;
}

void fsdp_before_forward(struct fsdp *fsdp, int u, int stage)
{
    if (fsdp->units[u].whole_bytes > 0)
        unshard(fsdp, u, stage);
}

void fsdp_after_forward(struct fsdp *fsdp, int u, int stage)
{
    (void)stage;
    struct unit_state *unit = &fsdp->units[u];
    if (u == 0) /* the root */
        free_gather_buffer(fsdp);
    if (unit->whole_bytes == 0)
        return;
    if (fsdp->replay->step->units[u].reshards)
        reshard(fsdp, unit);
    unit->prefetched = fsdp->last_finished;
    fsdp->last_finished = u;
}

void fsdp_before_backward(struct fsdp *fsdp, int u, int stage)
{
    struct unit_state *unit = &fsdp->units[u];
    if (unit->whole_bytes == 0)
        return;
    unshard(fsdp, u, stage);
    free_gather_buffer(fsdp);
    fsdp->may_gather_us = fsdp->replay->now_us;
    if (unit->prefetched != NO_UNIT)
        start_gather(fsdp, unit->prefetched, stage);
}

static void free_reduce_buffer(struct fsdp *fsdp)
{
    wait_until(fsdp->replay, fsdp->scattered_us);
    release(fsdp->replay, MEMORY_BUFFERS, fsdp->reduce_buffer);
    fsdp->reduce_buffer = 0;
}

static void reduce_gradients(struct fsdp *fsdp, int u, int stage)
{
    struct replay *replay = fsdp->replay;
    const struct training_setup *setup = replay->setup;
    const struct unit_state *unit = &fsdp->units[u];
    double sent_bytes = unit->reduced_bytes * (double)setup->shard.size;
    bool is_alone = setup->shard.size == 1 && setup->replicate.size == 1;

    begin_moment(replay, stage);
    fsdp->reduce_buffer = is_alone ? 0 : sent_bytes;
    allocate(replay, MEMORY_BUFFERS, fsdp->reduce_buffer);
    compute(replay, (struct work){.bytes = unit->whole_bytes + sent_bytes});
    for (int i = 0; i < unit->gradient_count; i++)
        replay->gradient_taken_at[unit->gradient_stages[i]] = replay->now;

    if (!is_alone)
        begin_moment(replay, stage);
    fsdp->scattered_us =
        send(fsdp, setup->shard, COLLECTIVE_REDUCE_SCATTER, sent_bytes, u, replay->now_us);
    send(fsdp, setup->replicate, COLLECTIVE_ALL_REDUCE, unit->reduced_bytes, u, fsdp->scattered_us);
    if (unit->casts_gradients && !is_alone)
        allocate_briefly(replay, MEMORY_BUFFERS, unit->reduced_bytes);
    allocate(replay, MEMORY_GRADIENTS, unit->kept_bytes);
    if (setup->micro_batches > 1) /* they are added to those of earlier ones */
        release(replay, MEMORY_GRADIENTS, unit->kept_bytes);
}

void fsdp_after_backward(struct fsdp *fsdp, int u, int stage)
{
    struct replay *replay = fsdp->replay;
    struct unit_state *unit = &fsdp->units[u];
    if (unit->whole_bytes == 0)
        return;
    /* It all-reduces what tensor parallelism has left partial. */
    for (int i = 0; i < unit->gradient_count; i++) {
        if (replay->moment_of[unit->gradient_stages[i]])
            continue;
        run_stage(replay, unit->gradient_stages[i]);
        replay->moments[replay->now].stage = stage;
    }
    reshard(fsdp, unit);
    free_reduce_buffer(fsdp);
    if (unit->gradient_count)
        reduce_gradients(fsdp, u, stage);
}

void fsdp_end(struct fsdp *fsdp)
{
    struct replay *replay = fsdp->replay;
    const struct process_group groups[] = {replay->setup->replicate, replay->setup->shard};
    free_reduce_buffer(fsdp);
    for (int p = 0; p < replay->step->parameter_count; p++) {
        const struct module_parameter *parameter = &replay->step->parameters[p];
        double bytes = kept_elements(replay, parameter) * dtype_bytes(parameter->used);
        bool is_whole = parameter->unit == NO_UNIT && parameter->gradient_stage != NO_GRADIENT;
        for (int g = 0; g < 2 && is_whole; g++)
            send(fsdp, groups[g], COLLECTIVE_ALL_REDUCE, bytes, NO_UNIT, replay->now_us);
    }
    wait_until(replay, fsdp->replicate_links_free_us);
}
