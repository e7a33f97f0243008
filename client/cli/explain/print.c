#include "client/cli/explain/print.h"

#include "client/cli/describe.h"
#include "client/cli/meshes.h"
#include "client/cli/table.h"

#include <stdio.h>
#include <sys/param.h>

enum { MOST_CANDIDATE_COLUMNS = 8 };

struct explanation {
    const json_t *meshes, *arguments, *inputs, *outputs, *details, *dtensors;
};

static const char *argument_name(const struct explanation *explanation, size_t index)
{
    return string_at(json_array_get(explanation->arguments, index), "name");
}

static void add_output_name(struct table *table, const json_t *outputs, size_t index)
{
    if (json_array_size(outputs) == 1)
        table_cell(table, "output");
    else
        table_cell(table, "output %zu", index);
}

static void print_title(const json_t *request, const json_t *meshes, const char *tier)
{
    const char *who = !strcmp(tier, "native") ? "C rules"
                      : !strcmp(tier, "fake") ? "a worker, on fake tensors"
                                              : "a worker, with the real kernel";
    json_auto_t *mesh = describe_meshes(meshes);
    if (json_array_size(meshes))
        print_line("%s on the mesh %s (%s), answered by %s", string_at(request, "op"),
                   json_string_value(mesh),
                   json_string_value(json_object_get(json_array_get(meshes, 0), "device")) ?: "cpu",
                   who);
    else
        print_line("%s with no mesh, answered by %s", string_at(request, "op"), who);
    putchar('\n');
}

static void add_dtensors_choice(struct table *table, const struct explanation *explanation,
                                const char *side, size_t index)
{
    if (explanation->dtensors)
        table_take(table, describe_list(
                              json_array_get(json_object_get(explanation->dtensors, side), index)));
}

static void print_correction(const json_t *reply)
{
    if (!json_object_get(reply, "corrected"))
        return;
    bool is_fault = !strcmp(string_at(reply, "correction"), "fault");
    putchar('\n');
    print_line("Corrected: %s%s.",
               is_fault ? "stock DTensor would give a wrong result, since " : "",
               string_at(reply, "corrected"));
}

static void print_placements(const struct explanation *explanation)
{
    struct table table = {.alignment = "l"};
    table_head(&table, explanation->dtensors ? "\ttensor\tgiven\tchosen\tDTensor's\tlocal size"
                                             : "\ttensor\tgiven\tchosen\tlocal size");
    const json_t *local_sizes = json_object_get(explanation->details, "local_sizes");
    size_t i;
    json_t *argument, *output;
    json_array_foreach (explanation->arguments, i, argument) {
        const json_t *tensor = json_object_get(argument, "tensor");
        table_row(&table);
        table_cell(&table, "%s", argument_name(explanation, i));
        table_take(&table, describe_tensor(tensor));
        table_take(&table, describe_list(json_object_get(tensor, "placements")));
        const json_t *chosen = json_array_get(explanation->inputs, i);
        table_take(&table, describe_list(json_object_get(chosen, "placements")));
        add_dtensors_choice(&table, explanation, "inputs", i);
        table_take(&table, describe_sizes(json_array_get(local_sizes, i)));
    }
    json_array_foreach (explanation->outputs, i, output) {
        table_row(&table);
        add_output_name(&table, explanation->outputs, i);
        table_take(&table, describe_tensor(output));
        table_take(&table, NULL);
        table_take(&table, describe_list(json_object_get(output, "placements")));
        add_dtensors_choice(&table, explanation, "outputs", i);
        table_take(&table, describe_sizes(json_object_get(output, "local_size")));
    }
    table_print(&table);
}

static void add_layout(struct table *table, const json_t *tensor)
{
    table_take(table, describe_tensor(tensor));
    if (!json_object_get(tensor, "size"))
        return;
    table_take(table,
               describe_sizes(json_object_get(tensor, "stride")) ?: json_string("contiguous"));
    table_cell(table, "%lld", (long long)integer_at(tensor, "storage_offset"));
    table_cell(table, "%s", json_string_value(json_object_get(tensor, "device")) ?: "cpu");
}

/* The name of the first argument that has the output's `id` or `storage`, or NULL. */
static const char *argument_sharing(const struct explanation *explanation, const json_t *output,
                                    const char *key)
{
    const json_t *number = json_object_get(output, key);
    for (size_t i = 0; number && i < json_array_size(explanation->arguments); i++) {
        const json_t *argument = json_array_get(explanation->arguments, i);
        if (json_equal(json_object_get(json_object_get(argument, "tensor"), key), number))
            return argument_name(explanation, i);
    }
    return NULL;
}

static void print_layouts(const struct explanation *explanation)
{
    struct table table = {.alignment = "lllrl"};
    table_head(&table, "\ttensor\tstride\toffset\tdevice\tmemory");
    size_t i;
    json_t *argument, *output;
    json_array_foreach (explanation->arguments, i, argument) {
        table_row(&table);
        table_cell(&table, "%s", argument_name(explanation, i));
        add_layout(&table, json_object_get(argument, "tensor"));
    }
    json_array_foreach (explanation->outputs, i, output) {
        table_row(&table);
        add_output_name(&table, explanation->outputs, i);
        add_layout(&table, output);
        const char *name;
        if ((name = argument_sharing(explanation, output, "id")))
            table_cell(&table, "is %s", name);
        else if ((name = argument_sharing(explanation, output, "storage")))
            table_cell(&table, "a view of %s", name);
        else if (json_object_get(output, "size"))
            table_cell(&table, integer_at(output, "storage") < 0 ? "new" : "an input's");
    }
    table_print(&table);
}

static void print_collectives(const struct explanation *explanation)
{
    const json_t *collectives = json_object_get(explanation->details, "collectives");
    size_t i, count = json_array_size(collectives);
    if (!count) {
        puts("\nNo collectives: no data moves between ranks.");
        return;
    }
    printf("\n%s collective%s, estimated at %s:\n", count_text((json_int_t)count).text,
           count == 1 ? "" : "s", time_text(number_at(explanation->details, "time_us")).text);
    struct table table = {.alignment = "lllllr"};
    table_head(&table, "kind\tover\tmoves\tfrom\tto\tbytes\ttime");
    json_t *collective;
    json_array_foreach (collectives, i, collective) {
        table_row(&table);
        table_cell(&table, "%s", string_at(collective, "kind"));
        table_take(&table,
                   describe_mesh_dimension(explanation->meshes, integer_at(collective, "mesh"),
                                           integer_at(collective, "mesh_dim")));
        table_cell(&table, "%s", argument_name(explanation, integer_at(collective, "input")));
        table_cell(&table, "%s", string_at(collective, "from"));
        table_cell(&table, "%s", string_at(collective, "to"));
        table_cell(&table, "%s", bytes_text(number_at(collective, "bytes")).text);
        table_cell(&table, "%s", time_text(number_at(collective, "time_us")).text);
    }
    table_print(&table);
}

static size_t columns_for(const json_t *list)
{
    return MIN(json_array_size(list), MOST_CANDIDATE_COLUMNS);
}

static void add_candidate_cells(struct table *table, const json_t *placements, size_t columns)
{
    for (size_t i = 0; i < columns; i++)
        table_take(table, describe_list(json_array_get(placements, i)));
}

static void print_rejected(const struct explanation *explanation)
{
    const json_t *rejected = json_object_get(explanation->details, "rejected");
    if (!json_array_size(rejected))
        return;
    size_t i, inputs = columns_for(explanation->inputs),
              outputs = columns_for(explanation->outputs);
    bool cut = inputs < json_array_size(explanation->inputs) ||
               outputs < json_array_size(explanation->outputs);
    printf("\nThe best rejected candidates%s:\n", cut ? " (--json has every tensor)" : "");
    struct table table = {.alignment = "rl"};
    table_head(&table, "time");
    for (i = 0; i < inputs; i++)
        table_cell(&table, "%s", argument_name(explanation, i));
    for (i = 0; i < outputs; i++)
        add_output_name(&table, explanation->outputs, i);
    json_t *candidate;
    json_array_foreach (rejected, i, candidate) {
        const json_t *time = json_object_get(candidate, "time_us");
        table_row(&table);
        table_cell(&table, "%s",
                   json_is_number(time) ? time_text(json_number_value(time)).text : "impossible");
        add_candidate_cells(&table, json_object_get(candidate, "inputs"), inputs);
        add_candidate_cells(&table, json_object_get(candidate, "outputs"), outputs);
    }
    table_print(&table);
}

static void print_foreach(const json_t *foreach)
{
    if (!foreach)
        return;
    putchar('\n');
    if (json_is_true(json_object_get(foreach, "fused")))
        puts("PyTorch's fused path applies.");
    else
        print_line("PyTorch drops to one op for each tensor: %s.", string_at(foreach, "reason"));
}

void print_explanation(const json_t *request, const json_t *arguments, const json_t *reply)
{
    const struct explanation explanation = {
        .meshes = json_object_get(request, "meshes"),
        .arguments = arguments,
        .inputs = json_object_get(reply, "inputs"),
        .outputs = json_object_get(reply, "outputs"),
        .details = json_object_get(reply, "explain"),
        .dtensors = json_object_get(json_object_get(reply, "explain"), "dtensor"),
    };
    print_title(request, explanation.meshes, string_at(reply, "tier"));
    if (explanation.inputs)
        print_placements(&explanation);
    else
        print_layouts(&explanation);
    print_correction(reply);
    print_foreach(json_object_get(explanation.details, "foreach"));
    if (json_object_get(explanation.details, "collectives")) {
        print_collectives(&explanation);
        print_rejected(&explanation);
        puts("\n" TIMES_ARE_ESTIMATES);
    }
}
