#include "client/cli/tidy.h"

#include "client/cli/command.h"
#include "client/cli/overload.h"
#include "client/cli/spelling.h"
#include "client/cli/suggest.h"
#include "proto/keys.h"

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

const struct op *tidier_find(const struct tidier *tidier, const char *name)
{
    return catalog_find(tidier->catalog, tidier->release, TEXT(name));
}

/* The key that this one was meant to be, among those that the object lacks, or NULL. */
static const char *intended_key(const json_t *object, const char *key, const struct text *keys,
                                int count)
{
    static const struct {
        const char *written, *key;
    } synonyms[] = {{"shape", "size"},
                    {"size", "shape"},
                    {"sizes", "shape"},
                    {"arguments", "args"},
                    {"offset", "storage_offset"},
                    {"device_type", "device"},
                    {"device_mesh", "meshes"}};
    for (int k = 0; k < count; k++)
        if (text_is(keys[k], key))
            return NULL;
    struct suggestion suggestion = {.word = TEXT(key)};
    for (int k = 0; k < count; k++) {
        if (json_object_get(object, keys[k].at))
            continue;
        for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++)
            if (!strcmp(key, synonyms[i].written) && text_is(keys[k], synonyms[i].key))
                return keys[k].at;
        suggestion_consider(&suggestion, keys[k]);
    }
    return suggestion.best.at;
}

/* The protocol ignores unknown keys, so "strides" would silently give a wrong answer. */
static bool check_keys(json_t *object, const struct text *keys, int count, const char *owner,
                       char note[NOTE_BYTES])
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const char *intended = intended_key(object, key, keys, count);
        if (intended) {
            snprintf(note, NOTE_BYTES, "%s has the unknown key '%s'; did you mean '%s'?", owner,
                     key, intended);
            return false;
        }
    }
    return true;
}

static bool stands_for_number(const json_t *object)
{
    return !json_object_get(object, "size") &&
           (json_object_get(object, "float") || json_object_get(object, "complex") ||
            json_object_get(object, "symbol"));
}

/* `owner` names the argument that the value is, or is in. */
static bool tidy_value(json_t *value, const char *owner, char note[NOTE_BYTES])
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!tidy_value(json_array_get(value, i), owner, note))
            return false;
    if (!json_is_object(value) || stands_for_number(value))
        return true;
    static const char *const integers[] = {"size", "stride",  "storage_offset",
                                           "id",   "storage", "mesh"};
    for (size_t i = 0; i < sizeof integers / sizeof *integers; i++)
        respell_integer_member(value, integers[i]);
    respell_dtype(json_object_get(value, "dtype"));
    respell_constant(json_object_get(value, "layout"));
    const json_t *placements = json_object_get(value, "placements");
    for (size_t i = 0; i < json_array_size(placements); i++)
        respell_placement(json_array_get(placements, i));
    /* PyTorch wrote the keys of one with a describer_id. */
    return json_object_get(value, "describer_id") ||
           check_keys(value, tensor_keys, TENSOR_KEY_COUNT, owner, note);
}

static bool tidy_mesh(json_t *mesh, const char *owner, char note[NOTE_BYTES])
{
    respell_integer_member(mesh, "shape");
    respell_integer_member(mesh, "coordinate");
    respell_integer_member(mesh, "devices_per_host");
    return check_keys(mesh, mesh_keys, MESH_KEY_COUNT, owner, note);
}

static bool tidy_parts(json_t *request, char note[NOTE_BYTES])
{
    char owner[64];
    json_t *args = json_object_get(request, "args"), *meshes = json_object_get(request, "meshes");
    json_t *kwargs = json_object_get(request, "kwargs");
    respell_dtype(json_object_get(request, "default_dtype"));
    for (size_t i = 0; i < json_array_size(args); i++) {
        snprintf(owner, sizeof owner, "args[%zu]", i);
        if (!tidy_value(json_array_get(args, i), owner, note))
            return false;
    }
    for (void *at = json_object_iter(kwargs); at; at = json_object_iter_next(kwargs, at)) {
        snprintf(owner, sizeof owner, "kwargs.%s", json_object_iter_key(at));
        if (!tidy_value(json_object_iter_value(at), owner, note))
            return false;
    }
    for (size_t i = 0; i < json_array_size(meshes); i++) {
        snprintf(owner, sizeof owner, "meshes[%zu]", i);
        if (!tidy_mesh(json_array_get(meshes, i), owner, note))
            return false;
    }
    return true;
}

static void suggest_keyword(const struct schema *schema, json_t *kwargs, char hint[NOTE_BYTES])
{
    struct text names[UINT8_MAX];
    for (int i = 0; i < schema->parameter_count; i++)
        names[i] = TEXT(schema->parameters[i].name);
    for (void *at = json_object_iter(kwargs); at; at = json_object_iter_next(kwargs, at)) {
        const char *key = json_object_iter_key(at);
        const char *intended = intended_key(kwargs, key, names, schema->parameter_count);
        if (intended) {
            snprintf(hint, NOTE_BYTES, "for '%s', did you mean '%s'?", key, intended);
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
    char problem[NOTE_BYTES];
    if (!check_keys(request, request_keys, REQUEST_KEY_COUNT, "the request", problem) ||
        !tidy_parts(request, problem)) {
        const char *name = json_string_value(json_object_get(request, "op"));
        snprintf(note, NOTE_BYTES, "%.90s%s%.300s", name ? name : "", name ? ": " : "", problem);
        return false;
    }
    tidier_follow(tidier, request);
    const struct op *op = resolve_op(tidier, request, note);
    if (op) {
        respell_arguments(op->schema, request);
        suggest_keyword(op->schema, json_object_get(request, "kwargs"), note);
    }
    return true;
}
