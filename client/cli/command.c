#include "client/cli/command.h"

#include "client/handle.h"
#include "proto/paths/socket_path.h"
#include "proto/text/printable.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char *flag_value(const struct invocation *invocation, const char *name)
{
    size_t count = json_array_size(json_object_get(invocation->values, name));
    return count ? flag_value_at(invocation, name, count - 1) : NULL;
}

const char *flag_value_at(const struct invocation *invocation, const char *name, size_t index)
{
    return json_string_value(json_array_get(json_object_get(invocation->values, name), index));
}

void apply_torch_flag(const struct invocation *invocation, json_t *request)
{
    if (invocation->torch)
        json_object_set_new(request, "torch", json_string(invocation->torch));
}

static void print_safely(FILE *file, const char *prefix, const char *format, va_list values)
{
    char *line;
    int length = vasprintf(&line, format, values);
    if (length < 0)
        out_of_memory();
    char *safe = allocate_zeroed(PRINTABLE_BYTES((size_t)length), 1);
    fprintf(file, "%s%s\n", prefix, printable(safe, (struct text){line, length}));
    free(safe);
    free(line);
}

void print_line(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_safely(stdout, "", format, values);
    va_end(values);
}

static void print_complaint(const char *format, va_list values)
{
    fflush(stdout);
    print_safely(stderr, "shardprop: ", format, values);
}

int complain(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_complaint(format, values);
    va_end(values);
    return EXIT_FAILURE;
}

int misused(const struct invocation *invocation, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_complaint(format, values);
    va_end(values);
    fprintf(stderr, "Usage: shardprop %s %s\n", invocation->command->name,
            invocation->command->usage);
    return EXIT_USAGE;
}

void out_of_memory(void)
{
    fputs("shardprop: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *allocate_zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ?: 1, size);
    if (!memory)
        out_of_memory();
    return memory;
}

static bool socket_is_named(const struct invocation *invocation)
{
    struct socket_path path;
    socket_path_resolve(invocation->socket, &path);
    return path.origin == SOCKET_NAMED;
}

struct shardprop *open_client(const struct invocation *invocation, bool or_embedded)
{
    struct shardprop *client;
    enum shardprop_status status = invocation->embedded
                                       ? shardprop_open_embedded(&client)
                                       : shardprop_open(&client, invocation->socket);
    if (status != SHARDPROP_OK && or_embedded && !socket_is_named(invocation)) {
        if (status != SHARDPROP_NO_DAEMON)
            complain("%s; using the embedded rules", shardprop_error(client));
        shardprop_close(client);
        status = shardprop_open_embedded(&client);
    }
    if (status == SHARDPROP_OK)
        return client;
    complain("%s", shardprop_error(client));
    shardprop_close(client);
    return NULL;
}

const char *advice_on(const struct shardprop *client, const json_t *error)
{
    const char *code = json_string_value(json_object_get(error, "code")) ?: "";
    bool is_embedded = client->catalog;
    return is_embedded && !strcmp(code, error_code_name(ERROR_UNSUPPORTED))
               ? "; with shardpropd running, its workers would ask PyTorch"
               : "";
}

void print_json(const json_t *json, size_t flags)
{
    json_dumpf(json, stdout, flags | JSON_ENCODE_ANY);
    putchar('\n');
}
