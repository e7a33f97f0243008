#include "client/cli/graph/origins.h"

#include "client/cli/command.h"

enum state { PARTIAL, SHARDED, REPLICATED };

struct origins {
    const json_t *result;
    /* For each node, the origin of the newest operand that it took in that state as it was. */
    const struct operand *inherited[][MAX_MESH_DIMS][REPLICATED];
};

static enum state state_on(const json_t *placements, int dimension)
{
    const char *name = json_string_value(json_array_get(placements, dimension)) ?: "R";
    return *name == 'R' ? REPLICATED : name[*name == '_'] == 'S' ? SHARDED : PARTIAL;
}

bool is_partial_on(const json_t *placements, int dimension)
{
    return state_on(placements, dimension) == PARTIAL;
}

static const json_t *given_placements(const struct origins *origins, const struct operand *operand)
{
    return json_object_get(operand_tensor(origins->result, operand), "placements");
}

const struct operand *origin_of(const struct origins *origins, const struct operand *operand,
                                int dimension)
{
    enum state state = state_on(given_placements(origins, operand), dimension);
    if (state == REPLICATED || dimension >= MAX_MESH_DIMS)
        return NULL;
    return operand->step == NO_STEP ? operand
                                    : origins->inherited[operand->step][dimension][state] ?: operand;
}

static void inherit(struct origins *origins, int step, const struct operand *operand,
                    const json_t *chosen)
{
    const json_t *given = given_placements(origins, operand);
    for (int m = 0; m < (int)json_array_size(given); m++) {
        const struct operand *origin = origin_of(origins, operand, m);
        if (!origin || !json_equal(json_array_get(given, m), json_array_get(chosen, m)))
            continue;
        const struct operand **newest = &origins->inherited[step][m][state_on(given, m)];
        if (!*newest || origin->step > (*newest)->step)
            *newest = origin;
    }
}

struct origins *trace_origins(const struct model *model, const json_t *result)
{
    struct origins *origins =
        allocate_zeroed(1, sizeof *origins + model->node_count * sizeof *origins->inherited);
    origins->result = result;
    for (int s = 0; s < model->node_count; s++)
        for (int k = 0; k < model->steps[s].operand_count; k++)
            inherit(origins, s, &model->steps[s].operands[k],
                    chosen_placements(model, result, s, k));
    return origins;
}
