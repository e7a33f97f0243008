/* `shardprop explain`: what DTensor does with a call, what that costs, and what else it could do.
 */
#include "client/cli/describe.h"
#include "client/cli/explain/composite.h"
#include "client/cli/explain/print.h"
#include "client/cli/explain/typed.h"
#include "client/cli/input.h"
#include "client/cli/meshes.h"
#include "client/cli/pipeline.h"

#include <stdio.h>
#include <unistd.h>

struct explainer {
    const struct invocation *invocation;
    struct shardprop *client;
    struct tidier tidier;
    bool has_printed, has_failed;
};

static void set_default(json_t *object, const char *key, json_t *value)
{
    if (value && !json_object_get(object, key))
        json_object_set(object, key, value);
}

static json_t *tensor_at(const json_t *arguments, size_t index)
{
    return json_object_get(json_array_get(arguments, index), "tensor");
}

/* One device is enough to type, be it the flag's or a tensor's on a mesh. */
static void fill_devices(const struct explainer *explainer, json_t *mesh, const json_t *arguments)
{
    json_auto_t *device = json_string(flag_value(explainer->invocation, "device"));
    if (device)
        json_object_set(mesh, "device", device);
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        set_default(tensor_at(arguments, i), "device", device);
        set_default(mesh, "device", json_object_get(tensor_at(arguments, i), "device"));
    }
}

static void fill_placements(const json_t *mesh, const json_t *arguments)
{
    json_auto_t *replicated = json_array();
    for (size_t m = 0; m < json_array_size(json_object_get(mesh, "shape")); m++)
        json_array_append_new(replicated, json_string("R"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        set_default(tensor_at(arguments, i), "placements", replicated);
}

/* Numbers the tensors unless the caller did, so that an output's memory can be traced to one. */
static void fill_numbers(const json_t *arguments)
{
    size_t count = json_array_size(arguments);
    for (size_t i = 0; i < count; i++) {
        const json_t *tensor = tensor_at(arguments, i);
        if (json_object_get(tensor, "id") || json_object_get(tensor, "storage"))
            return;
    }
    for (size_t i = 0; i < count; i++) {
        json_object_set_new(tensor_at(arguments, i), "id", json_integer((json_int_t)i));
        json_object_set_new(tensor_at(arguments, i), "storage", json_integer((json_int_t)i));
    }
}

/* Applies the flags, and fills in what may be left out. */
static bool complete(struct explainer *explainer, json_t *request, bool is_typed,
                     char note[NOTE_BYTES])
{
    const char *written = flag_value(explainer->invocation, "mesh");
    apply_torch_flag(explainer->invocation, request);
    tidier_follow(&explainer->tidier, request);
    bool had_mesh = json_object_get(request, "meshes");
    if (!apply_mesh_flags(explainer->invocation, written, request, note))
        return false;
    json_t *mesh = json_array_get(json_object_get(request, "meshes"), 0);
    json_auto_t *arguments = tensor_arguments(&explainer->tidier, request);
    for (size_t i = 0; is_typed && !mesh && i < json_array_size(arguments); i++) {
        if (json_object_get(tensor_at(arguments, i), "placements")) {
            snprintf(note, NOTE_BYTES, "placements need a mesh, such as --mesh dp=2,tp=4");
            return false;
        }
    }
    if (!had_mesh || flag_value(explainer->invocation, "device"))
        fill_devices(explainer, mesh, arguments);
    if (!mesh)
        fill_numbers(arguments);
    else if (!had_mesh)
        fill_placements(mesh, arguments);
    json_object_set_new(request, "explain", json_true());
    return true;
}

static void show(struct explainer *explainer, const json_t *request, const json_t *output)
{
    const json_t *error = json_object_get(output, "error");
    explainer->has_failed |= error != NULL;
    if (explainer->invocation->json) {
        print_json(output, JSON_COMPACT | JSON_ENSURE_ASCII);
    } else if (error) {
        json_auto_t *message = describe_error(error);
        complain("%s%s", json_string_value(message), advice_on(explainer->client, error));
    } else {
        json_auto_t *arguments = tensor_arguments(&explainer->tidier, request);
        fputs(explainer->has_printed ? "\n\n" : "", stdout);
        print_explanation(request, arguments, output);
        explainer->has_printed = true;
    }
    fflush(stdout);
}

/* The steps of a composite op. */
struct steps {
    struct stepper stepper;
    struct explainer *explainer;
    const struct record *record;
    json_t *requests, *outputs, *results;
    bool has_failed, is_lost;
};

static json_t *run_step(struct stepper *stepper, const char *op, json_t *args, json_t *kwargs)
{
    struct steps *steps = (struct steps *)stepper;
    if (steps->has_failed)
        return NULL;
    json_auto_t *request = json_copy(steps->record->json);
    json_object_set_new(request, "op", json_string(op));
    json_object_set(request, "args", args);
    json_object_set_new(request, "kwargs", kwargs ? json_incref(kwargs) : json_object());
    json_t *output =
        pipeline_ask(steps->explainer->client, "propagate", steps->record->line, request, "");
    json_array_append(steps->requests, request);
    json_array_append_new(steps->outputs, output);
    json_t *result = json_copy(json_array_get(json_object_get(output, "outputs"), 0));
    steps->is_lost = !output;
    steps->has_failed = !result;

    /* As the next step's input. */
    json_object_del(result, "local_size");
    json_object_del(result, "id");
    json_object_del(result, "storage");
    json_array_append_new(steps->results, result);
    return result;
}

static void print_steps_as_json(const struct steps *steps)
{
    json_t *last = json_array_get(steps->outputs, json_array_size(steps->outputs) - 1), *output;
    json_auto_t *whole = json_pack("{sOsO}", "tier", json_object_get(last, "tier"), "outputs",
                                   json_object_get(last, "outputs"));
    size_t i;
    json_array_foreach (steps->outputs, i, output)
        json_object_set(output, "op", json_object_get(json_array_get(steps->requests, i), "op"));
    json_object_set(whole, "steps", steps->outputs);
    print_json(whole, JSON_COMPACT | JSON_ENSURE_ASCII);
}

static void show_steps(struct steps *steps)
{
    struct explainer *explainer = steps->explainer;
    size_t count = json_array_size(steps->outputs);
    if (!steps->has_failed && explainer->invocation->json) {
        print_steps_as_json(steps);
        return;
    }
    if (!steps->has_failed) {
        fputs(explainer->has_printed ? "\n\n" : "", stdout);
        print_line("PyTorch runs %s as %zu op%s.", string_at(steps->record->json, "op"), count,
                   count == 1 ? "" : "s");
        explainer->has_printed = true;
    }
    for (size_t i = steps->has_failed ? count - 1 : 0; i < count; i++)
        show(explainer, json_array_get(steps->requests, i), json_array_get(steps->outputs, i));
}

static bool explain_steps(struct explainer *explainer, const struct record *record)
{
    json_auto_t *requests = json_array(), *outputs = json_array(), *results = json_array();
    struct steps steps = {{run_step}, explainer, record, requests, outputs, .results = results};
    run_composite(&steps.stepper, record->json);
    if (!steps.is_lost)
        show_steps(&steps);
    return !steps.is_lost;
}

static bool was_declined(const json_t *output)
{
    const char *code = json_string_value(json_object_get(json_object_get(output, "error"), "code"));
    return code && !strcmp(code, "unsupported");
}

/* Takes the record's request. A typed one has line 0. Returns false if the daemon is lost. */
static bool explain(struct explainer *explainer, struct record *record)
{
    json_auto_t *request = record->json;
    char note[NOTE_BYTES];
    snprintf(note, sizeof note, "%s", record->problem);
    bool is_graph = json_object_get(request, "nodes") && !json_object_get(request, "op");
    if (is_graph)
        snprintf(note, sizeof note, "this is a graph, which `shardprop graph` plans");
    bool ready = request && !is_graph &&
                 (!json_is_object(request) || complete(explainer, request, !record->line, note)) &&
                 tidy_request(&explainer->tidier, request, note);
    /* The C rules only check a composite op's arguments. */
    bool has_steps = ready && is_composite(request) && !json_object_get(request, "tiers");
    if (has_steps)
        json_object_set_new(request, "tiers", json_pack("[s]", "native"));
    json_auto_t *output =
        ready ? pipeline_ask(explainer->client, "propagate", record->line, request, note)
              : rejection(record->line, note);
    if (has_steps && was_declined(output)) {
        json_object_del(request, "tiers");
        return explain_steps(explainer, record);
    }
    if (output)
        show(explainer, request, output);
    return output;
}

static bool explain_typed(struct explainer *explainer)
{
    char note[NOTE_BYTES];
    json_t *request = read_typed_call(explainer->invocation->operands, note);
    if (request)
        return explain(explainer, &(struct record){.json = request});
    json_auto_t *output = rejection(0, note);
    show(explainer, NULL, output);
    return true;
}

static bool explain_file(struct explainer *explainer)
{
    struct input input;
    const char *path = explainer->invocation->operands[0];
    if (!input_open(&input, path)) {
        if (!strchr(path, '/') && !strstr(path, ".json"))
            complain("to type a call, give the op and then each argument in quotes of its own");
        return false;
    }
    struct record record = {0};
    bool alive = true, is_empty = true;
    for (; alive && input_next(&input, &record); is_empty = false)
        alive = explain(explainer, &record);
    if (is_empty && !input.failed)
        complain("%s holds no request", input.name);
    input_close(&input);
    return alive && !is_empty && !input.failed;
}

static int run_explain(const struct invocation *invocation)
{
    if (!mesh_flags_are_valid(invocation))
        return EXIT_USAGE;
    if (flag_value_at(invocation, "mesh", 1))
        return misused(invocation, "explain takes one --mesh, with all its dimensions: dp=2,tp=4");
    if (!invocation->operand_count && isatty(STDIN_FILENO))
        return misused(invocation, "a call or a file is missing");
    struct explainer explainer = {.invocation = invocation,
                                  .client = open_client(invocation, true)};
    if (!explainer.client)
        return EXIT_FAILURE;
    tidier_init(&explainer.tidier);
    bool done =
        invocation->operand_count > 1 ? explain_typed(&explainer) : explain_file(&explainer);
    tidier_destroy(&explainer.tidier);
    shardprop_close(explainer.client);
    return done && !explainer.has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command explain_command = {
    .name = "explain",
    .run = run_explain,
    .shared_flags = TAKES_SOCKET | TAKES_EMBEDDED | TAKES_JSON | TAKES_TORCH,
    .flags =
        {
            {"mesh", "MESH", "dp=2,tp=4 or 2x4; without a mesh, the answer is layouts alone"},
            {"device", "DEVICE", "of the mesh, and of the tensors that name none; else cpu"},
            DEVICES_PER_HOST_FLAG,
        },
    .operands = ANY_OPERANDS,
    .usage =
        "[--socket PATH | --embedded] [--json] [--mesh MESH] [FLAGS] (OP ARGUMENT... | [FILE])",
    .summary = "show how DTensor shards a call, which collectives it runs, and why",
    .details =
        "Prints the chosen placements, the local sizes, each collective, the best rejected\n"
        "candidates, and DTensor's own choice where that is corrected. For linear, matmul and\n"
        "softmax it shows each op that PyTorch runs. For a foreach call it says whether PyTorch's\n"
        "fused path applies.\n" TIMES_ARE_ESTIMATES "\n\n"
        "It takes requests from FILE or standard input, as `query` does, or a typed call. A "
        "tensor\n"
        "is DTYPE[SIZES], then any of strides, a device and placements. For example:\n\n"
        "  shardprop explain --mesh dp=2,tp=4 mm 'bf16[8192,4096] S(0),S(1)' "
        "'bf16[4096,14336] R,S(1)'\n"
        "  shardprop explain --mesh 8 cat '[f32[64,8] S(1), f32[64,8] S(0)]' dim=1\n"
        "  shardprop explain --device cuda _foreach_add_ '[f32[8,4], f32[8,4] stride=[1,8]]' "
        "'[f32[8,4], f32[8,4]]'",
};
