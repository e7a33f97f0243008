#include "client/cli/plan/setup.h"

#include "client/cli/command.h"
#include "client/cli/describe.h"

#include <inttypes.h>
#include <stdio.h>

static const char MATCHING[] =
    "def matching(*patterns):\n"
    "    return [path for path in paths if path and any(\n"
    "        fnmatchcase(path, p) and path.count(\".\") == p.count(\".\") for p in patterns)]\n";

static const char SAVE_SOME_OPS[] =
    "def save_some_ops():\n"
    "    products = [0, 0]\n"
    "    def policy(context, op, *args, **kwargs):\n"
    "        if op.__name__ in (\"mm.default\", \"addmm.default\"):\n"
    "            products[context.is_recompute] += 1\n"
    "            return products[context.is_recompute] % 2 == 1\n"
    "        return op.__name__.startswith((\"_scaled_dot_product\", \"reduce_scatter\"))\n"
    "    return torch.utils.checkpoint.create_selective_checkpoint_contexts(policy)\n";

static const char APPLY_STRINGS[] =
    "for pattern, style in tp_plan.items():\n"
    "    for module in map(model.get_submodule, matching(pattern)):\n"
    "        for name in dict(module.named_parameters(recurse=False)):\n"
    "            ALL_PARALLEL_STYLES[style].shard_param(module, name, mesh[\"tp\"])\n"
    "        ALL_PARALLEL_STYLES[style].install_forward(module, mesh[\"tp\"])\n";

/* A file's text becomes only literals, whatever it holds. */
static void write_string(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] < 0xa0;
        at += is_c1_control;
        fprintf(out, is_c1_control || *at < ' ' || strchr("\"\\\x7f", *at) ? "\\x%02x" : "%c", *at);
    }
    fputc('"', out);
}

static void write_matching(FILE *out, const json_t *patterns)
{
    fputs("matching(", out);
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        fputs(i ? ", " : "", out);
        write_string(out, json_string_value(json_array_get(patterns, i)) ?: "");
    }
    fputs(")", out);
}

static void write_dtype(FILE *out, const char *name)
{
    enum dtype dtype = dtype_parse(TEXT(name));
    fprintf(out, "%s%s", dtype == DTYPE_NONE ? "" : "torch.",
            dtype == DTYPE_NONE ? "None" : dtype_name(dtype));
}

static bool has_strings(const json_t *setup)
{
    return !strcmp(string_at(setup, "tp_plan"), "transformers");
}

static void write_tensor_parallel(FILE *out, const json_t *setup)
{
    if (*string_at(setup, "tp_prefix")) {
        fputs("tp_plan = {", out);
        write_string(out, string_at(setup, "tp_prefix"));
        fputs(" + pattern: style for pattern, style in tp_plan.items()}\n", out);
    }
    fputs(has_strings(setup) ? APPLY_STRINGS : "parallelize_module(model, mesh[\"tp\"], tp_plan)\n",
          out);
}

static void write_checkpointing(FILE *out, const json_t *setup, enum checkpointing level)
{
    fputs(level == CHECKPOINT_SELECTIVE ? SAVE_SOME_OPS : "", out);
    fputs("for path in ", out);
    write_matching(out, json_object_get(setup, "checkpointed"));
    fprintf(out,
            ":\n    model.set_submodule(path, checkpoint_wrapper(model.get_submodule(path)%s))\n",
            level == CHECKPOINT_SELECTIVE ? ", context_fn=save_some_ops" : "");
}

static void write_fsdp(FILE *out, const json_t *step, const struct candidate *candidate)
{
    const json_t *setup = json_object_get(step, "_setup"),
                 *reshards = json_object_get(setup, "reshard_after_forward");
    fprintf(out, "options = {\"mesh\": mesh[%s\"shard\"]}\n",
            candidate->replicate > 1 ? "\"replicate\", " : "");
    if (json_object_get(setup, "param_dtype") || json_object_get(step, "reduce_dtype")) {
        fputs("options[\"mp_policy\"] = MixedPrecisionPolicy(", out);
        write_dtype(out, string_at(setup, "param_dtype"));
        fputs(", ", out);
        write_dtype(out, string_at(step, "reduce_dtype"));
        fputs(")\n", out);
    }
    if (json_is_boolean(reshards))
        fprintf(out, "options[\"reshard_after_forward\"] = %s\n",
                json_is_true(reshards) ? "True" : "False");
    fputs("for path in reversed(", out);
    write_matching(out, json_object_get(setup, "units"));
    fputs("):\n    fully_shard(model.get_submodule(path), **options)\nfully_shard(model, "
          "**options)\n",
          out);
}

char *setup_lines(const json_t *graph, const struct candidate *c)
{
    const json_t *step = json_object_get(graph, "step"), *setup = json_object_get(step, "_setup");
    const char *device = string_at(json_array_get(json_object_get(graph, "meshes"), 0), "device");
    char *lines;
    size_t length;
    FILE *out = open_memstream(&lines, &length);
    if (!out)
        out_of_memory();
    fputs("from fnmatch import fnmatchcase\nimport torch\n", out);
    if (c->checkpointing != CHECKPOINT_NONE)
        fputs("from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import "
              "checkpoint_wrapper\n",
              out);
    fputs("from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard\n", out);
    if (c->tp > 1)
        fputs(has_strings(setup)
                  ? "from transformers.distributed.tensor_parallel import ALL_PARALLEL_STYLES\n"
                  : "from torch.distributed.tensor.parallel import parallelize_module\n",
              out);
    fputs("\nmesh = torch.distributed.init_device_mesh(", out);
    write_string(out, *device ? device : "cpu");
    fprintf(out,
            ", (%" PRId64 ", %" PRId64 ", %" PRId64
            "), mesh_dim_names=(\"replicate\", \"shard\", \"tp\"))\n",
            c->replicate, c->shard, c->tp);
    fprintf(out, "paths = [path for path, _ in model.named_modules()]\n%s", MATCHING);
    if (c->tp > 1)
        write_tensor_parallel(out, setup);
    if (c->checkpointing != CHECKPOINT_NONE)
        write_checkpointing(out, setup, c->checkpointing);
    write_fsdp(out, step, c);
    fprintf(out,
            "micro_batch, micro_batches = %" PRId64 ", %" PRId64
            "  # samples in a backward pass; passes in a step\n",
            c->micro_batch, c->micro_batches);
    if (c->tp > 1 && json_is_true(json_object_get(setup, "loss_parallel")))
        fputs("# Run the loss and its backward pass under "
              "torch.distributed.tensor.parallel.loss_parallel().\n",
              out);
    if (fclose(out) != 0)
        out_of_memory();
    return lines;
}
