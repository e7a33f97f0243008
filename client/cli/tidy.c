#include "client/cli/tidy.h"

#include "client/cli/command.h"
#include "client/cli/spelling.h"
#include "proto/text/suggest.h"

#include <stdio.h>

void tidier_init(struct tidier *tidier)
{
    tidier->catalog = catalog_create();
    tidier->release = NEWEST_RELEASE;
    if (!tidier->catalog || !responder_init(&tidier->responder, tidier->catalog))
        out_of_memory();
}

void tidier_destroy(struct tidier *tidier)
{
    responder_destroy(&tidier->responder);
    catalog_destroy(tidier->catalog);
}

void tidier_follow(struct tidier *tidier, const json_t *request)
{
    const char *version = json_string_value(json_object_get(request, "torch")) ?: "";
    struct torch_build build;
    tidier->release = torch_build_parse(TEXT(version), &build) ? build.release : NEWEST_RELEASE;
}

static bool stands_for_number(const json_t *object)
{
    return !json_object_get(object, "size") &&
           (json_object_get(object, "float") || json_object_get(object, "complex") ||
            json_object_get(object, "symbol"));
}

static void tidy_value(json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        tidy_value(json_array_get(value, i));
    if (!json_is_object(value) || stands_for_number(value))
        return;
    static const char *const integers[] = {"size", "stride",  "storage_offset",
                                           "id",   "storage", "mesh"};
    for (size_t i = 0; i < sizeof integers / sizeof *integers; i++)
        respell_integer_member(value, integers[i]);
    respell_dtype(json_object_get(value, "dtype"));
    respell_device(json_object_get(value, "device"));
    respell_constant(json_object_get(value, "layout"));
    const json_t *placements = json_object_get(value, "placements");
    for (size_t i = 0; i < json_array_size(placements); i++)
        respell_placement(json_array_get(placements, i));
}

void tidy_parts(json_t *request, const char *named_values)
{
    json_t *named = json_object_get(request, named_values), *mesh;
    respell_dtype(json_object_get(request, "default_dtype"));
    tidy_value(json_object_get(request, "args"));
    for (void *at = json_object_iter(named); at; at = json_object_iter_next(named, at))
        tidy_value(json_object_iter_value(at));
    size_t m;
    json_array_foreach (json_object_get(request, "meshes"), m, mesh) {
        respell_integer_member(mesh, "shape");
        respell_integer_member(mesh, "coordinate");
        respell_integer_member(mesh, "devices_per_host");
        respell_device(json_object_get(mesh, "device"));
    }
}

static void suggest_keyword(const struct schema *schema, json_t *kwargs, char hint[NOTE_BYTES])
{
    for (void *at = json_object_iter(kwargs); at; at = json_object_iter_next(kwargs, at)) {
        struct suggestion suggestion = {.word = TEXT(json_object_iter_key(at))};
        for (int i = 0; i < schema->parameter_count; i++)
            suggestion_consider(&suggestion, TEXT(schema->parameters[i].name));
        if (suggestion.best.at && !json_object_get(kwargs, suggestion.best.at)) {
            snprintf(hint, NOTE_BYTES, "for '%s', did you mean '%s'?", suggestion.word.at,
                     suggestion.best.at);
            return;
        }
    }
}

bool tidy_request(struct tidier *tidier, json_t *request, char note[NOTE_BYTES])
{
    note[0] = '\0';
    if (!json_is_object(request)) {
        snprintf(note, NOTE_BYTES, "a request is a JSON object: {\"op\": ..., \"args\": [...]}");
        return false;
    }
    tidy_parts(request, "kwargs");
    tidier_follow(tidier, request);
    const struct op *op = resolve_op(tidier, request, note);
    if (op) {
        respell_arguments(op->schema, request);
        suggest_keyword(op->schema, json_object_get(request, "kwargs"), note);
    }
    return true;
}
