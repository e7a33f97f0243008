/* The `shardprop` command: finds the subcommand and reads its flags. */
#include "client/cli/command.h"
#include "client/cli/suggest.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum flag {
    SOCKET = 1 << 0,
    EMBEDDED = 1 << 1,
    JSON = 1 << 2,
    VERIFY = 1 << 3,
    SUMMARY = 1 << 4,
    RECORD = 1 << 5,
    HELP = 1 << 6,
};

static const struct flag_row {
    enum flag flag;
    const char *name, *value, *help;
} flags[] = {
    {SOCKET, "socket", "PATH",
     "the daemon's socket; else $SHARDPROP_SOCKET, else $XDG_RUNTIME_DIR/shardprop.sock,\n"
     "                 else /tmp/shardprop-UID/shardprop.sock"},
    {EMBEDDED, "embedded", NULL, "answer by C rules in the process itself, with no daemon"},
    {JSON, "json", NULL, "print JSON"},
    {VERIFY, "verify", NULL, "also let DTensor decide, use its answers, and report differences"},
    {SUMMARY, "summary", NULL, "print at exit how many misses were answered"},
    {RECORD, "record", "FILE", "save the misses as JSON Lines, which `query` reads"},
    {HELP, "help", NULL, "print this help"},
};

enum operands { NO_OPERANDS, ONE_OPTIONAL, A_COMMAND };

static const struct command {
    const char *name;
    int (*run)(const struct invocation *);
    unsigned flags;
    enum operands operands;
    const char *usage, *summary, *details;
} commands[] = {
    {"query", query_command, SOCKET | EMBEDDED, ONE_OPTIONAL, "[--socket PATH | --embedded] [FILE]",
     "answer JSON requests, one line for each",
     "Reads JSON Lines, indented JSON or a JSON array from FILE or standard input. Prints each\n"
     "reply, or {\"error\": ...}, in order. With no daemon running and no socket named, it\n"
     "answers by itself. For example:\n\n"
     "  echo '{\"op\": \"aten.t\", \"args\": [{\"size\": [8, 16], \"dtype\": \"bf16\"}]}' | "
     "shardprop query"},
    {"run", run_command, SOCKET | EMBEDDED | VERIFY | SUMMARY | RECORD, A_COMMAND,
     "[--socket PATH | --embedded] [FLAGS] -- COMMAND...",
     "start a command with the PyTorch adapter switched on",
     "DTensor's cache misses in the command's Python processes are answered by shardprop.\n"
     "For example:\n\n"
     "  shardprop run -- torchrun --nproc-per-node 4 train.py"},
    {"ops", ops_command, SOCKET | EMBEDDED | JSON, ONE_OPTIONAL,
     "[--socket PATH | --embedded] [--json] [TEXT]", "list the ops, and which have C rules",
     "Says for each op whether C rules give its metadata and its sharding. With TEXT, lists only\n"
     "the ops whose names hold it."},
    {"stats", stats_command, SOCKET | JSON, NO_OPERANDS, "[--socket PATH] [--json]",
     "print the daemon's counters", "Prints them as indented JSON, or on one line with --json."},
    {"devices", devices_command, JSON, NO_OPERANDS, "[--json]", "list this host's GPUs",
     "Prints each GPU's memory, compute capability and peer links, or why there are none. It\n"
     "makes no CUDA context, so it takes no memory from a trainer."},
};

enum {
    FLAG_COUNT = sizeof flags / sizeof *flags,
    COMMAND_COUNT = sizeof commands / sizeof *commands,
};

static void print_overview(FILE *file)
{
    fputs("Usage: shardprop COMMAND [FLAGS]\n\n"
          "Tells what a PyTorch op's outputs look like, and how DTensor shards it.\n\n",
          file);
    for (int i = 0; i < COMMAND_COUNT; i++)
        fprintf(file, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\n`shardprop COMMAND --help` describes one. `shardprop --version` prints the version.\n",
          file);
}

static bool takes(const struct command *command, enum flag flag)
{
    return (command->flags | HELP) & flag;
}

static int print_help(const struct command *command)
{
    printf("Usage: shardprop %s %s\n\n%s\n\n", command->name, command->usage, command->details);
    for (const struct flag_row *row = flags; row < flags + FLAG_COUNT; row++) {
        if (takes(command, row->flag))
            printf("  --%s %-*s %s\n", row->name, 11 - (int)strlen(row->name),
                   row->value ? row->value : "", row->help);
    }
    return EXIT_SUCCESS;
}

static int misused(const struct command *command, const char *problem, const char *argument)
{
    complain("%s%s\nUsage: shardprop %s %s", problem, argument, command->name, command->usage);
    return EXIT_USAGE;
}

static int check_and_run(const struct command *command, const struct invocation *invocation)
{
    if (invocation->socket && invocation->embedded)
        return misused(command, "--socket and --embedded exclude each other", "");
    if (command->operands == A_COMMAND && !invocation->operand_count)
        return misused(command, "a command to run is missing", "");
    int most = command->operands == ONE_OPTIONAL;
    if (command->operands != A_COMMAND && invocation->operand_count > most)
        return misused(command, "unexpected argument ", invocation->operands[most]);
    return command->run(invocation);
}

/* argv[0] is the subcommand. */
static int invoke(const struct command *command, int argc, char **argv)
{
    struct option options[FLAG_COUNT + 1] = {0}, *option = options;
    for (const struct flag_row *row = flags; row < flags + FLAG_COUNT; row++)
        if (takes(command, row->flag))
            *option++ = (struct option){row->name, row->value != NULL, NULL, (int)row->flag};

    struct invocation invocation = {0};
    const char *letters = command->operands == A_COMMAND ? "+:h" : ":h";
    for (int flag; (flag = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        switch (flag) {
        case SOCKET:
            invocation.socket = optarg;
            break;
        case EMBEDDED:
            invocation.embedded = true;
            break;
        case JSON:
            invocation.json = true;
            break;
        case VERIFY:
            invocation.verify = true;
            break;
        case SUMMARY:
            invocation.summary = true;
            break;
        case RECORD:
            invocation.record = optarg;
            break;
        case HELP:
        case 'h':
            return print_help(command);
        case ':':
            return misused(command, "a value is missing after ", argv[optind - 1]);
        default:
            return misused(command, "unknown flag ",
                           optopt > HELP ? (char[]){'-', (char)optopt, 0} : argv[optind - 1]);
        }
    }
    invocation.operand_count = argc - optind;
    invocation.operands = argv + optind;
    return check_and_run(command, &invocation);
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
        if (text_is(name, commands[i].name))
            return invoke(&commands[i], argc - 1, argv + 1);
        suggestion_consider(&suggestion, TEXT(commands[i].name));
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
