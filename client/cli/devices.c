/* `shardprop devices`: runs the CUDA probe, a program of its own so that nothing else needs CUDA.
 */
#include "client/cli/command.h"
#include "proto/paths/install_path.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* NULL if the probe does not run to its end. */
static json_t *run_probe(char *program)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t pid;
    int failed = posix_spawn(&pid, program, &actions, NULL, (char *[]){program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    json_t *report = failed ? NULL : json_loadfd(ends[0], 0, NULL);
    close(ends[0]);
    if (!failed)
        waitpid(pid, NULL, 0);
    return report;
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_device(const json_t *device)
{
    printf("GPU %lld: ", number_at(device, "index"));
    if (text_at(device, "problem")) {
        puts(text_at(device, "problem"));
        return;
    }
    printf("%s, %.1f GiB, compute capability %s, ", text_at(device, "name"),
           (double)number_at(device, "memory_bytes") / (1 << 30),
           text_at(device, "compute_capability"));
    const json_t *peers = json_object_get(device, "peers");
    fputs(json_array_size(peers) ? "peer links to" : "no peer links", stdout);
    for (size_t i = 0; i < json_array_size(peers); i++)
        printf(" %lld", number_at(json_array_get(peers, i), "index"));
    putchar('\n');
}

static void print_report(const json_t *report)
{
    if (text_at(report, "problem"))
        printf("No GPUs: %s.\n", text_at(report, "problem"));
    const json_t *devices = json_object_get(report, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++)
        print_device(json_array_get(devices, i));
    if (text_at(report, "driver_cuda_version"))
        printf("The driver supports CUDA %s.\n", text_at(report, "driver_cuda_version"));
}

static int run_devices(const struct invocation *invocation)
{
    char program[PATH_MAX];
    json_t *report = sibling_program_path("shardprop-probe", program)
                         ? run_probe(program)
                         : json_pack("{s[] ss}", "devices", "problem",
                                     "shardprop was built without the CUDA Toolkit");
    if (!report)
        return complain("the probe %s failed", program);
    if (invocation->json)
        print_json(report, JSON_COMPACT);
    else
        print_report(report);
    json_decref(report);
    return EXIT_SUCCESS;
}

const struct command devices_command = {
    .name = "devices",
    .run = run_devices,
    .shared_flags = TAKES_JSON,
    .operands = NO_OPERANDS,
    .usage = "[--json]",
    .summary = "list this host's GPUs",
    .details =
        "Prints each GPU's memory, compute capability and peer links, or why there are none. It\n"
        "makes no CUDA context, so it takes no memory from a trainer.",
};
