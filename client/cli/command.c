#include "client/cli/command.h"

#include "client/json.h"
#include "proto/printable.h"
#include "proto/socket_path.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FETCH_TIMEOUT_MS = 30000, COMPLAINT_BYTES = 8192 };

const char *flag_value(const struct invocation *invocation, const char *name)
{
    for (int i = 0; i < invocation->flag_count; i++)
        if (!strcmp(invocation->flags[i]->name, name))
            return invocation->values[i];
    return NULL;
}

static void print_complaint(const char *format, va_list values)
{
    char message[COMPLAINT_BYTES], shown[PRINTABLE_BYTES(COMPLAINT_BYTES)];
    vsnprintf(message, sizeof message, format, values);
    fprintf(stderr, "shardprop: %s\n", printable(shown, TEXT(message)));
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
    exit(complain("out of memory"));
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
    if (status == SHARDPROP_NO_DAEMON && or_embedded && !socket_is_named(invocation)) {
        shardprop_close(client);
        status = shardprop_open_embedded(&client);
    }
    if (status == SHARDPROP_OK)
        return client;
    complain("%s", shardprop_error(client));
    shardprop_close(client);
    return NULL;
}

json_t *fetch_result(const struct invocation *invocation, bool or_embedded, const char *method)
{
    struct shardprop *client = open_client(invocation, or_embedded);
    if (!client)
        return NULL;
    struct shardprop_answer answer;
    json_t *result = NULL;
    if (shardprop_call(client, method, NULL, 0, FETCH_TIMEOUT_MS, &answer) == SHARDPROP_OK) {
        result = unpack_json((struct text){answer.data, answer.size});
        if (!result)
            complain("the result of %s cannot be written as JSON", method);
    } else {
        complain("%s", shardprop_error(client));
    }
    shardprop_close(client);
    return result;
}

void print_json(const json_t *json, size_t flags)
{
    json_dumpf(json, stdout, flags | JSON_ENCODE_ANY);
    putchar('\n');
}
