#include "client/cli/overload.h"

#include "client/cli/command.h"
#include "client/cli/spelling.h"
#include "client/json.h"
#include "core/rule/call.h"
#include "proto/text/suggest.h"

#include <stdio.h>

void respell_arguments(const struct schema *schema, json_t *request)
{
    const json_t *args = json_object_get(request, "args");
    const json_t *kwargs = json_object_get(request, "kwargs");
    for (int i = 0; i < schema->parameter_count; i++) {
        const struct parameter *parameter = &schema->parameters[i];
        json_t *value = json_array_get(args, i);
        value = value ? value : json_object_get(kwargs, parameter->name);
        if (parameter->type == TYPE_DTYPE)
            respell_dtype(value);
        else if (parameter->type == TYPE_LAYOUT || parameter->type == TYPE_FORMAT)
            respell_constant(value);
        else if (parameter->type == TYPE_DEVICE)
            respell_device(value);
    }
}

/* "aten.add" of "aten.add.Tensor", or all of a name that has no overload. */
static struct text family_of(const char *name)
{
    const char *first = strchr(name, '.'), *second = first ? strchr(first + 1, '.') : NULL;
    return (struct text){name, second ? (size_t)(second - name) : strlen(name)};
}

static bool in_family(const struct tidier *tidier, int index, struct text family)
{
    const char *name = schemas[index].name;
    return catalog_at(tidier->catalog, tidier->release, index) &&
           !strncmp(name, family.at, family.length) && name[family.length] == '.';
}

struct trial {
    struct responder *responder;
    const struct op *op;
};

static void bind_step(struct scope *scope, void *context)
{
    const struct trial *trial = context;
    struct call call;
    call_bind(scope, trial->op, &trial->responder->request, &call);
}

static bool fits(struct responder *responder, const struct op *op, const json_t *request)
{
    json_t *copy = json_deep_copy(request);
    respell_arguments(op->schema, copy);
    struct buffer packed = {0}, frame = {0};
    pack_json(&packed, copy);
    json_decref(copy);
    rpc_write_call(&frame, 1, "propagate", (struct text){packed.data, packed.length});
    if (packed.failed || frame.failed)
        out_of_memory();

    size_t used;
    bool decoded =
        frame_scan(&(struct frame_scanner){0}, frame.data, frame.length, &used) == FRAME_WHOLE &&
        responder_open(responder, (struct text){frame.data, used}) && responder_decode(responder);
    /* A malformed value counts against no overload. */
    bool fit = !decoded ||
               scope_try(&responder->scope, bind_step, &(struct trial){responder, op}) ||
               responder->scope.error.code != ERROR_BAD_REQUEST;
    buffer_free(&packed);
    buffer_free(&frame);
    return fit;
}

/* Where several overloads fit, PyTorch takes the one that it registered first. */
static int preference(const struct op *op)
{
    const char *overload = strrchr(op->schema->name, '.') + 1;
    if (op->schema->flags & SCHEMA_OUT)
        return -1;
    return !strcmp(overload, "default") ? 2 : !strncmp(overload, "Tensor", 6);
}

static int keywords_known(const struct schema *schema, const json_t *request)
{
    int count = 0;
    for (int i = 0; i < schema->parameter_count; i++)
        count += !!json_object_get(json_object_get(request, "kwargs"), schema->parameters[i].name);
    return count;
}

/* Among those that do not fit, the keywords tell which was meant, and so whose error is of use. */
static bool is_likelier(const struct op *op, const struct op *other, const json_t *request)
{
    int lead = keywords_known(op->schema, request) - keywords_known(other->schema, request);
    return lead ? lead > 0 : preference(op) > preference(other);
}

/* The best of those that fit, else the best of all. NULL if the family is unknown. */
static const struct op *choose_overload(struct tidier *tidier, const json_t *request,
                                        struct text family, bool *fitted)
{
    const struct op *best = NULL;
    *fitted = false;
    for (int i = 0; i < schema_count; i++) {
        if (!in_family(tidier, i, family))
            continue;
        const struct op *op = catalog_at(tidier->catalog, tidier->release, i);
        bool fit = fits(&tidier->responder, op, request);
        if (!best || fit > *fitted || (fit == *fitted && is_likelier(op, best, request))) {
            best = op;
            *fitted = fit;
        }
    }
    return best;
}

/* Returns how many there are. */
static int list_overloads(const struct tidier *tidier, struct text family, char hint[NOTE_BYTES])
{
    int count = 0;
    size_t length = snprintf(hint, NOTE_BYTES, "the overloads of %.*s are", TEXT_ARGS(family));
    for (int i = 0; i < schema_count && length < NOTE_BYTES; i++)
        if (in_family(tidier, i, family))
            length += snprintf(hint + length, NOTE_BYTES - length, "%s %s", count++ ? "," : "",
                               schemas[i].name + family.length + 1);
    return count;
}

/* Removes "aten.", also misspelt, or the Python module that wraps an aten op. */
static bool skip_namespace(struct text *name)
{
    static const char *const modules[] = {"torch.nn.functional.", "torch.Tensor.", "torch.", "F."};
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++)
        if (text_skip(name, modules[i]))
            return true;
    struct suggestion namespace = {.word = {name->at, strcspn(name->at, ".")}};
    suggestion_consider(&namespace, TEXT("aten"));
    if (!namespace.best.at || namespace.word.length == name->length)
        return false;
    *name = TEXT(name->at + namespace.word.length + 1);
    return true;
}

static void suggest_op(const struct tidier *tidier, const char *written, char hint[NOTE_BYTES])
{
    /* Only aten's names are known here, so "torch.mm" and "add.Tensor" are compared as aten's. */
    struct text rest = TEXT(written);
    bool in_aten = skip_namespace(&rest);
    char name[NOTE_BYTES];
    snprintf(name, sizeof name, "aten.%s", rest.at);
    struct text family = family_of(name);
    bool family_is_known = list_overloads(tidier, family, hint) > 0;
    struct suggestion whole = {.word = TEXT(name)}, without_overload = {.word = family};
    for (int i = 0; i < schema_count; i++) {
        if (!catalog_at(tidier->catalog, tidier->release, i))
            continue;
        if (!family_is_known || in_family(tidier, i, family))
            suggestion_consider(&whole, TEXT(schemas[i].name));
        if (!family_is_known)
            suggestion_consider(&without_overload, family_of(schemas[i].name));
    }
    if (strcmp(name, written) != 0 && family_is_known && (!whole.best.at || whole.distance))
        without_overload.best = family;
    bool whole_is_close =
        whole.best.at && (!without_overload.best.at || whole.distance <= without_overload.distance);
    struct text best = whole_is_close ? whole.best : without_overload.best;
    if (best.at && (in_aten || family_is_known))
        snprintf(hint, NOTE_BYTES, "did you mean %.*s?", TEXT_ARGS(best));
    else if (!family_is_known)
        hint[0] = '\0';
}

const struct op *resolve_op(struct tidier *tidier, json_t *request, char hint[NOTE_BYTES])
{
    json_t *json = json_object_get(request, "op");
    if (!json_is_string(json))
        return NULL;
    respell_op(json);
    const char *name = json_string_value(json);
    const struct op *op = tidier_find(tidier, name);
    if (op)
        return op;

    struct text family = family_of(name);
    bool lacks_overload = !name[family.length], fitted;
    op = lacks_overload ? choose_overload(tidier, request, family, &fitted) : NULL;
    if (op) {
        if (!fitted && list_overloads(tidier, family, hint) == 1)
            hint[0] = '\0';
        json_object_set_new(request, "op", json_string(op->schema->name));
        return op;
    }
    suggest_op(tidier, name, hint);
    if (lacks_overload && family.length)
        json_object_set_new(request, "op", json_sprintf("%s.default", name));
    return NULL;
}
