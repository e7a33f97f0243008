/* The subcommands of `shardprop`, and what they share. Each declares itself in its own file,
 * and main.c lists them. */
#pragma once

#include "client/shardprop.h"

#include <jansson.h>
#include <stdbool.h>

enum { EXIT_USAGE = 2 };

struct flag {
    const char *name;
    const char *value; /* what the help calls its value, or NULL if it takes none */
    const char *help;
};

enum { TAKES_SOCKET = 1 << 0, TAKES_EMBEDDED = 1 << 1, TAKES_JSON = 1 << 2, TAKES_TORCH = 1 << 3 };
enum { MOST_OWN_FLAGS = 12, MOST_FLAGS = MOST_OWN_FLAGS + 5 };

struct invocation;

struct command {
    const char *name;
    int (*run)(const struct invocation *); /* returns the exit status */
    unsigned shared_flags;
    struct flag flags[MOST_OWN_FLAGS];
    enum { NO_OPERANDS, ONE_OPTIONAL, ANY_OPERANDS, A_COMMAND } operands;
    const char *usage, *summary, *details;
};

/* What main.c read from the command line. */
struct invocation {
    const struct command *command;
    const char *socket; /* --socket, or NULL */
    bool embedded;      /* --embedded */
    bool json;          /* --json */
    const char *torch;  /* --torch, or NULL */
    int operand_count;
    char **operands; /* what is left, such as a file or a command; ends in NULL */

    int flag_count;
    const struct flag *flags[MOST_FLAGS];
    json_t *values; /* from a flag's name to the list of the values that it was given */
};

/* The last value: NULL if the flag was not given, and "" if it takes no value. */
const char *flag_value(const struct invocation *invocation, const char *name);

/* For a flag that may be repeated. NULL after the last. */
const char *flag_value_at(const struct invocation *invocation, const char *name, size_t index);

/* Puts --torch, if it was given, into a request or a graph. */
void apply_torch_flag(const struct invocation *invocation, json_t *request);

/* Complains, and adds the command's usage. Returns EXIT_USAGE. */
int misused(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Prints "shardprop: " and a line to stderr, as print_line() does. Returns EXIT_FAILURE. */
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Opens what the flags ask for. With `or_embedded`, that is the embedded core if no socket is named
 * and the default one cannot be used. Complains and returns NULL on failure. */
struct shardprop *open_client(const struct invocation *invocation, bool or_embedded);

/* What to add to the message of an error that a daemon's workers might have avoided; else "". */
const char *advice_on(const struct shardprop *client, const json_t *error);

/* Writes a line to stdout. What would steer a terminal is written as \xNN. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes a value and a newline to stdout. main() reports a failed write. */
void print_json(const json_t *json, size_t flags);

/* The command holds nothing that outlives it, so it simply exits when memory runs out. */
_Noreturn void out_of_memory(void);

/* For free(). */
void *allocate_zeroed(size_t count, size_t size);
