/* Packs the arguments of DTensor's OpSchema as a sharded request. */
#include "client/python/native/specs.h"

#include "core/meta/bounds.h"

struct question {
    struct packing packing; /* first, so that pack_spec() finds the rest */
    PyObject *words[WORD_COUNT];
    PyObject *specs, *layouts; /* lists with an entry for each tensor */
    PyObject *meshes;          /* a list with a KnownMesh for each distinct one */
    bool has_originals;
};

/* table[key], or else learn(key, object). Takes over the reference to `key`, which may be NULL. */
static PyObject *recall(PyObject *table, PyObject *learn, PyObject *new_key, PyObject *object)
{
    OWNED *key = new_key;
    PyObject *known = key ? PyDict_GetItemWithError(table, key) : NULL;
    if (known || PyErr_Occurred())
        return Py_XNewRef(known);
    return PyObject_CallFunctionObjArgs(learn, key, object, NULL);
}

/* Hashing a placement is slow, and a plan puts the same few objects into ever new tuples. */
static PyObject *layout_of(const struct question *question, PyObject *placements)
{
    PyObject *addresses[MAX_MESH_DIMS];
    Py_ssize_t count = PyTuple_Size(placements);
    if (count > MAX_MESH_DIMS) {
        decline(question->words, "limit");
        return NULL;
    }
    for (Py_ssize_t i = 0; i < count; i++)
        addresses[i] = PyTuple_GetItem(placements, i);
    PyObject *key = PyBytes_FromStringAndSize((char *)addresses, count * (int)sizeof(PyObject *));
    return recall(question->words[KNOWN_LAYOUTS], question->words[LEARN_LAYOUT], key, placements);
}

/* Numbers the distinct meshes in order of appearance. Negative after a failure. */
static Py_ssize_t mesh_index(const struct question *question, PyObject *mesh)
{
    OWNED *known = recall(question->words[KNOWN_MESHES], question->words[LEARN_MESH],
                          PyLong_FromVoidPtr(mesh), mesh);
    if (!known)
        return -1;
    PyObject *group = PyTuple_GetItem(known, MESH_GROUP);
    Py_ssize_t count = PyList_Size(question->meshes);
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyTuple_GetItem(PyList_GetItem(question->meshes, i), MESH_GROUP) == group)
            return i;
    return PyList_Append(question->meshes, known) < 0 ? -1 : count;
}

static bool pack_member(struct question *question, const char *key, PyObject *value)
{
    pack_string(&question->packing.out, key);
    return pack_object(&question->packing, value);
}

static bool pack_dtype(struct question *question, const char *key, PyObject *dtype)
{
    OWNED *name = dtype ? PyObject_GetItem(question->words[DTYPE_NAMES], dtype) : NULL;
    return pack_member(question, key, name);
}

static bool pack_tensor(struct question *question, PyObject *const fields[], PyObject *layout)
{
    bool strided = PyTuple_GetItem(layout, LAYOUT_IS_STRIDED) == Py_True;
    int as_order = strided ? PyObject_IsTrue(fields[SPEC_STRIDED_AS_ORDER]) : false;
    if (as_order < 0)
        return false;
    PyObject *usual_order = as_order ? Py_None : PyTuple_GetItem(layout, LAYOUT_ORDER);
    int usual = PyObject_RichCompareBool(fields[SPEC_ORDER], usual_order, Py_EQ);
    if (usual <= 0)
        return usual == 0 && decline(question->words, "non-default shard order");
    Py_ssize_t mesh = mesh_index(question, fields[SPEC_MESH]);
    if (mesh < 0)
        return false;

    question->has_originals |= PyTuple_GetItem(layout, LAYOUT_NEEDS_ORIGINALS) == Py_True;

    struct buffer *out = &question->packing.out;
    PyObject *meta = fields[SPEC_META];
    pack_map(out, 4 + (strided && !as_order) + (mesh > 0));
    if (!pack_member(question, "size", PyTuple_GetItem(meta, META_SHAPE)) ||
        !pack_member(question, "stride", PyTuple_GetItem(meta, META_STRIDE)) ||
        !pack_dtype(question, "dtype", PyTuple_GetItem(meta, META_DTYPE)) ||
        !pack_member(question, "placements", PyTuple_GetItem(layout, LAYOUT_TEXTS)))
        return false;
    if (mesh > 0) {
        pack_string(out, "mesh");
        pack_int(out, mesh);
    }
    return !strided || as_order || pack_member(question, "strided_as_order", Py_False);
}

static bool pack_fields(struct question *question, PyObject *spec, PyObject *const fields[])
{
    if (Py_TYPE(fields[SPEC_META]) != (PyTypeObject *)question->words[META_CLASS] ||
        !PyTuple_Check(fields[SPEC_PLACEMENTS]))
        return pack_converted(&question->packing, spec);
    OWNED *layout = layout_of(question, fields[SPEC_PLACEMENTS]);
    return layout && pack_tensor(question, fields, layout) &&
           PyList_Append(question->specs, spec) == 0 &&
           PyList_Append(question->layouts, layout) == 0;
}

static bool pack_spec(struct packing *packing, PyObject *spec)
{
    struct question *question = (struct question *)packing;
    if (Py_TYPE(spec) != (PyTypeObject *)question->words[SPEC_CLASS])
        return pack_converted(packing, spec);
    PyObject *fields[SPEC_HASH];
    int count = 0;
    while (count < SPEC_HASH && (fields[count] = PyObject_GetAttr(spec, attributes[count])))
        count++;
    bool packed = count == SPEC_HASH && pack_fields(question, spec, fields);
    while (count)
        Py_DECREF(fields[--count]);
    return packed;
}

static bool pack_mesh(struct question *question, PyObject *known)
{
    /* LocalTensorMode replaces the method, to give other coordinates. */
    PyObject *mesh = PyTuple_GetItem(known, MESH_REAL);
    OWNED *method = PyObject_GetAttr((PyObject *)Py_TYPE(mesh), attributes[GET_COORDINATE]);
    if (method == PyTuple_GetItem(known, MESH_GET_COORDINATE))
        return pack_object(&question->packing, PyTuple_GetItem(known, MESH_PACKED));
    OWNED *coordinate = method ? PyObject_CallFunctionObjArgs(method, mesh, NULL) : NULL;
    if (coordinate == Py_None)
        return decline(question->words, "this rank is outside the mesh");
    pack_map(&question->packing.out, 4);
    return coordinate && pack_member(question, "shape", PyTuple_GetItem(known, MESH_SHAPE)) &&
           pack_member(question, "device", PyTuple_GetItem(known, MESH_DEVICE)) &&
           pack_member(question, "devices_per_host",
                       PyTuple_GetItem(known, MESH_DEVICES_PER_HOST)) &&
           pack_member(question, "coordinate", coordinate);
}

static bool pack_meshes(struct question *question)
{
    Py_ssize_t count = PyList_Size(question->meshes);
    pack_string(&question->packing.out, "meshes");
    pack_array(&question->packing.out, count);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!pack_mesh(question, PyList_GetItem(question->meshes, i)))
            return false;
    return true;
}

PyObject *pack_question(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct question question = {.packing.pack_other = pack_spec};
    PyObject *vocabulary, *op, *release, *op_args, *op_kwargs, *default_dtype, *more_keys;
    if (!PyArg_UnpackTuple(args, "pack_question", 7, 7, &vocabulary, &op, &release, &op_args,
                           &op_kwargs, &default_dtype, &more_keys) ||
        !read_vocabulary(vocabulary, question.words))
        return NULL;
    question.packing.convert = question.words[PLAIN_VALUE];
    OWNED *specs = question.specs = PyList_New(0);
    OWNED *layouts = question.layouts = PyList_New(0);
    OWNED *meshes = question.meshes = PyList_New(0);
    if (!specs || !layouts || !meshes)
        return NULL;

    struct buffer *out = &question.packing.out;
    bool has_kwargs = PyDict_Size(op_kwargs);
    pack_map(out, 5 + has_kwargs + PyDict_Size(more_keys));
    bool packed = pack_member(&question, "op", op) && pack_member(&question, "args", op_args) &&
                  (!has_kwargs || pack_member(&question, "kwargs", op_kwargs)) &&
                  pack_meshes(&question) && pack_member(&question, "torch", release) &&
                  pack_dtype(&question, "default_dtype", default_dtype);
    /* These come last, since packing the arguments may add to their values. */
    Py_ssize_t position = 0;
    for (PyObject *key, *value; packed && PyDict_Next(more_keys, &position, &key, &value);)
        packed = pack_object(&question.packing, key) && pack_object(&question.packing, value);
    OWNED *request = finish_packing(&question.packing, packed);
    PyObject *has_originals = question.has_originals ? Py_True : Py_False;
    return request ? PyTuple_Pack(5, request, specs, layouts, meshes, has_originals) : NULL;
}
