/* `shardprop graph`: plans a whole graph on one mesh or several. */
#include "client/cli/describe.h"
#include "client/cli/gpu_flags.h"
#include "client/cli/graph/file.h"
#include "client/cli/graph/groups.h"
#include "client/cli/graph/page.h"
#include "client/cli/graph/print.h"
#include "client/cli/meshes.h"
#include "client/cli/pipeline.h"

#include <sys/param.h>

/* Of the largest mesh. */
static json_int_t count_ranks(const json_t *meshes)
{
    json_int_t most = 1;
    for (size_t m = 0; m < json_array_size(meshes); m++) {
        const json_t *shape = json_object_get(json_array_get(meshes, m), "shape");
        json_int_t ranks = 1;
        for (size_t d = 0; d < json_array_size(shape); d++)
            ranks *= json_integer_value(json_array_get(shape, d));
        most = MAX(most, ranks);
    }
    return most;
}

static json_t *bytes_by_dimension(const json_t *meshes, const json_t *totals)
{
    json_t *named = json_object(), *dimensions, *bytes;
    size_t m, d;
    json_array_foreach (json_object_get(totals, "mesh_bytes"), m, dimensions) {
        json_array_foreach (dimensions, d, bytes) {
            json_auto_t *name = describe_mesh_dimension(meshes, m, d);
            json_object_set(named, json_string_value(name), bytes);
        }
    }
    return named;
}

/* The result of propagate_graph with the fields that docs/planning.md adds, or {"mesh", "error"}.
 * `written` is a --mesh, or NULL for the file's. Returns NULL if the daemon is lost. */
static json_t *make_plan(const struct invocation *invocation, struct shardprop *client,
                         const struct model *model, const char *written)
{
    json_auto_t *graph = json_copy(model->graph);
    char note[NOTE_BYTES];
    bool fits = apply_mesh_flags(invocation, written, graph, note);
    json_auto_t *result =
        fits ? pipeline_ask(client, "propagate_graph", 0, graph, "") : rejection(0, note);
    if (!result)
        return NULL;
    const json_t *meshes = json_object_get(graph, "meshes");
    json_t *plan = json_pack("{so}", "mesh", fits ? describe_meshes(meshes) : json_string(written));
    if (!json_object_get(result, "error")) {
        json_object_set_new(plan, "ranks", json_integer(count_ranks(meshes)));
        json_object_set_new(plan, "bytes_over",
                            bytes_by_dimension(meshes, json_object_get(result, "totals")));
        json_object_set_new(plan, "groups", group_collectives(model, meshes, result));
    }
    json_object_update_missing(plan, result);
    return plan;
}

/* Returns the plans without the nodes' replies, which take far more memory than the rest. */
static json_t *make_plans(const struct invocation *invocation, struct shardprop *client,
                          struct page *page)
{
    json_auto_t *plans = json_array();
    for (size_t i = 0; !i || flag_value_at(invocation, "mesh", i); i++) {
        json_t *plan =
            make_plan(invocation, client, page->model, flag_value_at(invocation, "mesh", i));
        if (!plan)
            return NULL;
        if (invocation->json)
            print_json(plan, JSON_COMPACT | JSON_ENSURE_ASCII);
        if (flag_value(invocation, "html"))
            page_add_plan(page, plan);
        json_object_del(plan, "nodes");
        json_array_append_new(plans, plan);
    }
    return json_incref(plans);
}

static bool report(const struct invocation *invocation, struct shardprop *client, struct page *page,
                   const char *title)
{
    json_auto_t *plans = make_plans(invocation, client, page);
    if (!plans)
        return false;
    if (!invocation->json)
        print_plans(title, page->model, plans);
    size_t p, failures = 0;
    json_t *plan;
    json_array_foreach (plans, p, plan) {
        const json_t *error = json_object_get(plan, "error");
        failures += error != NULL;
        if (error && !invocation->json) {
            json_auto_t *message = describe_node_error(page->model, error);
            complain("%s on %s: %s%s", title, string_at(plan, "mesh"), json_string_value(message),
                     advice_on(client, error));
        }
    }
    const char *path = flag_value(invocation, "html");
    bool has_page = path && failures < json_array_size(plans);
    return (!has_page || page_write(page, path, title)) && !failures;
}

static bool plan_model(const struct invocation *invocation, const struct model *model,
                       const char *title)
{
    struct shardprop *client = open_client(invocation, true);
    if (!client)
        return false;
    struct page page;
    page_init(&page, model);
    bool planned = report(invocation, client, &page, title);
    page_destroy(&page);
    shardprop_close(client);
    return planned;
}

static int run_graph(const struct invocation *invocation)
{
    return with_graph_file(invocation, plan_model);
}

const struct command graph_command = {
    .name = "graph",
    .run = run_graph,
    .shared_flags = TAKES_SOCKET | TAKES_EMBEDDED | TAKES_JSON | TAKES_TORCH,
    .flags =
        {
            {"mesh", "MESH",
             "dp=2,tp=4 resizes the graph's dimensions by name, and 2x4 by order;\n"
             "repeat it to compare meshes"},
            {"html", "PAGE", "also write one self-contained page"},
            DEVICES_PER_HOST_FLAG,
            GPU_FLAGS,
        },
    .operands = ONE_OPTIONAL,
    .usage = "[--socket PATH | --embedded] [--json] [--mesh MESH]... [--html PAGE] [FLAGS] FILE",
    .summary = "plan a whole model's collectives and memory, and compare meshes",
    .details =
        "Plans the graph in FILE, such as shardprop.torch.capture() makes, as eager DTensor would\n"
        "run it. Prints the totals and the costliest collectives, with where and why they "
        "happen.\n" TIMES_ARE_ESTIMATES
        "\nA training step, or --gpu, adds the step's time by a roofline."
        "\nWith no daemon running and no socket named, it answers by itself. For example:\n\n"
        "  shardprop graph llama.json --mesh dp=128,tp=8 --mesh dp=256,tp=4 --html llama.html",
};
