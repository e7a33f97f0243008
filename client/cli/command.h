/* The subcommands of `shardprop`, and what they share. main.c has their table. */
#pragma once

#include "client/shardprop.h"

#include <jansson.h>
#include <stdbool.h>

enum { EXIT_USAGE = 2 };

/* What main.c read from the command line. */
struct invocation {
    const char *socket;   /* --socket, or NULL */
    bool embedded;        /* --embedded */
    bool json;            /* --json */
    bool verify, summary; /* --verify, --summary */
    const char *record;   /* --record, or NULL */
    int operand_count;
    char **operands; /* what is left, such as a file or a command; ends in NULL */
};

/* Each returns the exit status. */
int query_command(const struct invocation *invocation);
int run_command(const struct invocation *invocation);
int ops_command(const struct invocation *invocation);
int stats_command(const struct invocation *invocation);
int devices_command(const struct invocation *invocation);

/* Prints "shardprop: " and a line to stderr. Returns EXIT_FAILURE. */
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Opens what the flags ask for. With `or_embedded`, that is the embedded core if no socket is named
 * and no daemon listens at the default one. Complains and returns NULL on failure. */
struct shardprop *open_client(const struct invocation *invocation, bool or_embedded);

/* Calls a method without parameters. Complains and returns NULL on failure. */
json_t *fetch_result(const struct invocation *invocation, bool or_embedded, const char *method);

/* Writes a value and a newline to stdout. main() reports a failed write. */
void print_json(const json_t *json, size_t flags);

/* The command holds nothing that outlives it, so it simply exits when memory runs out. */
_Noreturn void out_of_memory(void);
