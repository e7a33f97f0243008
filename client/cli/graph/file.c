#include "client/cli/graph/file.h"

#include "client/cli/gpu_flags.h"
#include "client/cli/graph/page.h"
#include "client/cli/input.h"
#include "client/cli/meshes.h"
#include "client/cli/output_file.h"
#include "proto/text/printable.h"

/* Complains and returns NULL unless the input holds exactly one JSON value. */
static json_t *read_graph(struct input *input)
{
    struct record record, next = {0};
    if (!input_next(input, &record)) {
        if (!input->failed)
            complain("%s holds no graph", input->name);
        return NULL;
    }
    json_auto_t *graph = record.json;
    if (!graph) {
        complain("%s, line %ld: %s", input->name, record.line, record.problem);
        return NULL;
    }
    if (json_object_get(graph, "nodes") && input_next(input, &next)) {
        json_decref(next.json);
        complain("%s, line %ld: more follows the graph; a file holds only one", input->name,
                 next.line);
        return NULL;
    }
    return input->failed ? NULL : json_incref(graph);
}

static bool use_input(const struct invocation *invocation, struct input *input, graph_user *use)
{
    json_auto_t *graph = read_graph(input);
    if (!graph)
        return false;
    apply_torch_flag(invocation, graph);
    apply_gpu_flags(invocation, graph);
    struct text name = TEXT(basename(input->name));
    char *title = printable(allocate_zeroed(PRINTABLE_BYTES(name.length), 1), name);
    struct model model;
    char note[NOTE_BYTES];
    bool is_done = model_init(&model, graph, note) ? use(invocation, &model, title)
                                                   : !complain("%s: %s", input->name, note);
    model_destroy(&model);
    free(title);
    return is_done;
}

int with_graph_file(const struct invocation *invocation, graph_user *use)
{
    if (!mesh_flags_are_valid(invocation) || !gpu_flags_are_valid(invocation) ||
        !may_write_output(invocation, "html", "a page of shardprop's", is_page))
        return EXIT_USAGE;
    if (!invocation->operand_count)
        return misused(invocation, "the graph's file is missing; - is standard input");
    struct input input;
    if (!input_open(&input, invocation->operands[0]))
        return EXIT_FAILURE;
    int status = use_input(invocation, &input, use) ? EXIT_SUCCESS : EXIT_FAILURE;
    input_close(&input);
    return status;
}
