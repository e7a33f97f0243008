#include "daemon/ranks.h"

#include "core/meta/local.h"
#include "daemon/pool/objects.h"

bool is_first_rank(const struct responder *responder)
{
    const struct setting *setting = &responder->request.setting;
    for (int i = 0; i < setting->mesh_count; i++)
        for (int m = 0; m < setting->meshes[i].ndim; m++)
            if (setting->meshes[i].coordinate[m])
                return false;
    return true;
}

static void remove_coordinate(msgpack_object_map *mesh)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < mesh->size; i++)
        if (!has_key(&mesh->ptr[i], "coordinate"))
            mesh->ptr[kept++] = mesh->ptr[i];
    mesh->size = kept;
}

bool request_for_first_rank(struct text request, struct buffer *out)
{
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    if (msgpack_unpack_next(&unpacked, request.at, request.length, NULL) != MSGPACK_UNPACK_SUCCESS)
        return false;
    const msgpack_object *meshes = member(&unpacked.data, "meshes", MSGPACK_OBJECT_ARRAY);
    for (uint32_t i = 0; meshes && i < meshes->via.array.size; i++)
        if (meshes->via.array.ptr[i].type == MSGPACK_OBJECT_MAP)
            remove_coordinate(&meshes->via.array.ptr[i].via.map);
    msgpack_pack_object(PACKER(out), unpacked.data);
    msgpack_unpacked_destroy(&unpacked);
    return !out->failed;
}

/* A worker wrote the reply, so nothing in it is taken on trust. */
static void require(struct scope *scope, bool condition)
{
    if (!condition)
        scope_fail(scope, ERROR_UNSUPPORTED, "the reply holds only for the first rank");
}

static msgpack_object_array list_in(struct scope *scope, const msgpack_object *map,
                                    const char *name)
{
    const msgpack_object *list = member(map, name, MSGPACK_OBJECT_ARRAY);
    require(scope, list);
    return list->via.array;
}

static void localize(struct scope *scope, const struct setting *setting,
                     const msgpack_object *output)
{
    const msgpack_object *index = member(output, "mesh", MSGPACK_OBJECT_POSITIVE_INTEGER);
    require(scope, !index || index->via.u64 < (uint64_t)setting->mesh_count);
    const struct mesh *mesh = &setting->meshes[index ? index->via.u64 : 0];
    msgpack_object_array sizes = list_in(scope, output, "size");
    msgpack_object_array local_sizes = list_in(scope, output, "local_size");
    msgpack_object_array texts = list_in(scope, output, "placements");
    require(scope, sizes.size <= MAX_DIMS && local_sizes.size == sizes.size &&
                       texts.size == (uint32_t)mesh->ndim);

    int ndim = (int)sizes.size;
    int64_t size[MAX_DIMS], local[MAX_DIMS];
    for (int d = 0; d < ndim; d++) {
        size[d] = sizes.ptr[d].via.i64;
        require(scope, sizes.ptr[d].type == MSGPACK_OBJECT_POSITIVE_INTEGER && size[d] >= 0);
    }
    struct placement placements[MAX_MESH_DIMS] = {0};
    for (int m = 0; m < mesh->ndim; m++) {
        struct placement *p = &placements[m];
        require(scope, texts.ptr[m].type == MSGPACK_OBJECT_STR &&
                           placement_parse(scope, text_of(&texts.ptr[m]), p));
        require(scope, !is_shard(*p) || (p->dim >= 0 && p->dim < ndim));
    }
    local_size(mesh, placements, (struct ints){.count = ndim, .at = size}, local);
    for (int d = 0; d < ndim; d++)
        local_sizes.ptr[d] = (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, {.i64 = local[d]}};
}

struct rewriting {
    struct responder *responder;
    struct text first_reply;
    struct buffer *out;
};

static void rewrite(struct scope *scope, void *context)
{
    const struct rewriting *job = context;
    msgpack_object reply;
    require(scope, msgpack_unpack(job->first_reply.at, job->first_reply.length, NULL,
                                  &job->responder->zone, &reply) == MSGPACK_UNPACK_SUCCESS);
    msgpack_object_array outputs = list_in(scope, &reply, "outputs");
    for (uint32_t i = 0; i < outputs.size; i++)
        if (outputs.ptr[i].type != MSGPACK_OBJECT_NIL)
            localize(scope, &job->responder->request.setting, &outputs.ptr[i]);
    msgpack_pack_object(PACKER(job->out), reply);
}

bool reply_for_rank(struct responder *responder, struct text first_reply, struct buffer *out)
{
    struct rewriting job = {responder, first_reply, out};
    return scope_try(&responder->scope, rewrite, &job) && !out->failed;
}
