#include "core/training/checkpoint.h"

struct forward_stage {
    const struct checkpointed_module *module; /* or NULL */
    bool is_saved;                            /* so it does not run again */
    int second_moment;                        /* 0 unless recomputation reaches it */
};

struct checkpoints {
    struct replay *replay;
    int module_count;
    struct forward_stage *stages;
};

static bool only_scatters(const struct traced_stage *stage)
{
    return stage->work.bytes == 0 && stage->traffic.count == 1 &&
           stage->traffic.at->step.collective == COLLECTIVE_REDUCE_SCATTER;
}

struct checkpoints *checkpoints_begin(struct replay *replay)
{
    enum checkpointing level = replay->setup->checkpointing;
    struct checkpoints *all = NEW(replay->scope, struct checkpoints, 1);
    *all = (struct checkpoints){
        replay, level == CHECKPOINT_NONE ? 0 : replay->step->module_count,
        NEW(replay->scope, struct forward_stage, replay->trace->last_stage + 1)};
    for (int m = 0; m < all->module_count; m++) {
        const struct checkpointed_module *module = &replay->step->modules[m];
        int products = 0;
        for (int s = module->forward.begin; s < module->forward.end; s++) {
            const struct traced_stage *stage = &replay->trace->stages[s];
            enum arithmetic arithmetic = stage->work.arithmetic;
            products += arithmetic == LINEAR_LAYER;
            bool is_dear = arithmetic == LINEAR_LAYER
                               ? products % 2
                               : arithmetic == ATTENTION || only_scatters(stage);
            all->stages[s] = (struct forward_stage){
                module, .is_saved = is_dear && level == CHECKPOINT_SELECTIVE};
        }
    }
    return all;
}

void recompute(struct checkpoints *checkpoints, int m, int stage)
{
    struct replay *replay = checkpoints->replay;
    if (m >= checkpoints->module_count)
        return;
    const struct checkpointed_module *module = &replay->step->modules[m];
    for (int s = module->forward.begin; s < module->recomputed_end; s++) {
        if (checkpoints->stages[s].is_saved)
            begin_moment(replay, stage);
        else
            run_stage_again(replay, s, stage);
        checkpoints->stages[s].second_moment = replay->now;
    }
}

/* The last moments of a storage, and of the one that recomputation makes in its place. */
struct last_moments {
    int original, remade;
};

static void extend(int *last, int moment)
{
    *last = moment > *last ? moment : *last;
}

static int end_of_backward(const struct replay *replay, const struct checkpointed_module *module)
{
    return replay->moment_of[module->backward.end - 1];
}

static void note_use(const struct checkpoints *checkpoints, struct storage_use use,
                     struct last_moments *last)
{
    const struct replay *replay = checkpoints->replay;
    int made = replay->trace->storages[use.storage]->first;
    const struct forward_stage *maker = &checkpoints->stages[made],
                               *user = &checkpoints->stages[use.stage];
    bool is_remade = maker->second_moment && !maker->is_saved;
    bool is_from_recomputation = is_remade && is_within(maker->module->backward, use.stage);
    extend(is_from_recomputation ? &last->remade : &last->original, replay->moment_of[use.stage]);
    if (!user->module || (user == maker && maker->is_saved))
        return;

    bool is_own = user->module == maker->module;
    if (user->second_moment)
        extend(is_own && is_remade ? &last->remade : &last->original, user->second_moment);
    else if (is_own && is_remade) /* recomputation stops before this use */
        extend(&last->remade, checkpoints->stages[user->module->recomputed_end - 1].second_moment);
    else if (is_own && maker->is_saved)
        extend(&last->original, end_of_backward(replay, user->module));
}

static void hold(const struct replay *replay, int storage, int first, int last)
{
    double bytes = (double)replay->trace->storages[storage]->bytes;
    enum memory_kind kind = replay->fates[storage].kind;
    replay->moments[first].change[kind] += bytes;
    replay->moments[(last > first ? last : first) + 1].change[kind] -= bytes;
}

void hold_storages(const struct checkpoints *checkpoints)
{
    const struct replay *replay = checkpoints->replay;
    const struct trace *trace = replay->trace;
    struct last_moments *last = NEW(replay->scope, struct last_moments, trace->storage_count);
    for (int i = 0; i < trace->use_count; i++)
        note_use(checkpoints, trace->uses[i], &last[trace->uses[i].storage]);
    for (int m = 0; m < checkpoints->module_count; m++) {
        const struct checkpointed_module *module = &replay->step->modules[m];
        for (int i = 0; i < module->input_count; i++)
            extend(&last[module->inputs[i]].original, end_of_backward(replay, module));
    }

    for (int s = 0; s < trace->input_storage_count; s++)
        if (!replay->fates[s].is_sharded)
            hold(replay, s, 0, replay->now);
    for (int s = trace->input_storage_count; s < trace->storage_count; s++) {
        int made = trace->storages[s]->first, freed_after = replay->fates[s].freed_after;
        hold(replay, s, replay->moment_of[made], freed_after ? freed_after : last[s].original);
        if (last[s].remade)
            hold(replay, s, checkpoints->stages[made].second_moment, last[s].remade);
    }
}
