/* `shardprop ops`: which ops have C rules. */
#include "client/cli/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *name_of(const json_t *op)
{
    const char *name = json_string_value(json_object_get(op, "op"));
    return name ? name : "";
}

static void print_table(const json_t *ops)
{
    size_t metadata_count = 0, sharding_count = 0;
    puts("metadata  sharding  op");
    for (size_t i = 0; i < json_array_size(ops); i++) {
        const json_t *op = json_array_get(ops, i);
        bool metadata = json_is_true(json_object_get(op, "metadata"));
        bool sharding = json_is_true(json_object_get(op, "sharding"));
        printf("%-9s %-9s %s\n", metadata ? "yes" : "-", sharding ? "yes" : "-", name_of(op));
        metadata_count += metadata;
        sharding_count += sharding;
    }
    printf("%-9zu %-9zu of %zu ops\n", metadata_count, sharding_count, json_array_size(ops));
}

static int run_ops(const struct invocation *invocation)
{
    json_t *all = fetch_result(invocation, true, "ops");
    if (!all)
        return EXIT_FAILURE;
    const char *part = invocation->operand_count ? invocation->operands[0] : "";
    json_t *ops = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        if (strstr(name_of(json_array_get(all, i)), part))
            json_array_append(ops, json_array_get(all, i));
    if (invocation->json)
        print_json(ops, JSON_COMPACT);
    else
        print_table(ops);
    json_decref(ops);
    json_decref(all);
    return EXIT_SUCCESS;
}

const struct command ops_command = {
    .name = "ops",
    .run = run_ops,
    .shared_flags = TAKES_SOCKET | TAKES_EMBEDDED | TAKES_JSON,
    .operands = ONE_OPTIONAL,
    .usage = "[--socket PATH | --embedded] [--json] [TEXT]",
    .summary = "list the ops, and which have C rules",
    .details = "Says for each op whether C rules give its metadata and its sharding. With TEXT, "
               "lists only\n"
               "the ops whose names hold it.",
};
