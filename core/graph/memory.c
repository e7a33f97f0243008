#include "core/graph/memory.h"

#include "core/meta/local.h"

void memory_init(struct scope *scope, struct memory *memory, int last_stage)
{
    *memory = (struct memory){last_stage, NEW(scope, int64_t, last_stage + 2), 0};
}

void memory_hold(struct scope *scope, struct memory *memory, struct lifetime *storage,
                 int64_t bytes, int stage)
{
    int64_t growth = bytes > storage->bytes ? bytes - storage->bytes : 0;
    if (__builtin_add_overflow(memory->ever, growth, &memory->ever))
        scope_fail(scope, ERROR_LIMIT, "the graph's tensors come to over 2^63 bytes");
    memory->change[storage->last + 1] += storage->bytes;
    memory->change[storage->first] += growth;
    storage->bytes += growth;
    if (stage > storage->last)
        storage->last = stage;
    memory->change[storage->last + 1] -= storage->bytes;
}

const int64_t *memory_settle(struct memory *memory)
{
    for (int stage = 1; stage <= memory->last_stage; stage++)
        memory->change[stage] += memory->change[stage - 1];
    return memory->change;
}

static int64_t piece_bytes(const struct mesh *mesh, const struct tensor *tensor,
                           const struct placement *placements, bool dense)
{
    int64_t local[MAX_DIMS], bytes = dtype_bytes(tensor->dtype);
    local_size(mesh, placements, sizes_of(tensor), local);
    for (int d = 0; d < tensor->ndim; d++)
        if (dense || tensor->stride[d] || !local[d])
            bytes *= local[d];
    return bytes;
}

int64_t storage_bytes(const struct setting *setting, const struct tensor *tensor, struct spec spec)
{
    if (setting->mesh_count)
        return piece_bytes(&setting->meshes[spec.mesh], tensor, spec.placements, false);
    if (!numel(tensor))
        return 0;
    int64_t last = tensor->storage_offset, element = dtype_bytes(tensor->dtype);
    for (int d = 0; d < tensor->ndim; d++)
        last += (tensor->size[d] - 1) * tensor->stride[d];
    return saturating_add(last * element, element);
}

/* A replicated tensor already is a valid partial minimum or maximum. */
static bool allocates(const struct mesh *mesh, const struct plan_step *step)
{
    bool relabels = step->from.kind == PLACE_REPLICATE && step->to.kind == PLACE_PARTIAL &&
                    step->to.reduce != REDUCE_SUM;
    return mesh->shape[step->mesh_dim] > 1 && !relabels;
}

struct footprint footprint_of(const struct setting *setting, const struct tensor *tensor,
                              const struct plan *plan)
{
    const struct mesh *mesh = &setting->meshes[tensor->spec.mesh];
    struct placement now[MAX_MESH_DIMS];
    memcpy(now, tensor->spec.placements, mesh->ndim * sizeof *now);
    struct footprint footprint = {0};
    for (int i = 0; i < plan->count; i++) {
        const struct plan_step *step = &plan->steps[i];
        now[step->mesh_dim] = step->to;
        if (!allocates(mesh, step))
            continue;
        int64_t piece = piece_bytes(mesh, tensor, now, true);
        int64_t both = saturating_add(footprint.result, piece);
        footprint = (struct footprint){true, piece, both > footprint.peak ? both : footprint.peak};
    }
    return footprint;
}
