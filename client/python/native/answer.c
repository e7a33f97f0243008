/* Makes DTensor's specs from a sharded reply. */
#include "client/python/native/specs.h"

struct answer {
    PyObject *words[WORD_COUNT];
    PyObject *specs, *layouts, *meshes; /* the question's lists */
    PyObject *originals;
};

/* NULL if it is absent. */
static inline const msgpack_object *member(const msgpack_object *map, const char *key)
{
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR &&
            text_is((struct text){pair->key.via.str.ptr, pair->key.via.str.size}, key))
            return &pair->val;
    }
    return NULL;
}

static inline const msgpack_object *required(const msgpack_object *map, const char *key,
                                             msgpack_object_type type)
{
    const msgpack_object *value = member(map, key);
    if (value && value->type == type)
        return value;
    PyErr_Format(PyExc_ValueError, "the reply lacks %s", key);
    return NULL;
}

static inline PyObject *read_member(const msgpack_object *map, const char *key,
                                    msgpack_object_type type)
{
    const msgpack_object *value = required(map, key, type);
    return value ? to_python(value, true) : NULL;
}

static PyObject *read_extents(const struct answer *answer, const msgpack_object *tensor,
                              const char *key)
{
    const msgpack_object *list = required(tensor, key, MSGPACK_OBJECT_ARRAY);
    OWNED *extents = list ? to_python(list, true) : NULL;
    for (uint32_t d = 0; extents && d < list->via.array.size; d++)
        if (list->via.array.ptr[d].type != MSGPACK_OBJECT_POSITIVE_INTEGER)
            return PyObject_CallFunctionObjArgs(answer->words[READ_SYMBOLS], extents, NULL);
    return Py_XNewRef(extents);
}

static PyObject *read_meta(const struct answer *answer, const msgpack_object *tensor)
{
    OWNED *sizes = read_extents(answer, tensor, "size");
    OWNED *shape = sizes ? new_bare(&PyTuple_Type, answer->words[SIZE_CLASS], sizes) : NULL;
    OWNED *stride = shape ? read_extents(answer, tensor, "stride") : NULL;
    OWNED *name = stride ? read_member(tensor, "dtype", MSGPACK_OBJECT_STR) : NULL;
    OWNED *dtype = name ? PyObject_GetItem(answer->words[DTYPES], name) : NULL;
    OWNED *fields = dtype ? PyTuple_Pack(3, shape, stride, dtype) : NULL;
    return fields ? new_bare(&PyTuple_Type, answer->words[META_CLASS], fields) : NULL;
}

/* Borrowed. */
static PyObject *read_mesh(const struct answer *answer, const msgpack_object *tensor)
{
    const msgpack_object *index = member(tensor, "mesh");
    PyObject *known = PyList_GetItem(answer->meshes, index ? index->via.i64 : 0);
    return known ? PyTuple_GetItem(known, MESH_OBJECT) : NULL;
}

static bool is_text(const msgpack_object *object, PyObject *string)
{
    Py_ssize_t length;
    const char *text = string ? PyUnicode_AsUTF8AndSize(string, &length) : NULL;
    return text && object->type == MSGPACK_OBJECT_STR &&
           texts_equal((struct text){object->via.str.ptr, object->via.str.size},
                       (struct text){text, length});
}

static bool has_layout(const msgpack_object *tensor, PyObject *layout)
{
    const msgpack_object *list = member(tensor, "placements");
    PyObject *texts = PyTuple_GetItem(layout, LAYOUT_TEXTS);
    bool alike =
        list && list->type == MSGPACK_OBJECT_ARRAY && list->via.array.size == PyTuple_Size(texts);
    for (uint32_t m = 0; alike && m < list->via.array.size; m++)
        alike = is_text(&list->via.array.ptr[m], PyTuple_GetItem(texts, m));
    return alike;
}

/* Most outputs lie as an input does. */
static PyObject *read_layout(const struct answer *answer, const msgpack_object *tensor)
{
    enum { MOST_TRIED = 3 };
    for (Py_ssize_t i = 0; i < MOST_TRIED && i < PyList_Size(answer->layouts); i++)
        if (has_layout(tensor, PyList_GetItem(answer->layouts, i)))
            return Py_NewRef(PyList_GetItem(answer->layouts, i));
    OWNED *texts = read_member(tensor, "placements", MSGPACK_OBJECT_ARRAY);
    return texts ? PyObject_CallFunctionObjArgs(answer->words[LAYOUT_NAMED], texts, NULL) : NULL;
}

static PyObject *placements_of(const struct answer *answer, PyObject *layout)
{
    if (PyTuple_GetItem(layout, LAYOUT_NEEDS_ORIGINALS) == Py_True)
        return PyObject_CallFunctionObjArgs(answer->words[WITH_ORIGINALS], answer->originals,
                                            layout, NULL);
    return Py_XNewRef(PyTuple_GetItem(layout, LAYOUT_PLACEMENTS));
}

/* DTensorSpec's constructor would derive and check the shard order again, which is slow. */
static PyObject *read_spec(const struct answer *answer, const msgpack_object *tensor,
                           PyObject *meta)
{
    PyObject *mesh = meta ? read_mesh(answer, tensor) : NULL;
    OWNED *layout = mesh ? read_layout(answer, tensor) : NULL;
    OWNED *placements = layout ? placements_of(answer, layout) : NULL;
    if (!placements)
        return NULL;
    const msgpack_object *stated = member(tensor, "strided_as_order");
    bool as_order =
        PyTuple_GetItem(layout, LAYOUT_IS_STRIDED) == Py_True && (!stated || stated->via.boolean);
    PyObject *fields[SPEC_ATTRIBUTE_COUNT] = {
        [SPEC_MESH] = mesh,
        [SPEC_PLACEMENTS] = placements,
        [SPEC_META] = meta,
        [SPEC_ORDER] = as_order ? Py_None : PyTuple_GetItem(layout, LAYOUT_ORDER),
        [SPEC_STRIDED_AS_ORDER] = as_order ? Py_True : Py_False,
        [SPEC_HASH] = Py_None,
    };
    return new_with_fields(answer->words[SPEC_CLASS], SPEC_MESH, SPEC_ATTRIBUTE_COUNT, fields);
}

static PyObject *read_output(const struct answer *answer, const msgpack_object *output)
{
    if (output->type != MSGPACK_OBJECT_MAP)
        return Py_NewRef(Py_None);
    OWNED *meta = read_meta(answer, output);
    return read_spec(answer, output, meta);
}

static PyObject *read_outputs(const struct answer *answer, const msgpack_object *reply)
{
    const msgpack_object *outputs = required(reply, "outputs", MSGPACK_OBJECT_ARRAY);
    PyObject *specs = outputs ? PyTuple_New(outputs->via.array.size) : NULL;
    for (uint32_t i = 0; specs && i < outputs->via.array.size; i++) {
        PyObject *spec = read_output(answer, &outputs->via.array.ptr[i]);
        if (!spec || PyTuple_SetItem(specs, i, spec) < 0)
            Py_CLEAR(specs);
    }
    return specs;
}

/* Whether each input is to have the placements that it was sent with. Negative after a failure. */
static int all_stay(const struct answer *answer, const msgpack_object_array *inputs)
{
    for (uint32_t i = 0; i < inputs->size; i++) {
        PyObject *sent = PyList_GetItem(answer->layouts, i);
        if (!sent || !has_layout(&inputs->ptr[i], sent))
            return sent ? 0 : -1;
    }
    return 1;
}

static PyObject *read_inputs(const struct answer *answer, const msgpack_object *reply)
{
    const msgpack_object *inputs = required(reply, "inputs", MSGPACK_OBJECT_ARRAY);
    int stay = inputs ? all_stay(answer, &inputs->via.array) : -1;
    if (stay)
        return stay < 0 ? NULL : Py_NewRef(Py_None);
    PyObject *specs = PyList_New(inputs->via.array.size);
    for (uint32_t i = 0; specs && i < inputs->via.array.size; i++) {
        PyObject *sent = PyList_GetItem(answer->specs, i);
        OWNED *meta = sent ? PyObject_GetAttr(sent, attributes[SPEC_META]) : NULL;
        PyObject *spec = read_spec(answer, &inputs->via.array.ptr[i], meta);
        if (!spec || PyList_SetItem(specs, i, spec) < 0)
            Py_CLEAR(specs);
    }
    return specs;
}

static PyObject *read_reply(const struct answer *answer, const msgpack_object *reply)
{
    OWNED *inputs = read_inputs(answer, reply);
    OWNED *outputs = inputs ? read_outputs(answer, reply) : NULL;
    if (!outputs)
        return NULL;
    const msgpack_object *call = member(reply, "local_call");
    OWNED *local_call = call ? to_python(call, true) : Py_NewRef(Py_None);
    return local_call ? PyTuple_Pack(4, outputs, inputs, local_call,
                                     member(reply, "corrected") ? Py_True : Py_False)
                      : NULL;
}

PyObject *unpack_answer(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct answer answer;
    PyObject *vocabulary, *bytes;
    if (!PyArg_UnpackTuple(args, "unpack_answer", 6, 6, &vocabulary, &bytes, &answer.specs,
                           &answer.layouts, &answer.meshes, &answer.originals) ||
        !read_vocabulary(vocabulary, answer.words))
        return NULL;
    struct parsed reply;
    if (!parse_bytes(&reply, bytes))
        return NULL;
    PyObject *parts = read_reply(&answer, &reply.value);
    msgpack_zone_destroy(&reply.zone);
    return parts;
}
