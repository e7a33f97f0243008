/* The `shardprop` command: finds the subcommand and reads its flags. */
#include "client/cli/command.h"
#include "core/meta/release.h"
#include "proto/text/suggest.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

extern const struct command query_command, run_command, ops_command, stats_command, bench_command,
    devices_command, explain_command, graph_command, plan_command, check_command,
    private_daemon_command;

static const struct command *const commands[] = {
    &query_command,          &run_command, &check_command, &explain_command, &graph_command,
    &plan_command,           &ops_command, &stats_command, &bench_command,   &devices_command,
    &private_daemon_command,
};

/* In the order of their bits in `shared_flags`. Every command takes the last. */
static const struct flag shared_flags[] = {
    {"socket", "PATH",
     "the daemon's socket; else $SHARDPROP_SOCKET, else $XDG_RUNTIME_DIR/shardprop.sock,\n"
     "else /tmp/shardprop-UID/shardprop.sock"},
    {"embedded", NULL, "answer by C rules in the process itself, with no daemon"},
    {"json", NULL, "print JSON"},
    {"torch", "RELEASE",
     "the PyTorch to answer for, such as 2.15, whatever the input says;\nelse the input's, else "
     "the newest"},
    {"help", NULL, "print this help"},
};

enum {
    SHARED_COUNT = sizeof shared_flags / sizeof *shared_flags,
    COMMAND_COUNT = sizeof commands / sizeof *commands,
    OPERAND = 1,        /* getopt's number for what is no flag */
    FIRST_OPTION = 256, /* getopt's number for the first flag: above every letter */
};

static void print_overview(FILE *file)
{
    fputs("Usage: shardprop COMMAND [FLAGS]\n\n"
          "Tells what a PyTorch op's outputs look like, and how DTensor shards it.\n\n",
          file);
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (commands[i]->summary)
            fprintf(file, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`shardprop COMMAND --help` describes one. `shardprop --version` prints the version.\n",
          file);
}

static void list_flags(const struct command *command, struct invocation *invocation)
{
    for (int i = 0; i < SHARED_COUNT; i++)
        if (command->shared_flags >> i & 1)
            invocation->flags[invocation->flag_count++] = &shared_flags[i];
    for (int i = 0; i < MOST_OWN_FLAGS && command->flags[i].name; i++)
        invocation->flags[invocation->flag_count++] = &command->flags[i];
    invocation->flags[invocation->flag_count++] = &shared_flags[SHARED_COUNT - 1];
}

static int print_help(const struct invocation *invocation)
{
    const struct command *command = invocation->command;
    printf("Usage: shardprop %s %s\n\n%s\n\n", command->name, command->usage, command->details);
    int width = 0;
    for (int i = 0; i < invocation->flag_count; i++) {
        const struct flag *flag = invocation->flags[i];
        width = MAX(width, snprintf(NULL, 0, "  --%s %s ", flag->name, flag->value ?: ""));
    }
    for (int i = 0; i < invocation->flag_count; i++) {
        const struct flag *flag = invocation->flags[i];
        int column = printf("  --%s %s ", flag->name, flag->value ?: "");
        for (const char *line = flag->help, *end; *line; line = end + !!*end, column = 0) {
            end = strchrnul(line, '\n');
            printf("%*s%.*s\n", width - column, "", (int)(end - line), line);
        }
    }
    return EXIT_SUCCESS;
}

static int check_and_run(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    invocation->socket = flag_value(invocation, "socket");
    invocation->embedded = flag_value(invocation, "embedded");
    invocation->json = flag_value(invocation, "json");
    invocation->torch = flag_value(invocation, "torch");
    if (invocation->torch && !torch_build_parse(TEXT(invocation->torch), &(struct torch_build){0}))
        return misused(invocation, "--torch needs a version of PyTorch, such as %s, not '%s'",
                       release_versions[NEWEST_RELEASE], invocation->torch);
    if (invocation->socket && invocation->embedded)
        return misused(invocation, "--socket and --embedded exclude each other");
    if (command->operands == A_COMMAND && !invocation->operand_count)
        return misused(invocation, "a command to run is missing");
    int most = command->operands == ONE_OPTIONAL;
    if (command->operands <= ONE_OPTIONAL && invocation->operand_count > most)
        return misused(invocation, "unexpected argument %s", invocation->operands[most]);
    return command->run(invocation);
}

static bool is_negative_number(const char *word)
{
    return word && word[0] == '-' &&
           (isdigit((unsigned char)word[1]) || word[1] == '.' || !strcmp(word, "-inf"));
}

static bool looks_like_flag(const char *word)
{
    return word[0] == '-' && !is_negative_number(word);
}

static int next_option(const struct command *command, int argc, char **argv,
                       const struct option *options)
{
    if (command->operands == ANY_OPERANDS && is_negative_number(argv[optind])) {
        optarg = argv[optind++];
        return OPERAND;
    }
    return getopt_long(argc, argv, command->operands == A_COMMAND ? "+:h" : "-:h", options, NULL);
}

static void keep_flag(struct invocation *invocation, const char *name, const char *value)
{
    if (!json_object_get(invocation->values, name))
        json_object_set_new(invocation->values, name, json_array());
    json_array_append_new(json_object_get(invocation->values, name), json_string_nocheck(value));
}

/* argv[0] is the subcommand. The operands are gathered in its place. */
static int invoke(const struct command *command, int argc, char **argv)
{
    json_auto_t *values = json_object();
    struct invocation invocation = {.command = command, .operands = argv, .values = values};
    list_flags(command, &invocation);
    struct option options[MOST_FLAGS + 1] = {0};
    for (int i = 0; i < invocation.flag_count; i++) {
        const struct flag *flag = invocation.flags[i];
        options[i] = (struct option){flag->name, flag->value != NULL, NULL, FIRST_OPTION + i};
    }

    for (int found; (found = next_option(command, argc, argv, options)) != -1;) {
        if (found == OPERAND)
            argv[invocation.operand_count++] = optarg;
        if (found >= FIRST_OPTION && optarg == argv[optind - 1] && looks_like_flag(optarg))
            return misused(&invocation, "a value is missing after %s", argv[optind - 2]);
        if (found >= FIRST_OPTION)
            keep_flag(&invocation, options[found - FIRST_OPTION].name, optarg ?: "");
        if (found == 'h' || flag_value(&invocation, "help"))
            return print_help(&invocation);
        if (found == ':')
            return misused(&invocation, "a value is missing after %s", argv[optind - 1]);
        if (found == '?' && optopt && optopt < FIRST_OPTION)
            return misused(&invocation, "unknown flag -%c", optopt);
        if (found == '?')
            return misused(&invocation, "unknown flag %s", argv[optind - 1]);
    }
    while (optind < argc)
        argv[invocation.operand_count++] = argv[optind++];
    argv[invocation.operand_count] = NULL;
    return check_and_run(&invocation);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    struct text name = TEXT(argv[1]);
    if (text_is(name, "--help") || text_is(name, "-h") || text_is(name, "help")) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    if (text_is(name, "--version")) {
        puts("shardprop " SHARDPROP_VERSION);
        return EXIT_SUCCESS;
    }
    struct suggestion suggestion = {.word = name};
    for (int i = 0; i < COMMAND_COUNT; i++) {
        if (text_is(name, commands[i]->name))
            return invoke(commands[i], argc - 1, argv + 1);
        suggestion_consider(&suggestion, TEXT(commands[i]->name));
    }
    if (suggestion.best.at)
        complain("unknown command '%s'; did you mean '%s'?", name.at, suggestion.best.at);
    else
        complain("unknown command '%s'; `shardprop --help` lists them", name.at);
    return EXIT_USAGE;
}

static void *allocate_or_exit(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        out_of_memory();
    return memory;
}

int main(int argc, char **argv)
{
    json_set_alloc_funcs(allocate_or_exit, free);
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain("cannot write the output: %m");
    return status;
}
