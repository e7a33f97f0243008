#include "client/cli/meshes.h"

#include "client/cli/describe.h"
#include "proto/text/printable.h"

#include <ctype.h>
#include <stdio.h>

static const char SPACES[] = " \t";

/* 0 if no positive number of a sensible size is there. */
static long long read_size(const char **at)
{
    char *end;
    *at += strspn(*at, SPACES);
    long long size = isdigit((unsigned char)**at) ? strtoll(*at, &end, 10) : 0;
    if (size)
        *at = end + strspn(end, SPACES);
    return size <= INT32_MAX ? size : 0;
}

/* Reads "tp=" or "tp:", if that is what comes. */
static json_t *read_name(const char **at)
{
    *at += strspn(*at, " \t'\"");
    size_t length = strcspn(*at, "=:,");
    if (!length || ((*at)[length] != '=' && (*at)[length] != ':'))
        return NULL;
    const char *start = *at;
    *at += length + 1;
    while (length && strchr(" \t'\"", start[length - 1]))
        length--;
    return json_stringn(start, length);
}

static const char *after_separator(const char *at, bool named)
{
    struct text rest = TEXT(at);
    if (!text_skip(&rest, ",") && !text_skip(&rest, "*") && !text_skip(&rest, "×") && !named)
        (void)(text_skip(&rest, "x") || text_skip(&rest, "X"));
    return rest.at;
}

static int index_of(const json_t *names, const json_t *name)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_equal(json_array_get(names, i), name))
            return (int)i;
    return -1;
}

/* Fills the two lists. Returns NULL, or what is wrong. */
static const char *parse_mesh(const char *at, json_t *shape, json_t *names)
{
    if (!is_printable(TEXT(at)))
        return "it holds a character that cannot be printed";
    at += strspn(at, " ([{");
    do {
        json_auto_t *name = read_name(&at);
        if (name && index_of(names, name) >= 0)
            return "a name comes twice";
        json_array_append(names, name);
        long long size = read_size(&at);
        if (!size)
            return "each dimension needs a size: a whole number from 1 to 2,147,483,647";
        json_array_append_new(shape, json_integer(size));
        at = after_separator(at, name);
    } while (at[strspn(at, " )]}")]);
    bool all_or_none = !json_array_size(names) || json_array_size(names) == json_array_size(shape);
    return all_or_none ? NULL : "name every dimension, or none";
}

bool mesh_flags_are_valid(const struct invocation *invocation)
{
    const char *written;
    for (size_t i = 0; (written = flag_value_at(invocation, "mesh", i)); i++) {
        json_auto_t *shape = json_array(), *names = json_array();
        const char *problem = parse_mesh(written, shape, names);
        if (problem)
            return !misused(invocation, "--mesh '%s' is not like dp=2,tp=4 or 2x4: %s", written,
                            problem);
    }
    const char *at = written = flag_value(invocation, "devices-per-host");
    if (at && (!read_size(&at) || *at))
        return !misused(invocation, "--devices-per-host takes a whole number from 1 up, not '%s'",
                        written);
    return true;
}

static bool resize_by_name(json_t *meshes, const json_t *shape, const json_t *names,
                           char note[NOTE_BYTES])
{
    size_t i, m;
    json_t *name, *mesh;
    json_auto_t *before = describe_meshes(meshes);
    json_array_foreach (names, i, name) {
        bool found = false;
        json_array_foreach (meshes, m, mesh) {
            int dimension = index_of(json_object_get(mesh, "names"), name);
            if (dimension >= 0)
                found |= !json_array_set(json_object_get(mesh, "shape"), dimension,
                                         json_array_get(shape, i));
        }
        if (!found) {
            snprintf(note, NOTE_BYTES, "the file's mesh, %.200s, has no dimension '%.80s'",
                     json_string_value(before), json_string_value(name));
            return false;
        }
    }
    return true;
}

static bool resize_by_order(json_t *meshes, json_t *shape, json_t *names, char note[NOTE_BYTES])
{
    if (!json_array_size(meshes))
        json_array_append_new(meshes, json_pack("{sO}", "shape", shape));
    json_t *mesh = json_array_get(meshes, 0);
    size_t ndim = json_array_size(json_object_get(mesh, "shape"));
    if (json_array_size(meshes) > 1) {
        snprintf(note, NOTE_BYTES,
                 "the file has %zu meshes, so --mesh can only match their dimensions' \"names\"",
                 json_array_size(meshes));
        return false;
    }
    if (ndim != json_array_size(shape)) {
        snprintf(note, NOTE_BYTES, "the file's placements are for a %zu-D mesh, not a %zu-D one",
                 ndim, json_array_size(shape));
        return false;
    }
    json_object_set(mesh, "shape", shape);
    if (json_array_size(names))
        json_object_set(mesh, "names", names);
    return true;
}

static bool resize(json_t *meshes, const char *written, char note[NOTE_BYTES])
{
    json_auto_t *shape = json_array(), *names = json_array();
    parse_mesh(written, shape, names);
    bool has_names = false;
    for (size_t m = 0; m < json_array_size(meshes); m++) {
        json_t *mesh = json_array_get(meshes, m);
        has_names |= json_is_array(json_object_get(mesh, "names"));
        json_object_del(mesh, "coordinate"); /* it may lie outside the new shape */
    }
    return has_names && json_array_size(names) ? resize_by_name(meshes, shape, names, note)
                                               : resize_by_order(meshes, shape, names, note);
}

bool apply_mesh_flags(const struct invocation *invocation, const char *written, json_t *request,
                      char note[NOTE_BYTES])
{
    const json_t *given = json_object_get(request, "meshes");
    json_auto_t *meshes = json_is_array(given) ? json_deep_copy(given) : json_array();
    if (written && !resize(meshes, written, note))
        return false;
    const char *per_host = flag_value(invocation, "devices-per-host");
    long long devices = per_host ? read_size(&per_host) : 0;
    for (size_t m = 0; devices && m < json_array_size(meshes); m++)
        json_object_set_new(json_array_get(meshes, m), "devices_per_host", json_integer(devices));
    if (json_array_size(meshes))
        json_object_set(request, "meshes", meshes);
    return true;
}

static const char *name_of(const json_t *mesh, size_t dimension)
{
    return json_string_value(json_array_get(json_object_get(mesh, "names"), dimension));
}

json_t *describe_meshes(const json_t *meshes)
{
    json_t *text = json_string(json_array_size(meshes) ? "" : "no mesh"), *mesh, *size;
    size_t m, d;
    json_array_foreach (meshes, m, mesh) {
        json_array_foreach (json_object_get(mesh, "shape"), d, size) {
            const char *name = name_of(mesh, d);
            const char *separator = d ? (name ? "," : "x") : (m ? " and " : "");
            json_auto_t *so_far = text;
            text = json_sprintf("%s%s%s%s%lld", json_string_value(so_far), separator, name ?: "",
                                name ? "=" : "", (long long)json_integer_value(size));
        }
    }
    return text;
}

json_t *describe_mesh_dimension(const json_t *meshes, size_t mesh, size_t dimension)
{
    const char *name = name_of(json_array_get(meshes, mesh), dimension);
    if (json_array_size(meshes) > 1)
        return name ? json_sprintf("%s of mesh %zu", name, mesh)
                    : json_sprintf("dimension %zu of mesh %zu", dimension, mesh);
    return name ? json_string(name) : json_sprintf("mesh dimension %zu", dimension);
}
