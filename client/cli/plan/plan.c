/* `shardprop plan`: finds the mesh, micro-batch and checkpointing that fit and are fastest. */
#include "client/cli/gpu_flags.h"
#include "client/cli/graph/file.h"
#include "client/cli/meshes.h"
#include "client/cli/plan/plot.h"
#include "client/cli/plan/report.h"
#include "client/cli/plan/setup.h"

/* Takes 1024, 1,024 and 1_024. 0 if the flag is absent, or is no number of a sensible size. */
static int64_t count_flag(const struct invocation *invocation, const char *name)
{
    int64_t count = 0;
    for (const char *at = flag_value(invocation, name) ?: ""; *at; at++) {
        bool is_separator = strchr(",_", *at) && strspn(at + 1, "0123456789") == 3;
        if (!is_separator && (!is_digit(*at) || (count = 10 * count + (*at - '0')) > INT32_MAX))
            return 0;
    }
    return count;
}

static bool report(const struct invocation *invocation, const struct search *search,
                   const json_t *graph, const char *title)
{
    char *setup = search->fitting ? setup_lines(graph, search->candidates) : NULL;
    if (invocation->json) {
        json_auto_t *json = search_as_json(search, setup);
        print_json(json, JSON_COMPACT | JSON_ENSURE_ASCII);
    } else {
        print_search(search, title, setup, flag_value(invocation, "all"));
    }
    const char *path = flag_value(invocation, "html");
    bool is_written =
        !path || search->candidates->problem || plot_write(search, path, title, setup);
    free(setup);
    return (search->fitting || !complain("no set-up of %s fits and runs", title)) && is_written;
}

static bool search_model(const struct invocation *invocation, const struct model *model,
                         const char *title)
{
    char note[NOTE_BYTES];
    apply_mesh_flags(invocation, NULL, model->graph, note);
    struct search search = {
        .job = {count_flag(invocation, "gpus"), count_flag(invocation, "batch")}};
    bool is_found = search_run(&search, model, model->graph, title) &&
                    report(invocation, &search, model->graph, title);
    search_destroy(&search);
    return is_found;
}

static int run_plan(const struct invocation *invocation)
{
    for (const char *const *name = (const char *const[]){"gpus", "batch", NULL}; *name; name++) {
        if (!flag_value(invocation, *name))
            return misused(invocation, "--%s is missing", *name);
        if (!count_flag(invocation, *name))
            return misused(invocation,
                           "--%s takes a whole number from 1 to 2,147,483,647, not '%s'", *name,
                           flag_value(invocation, *name));
    }
    return with_graph_file(invocation, search_model);
}

const struct command plan_command = {
    .name = "plan",
    .run = run_plan,
    .shared_flags = TAKES_JSON | TAKES_TORCH,
    .flags =
        {
            {"gpus", "N", "how many GPUs the job has"},
            {"batch", "N", "how many samples one optimizer step takes, on all of them together"},
            {"all", NULL, "print every set-up, not only the best of each split"},
            {"html", "PAGE",
             "also write one self-contained page, with a plot of memory against time"},
            DEVICES_PER_HOST_FLAG,
            GPU_FLAGS,
        },
    .operands = ONE_OPTIONAL,
    .usage = "--gpus N --batch N [--gpu NAME] [--json] [--html PAGE] [FLAGS] FILE",
    .summary = "find the fastest mesh, micro-batch and checkpointing that fit",
    .details =
        "Takes a step that shardprop.torch.capture() has made with fully_shard. Tries each split "
        "of the\n"
        "GPUs into replicate, shard and tensor dimensions, each micro-batch and each level of\n"
        "checkpointing. Prints those that fit, why the others do not, and the Python for the "
        "best.\n" NOT_SEARCHED " For example:\n\n"
        "  shardprop plan llama.json --gpus 64 --gpu h100 --batch 512",
};
