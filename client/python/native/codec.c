#include "client/python/native/codec.h"

#include "proto/frame.h"

static bool pack_integer(struct buffer *out, PyObject *object)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) {
        pack_int(out, value);
        return true;
    }
    pack_uint(out, PyLong_AsUnsignedLongLong(object));
    return !PyErr_Occurred();
}

static bool pack_unicode(struct buffer *out, PyObject *object)
{
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    if (!text)
        return false;
    msgpack_pack_str(PACKER(out), length);
    buffer_append(out, text, length);
    return true;
}

static void pack_complex(struct buffer *out, PyObject *object)
{
    pack_map(out, 1);
    pack_string(out, "complex");
    pack_array(out, 2);
    pack_double(out, PyComplex_RealAsDouble(object));
    pack_double(out, PyComplex_ImagAsDouble(object));
}

static bool pack_sequence(struct packing *packing, PyObject *object, Py_ssize_t count,
                          PyObject *(*item)(PyObject *, Py_ssize_t))
{
    pack_array(&packing->out, count);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!pack_object(packing, item(object, i)))
            return false;
    return true;
}

static bool pack_dict(struct packing *packing, PyObject *object)
{
    Py_ssize_t position = 0, left = PyDict_Size(object);
    pack_map(&packing->out, left);
    for (PyObject *key, *value; PyDict_Next(object, &position, &key, &value); left--) {
        if (!PyUnicode_Check(key)) {
            PyErr_Format(PyExc_TypeError, "the key %R is not a string", key);
            return false;
        }
        if (!pack_unicode(&packing->out, key) || !pack_object(packing, value))
            return false;
    }
    if (left)
        PyErr_SetString(PyExc_RuntimeError, "a dictionary changed size while it was packed");
    return !left;
}

bool pack_converted(struct packing *packing, PyObject *object)
{
    if (!packing->convert) {
        PyErr_Format(PyExc_TypeError, "the protocol has no form for %R", Py_TYPE(object));
        return false;
    }
    OWNED *converted = PyObject_CallFunctionObjArgs(packing->convert, object, NULL);
    return pack_object(packing, converted);
}

static bool pack_by_type(struct packing *packing, PyObject *object)
{
    struct buffer *out = &packing->out;
    unsigned long flags = PyType_GetFlags(Py_TYPE(object));
    if (flags & Py_TPFLAGS_LONG_SUBCLASS && !PyBool_Check(object))
        return pack_integer(out, object);
    if (flags & Py_TPFLAGS_UNICODE_SUBCLASS)
        return pack_unicode(out, object);
    if (flags & Py_TPFLAGS_TUPLE_SUBCLASS)
        return pack_sequence(packing, object, PyTuple_Size(object), PyTuple_GetItem);
    if (flags & Py_TPFLAGS_LIST_SUBCLASS)
        return pack_sequence(packing, object, PyList_Size(object), PyList_GetItem);
    if (flags & Py_TPFLAGS_DICT_SUBCLASS)
        return pack_dict(packing, object);

    if (flags & Py_TPFLAGS_BYTES_SUBCLASS)
        buffer_append(out, PyBytes_AsString(object), PyBytes_Size(object));
    else if (object == Py_None)
        pack_nil(out);
    else if (PyBool_Check(object))
        pack_bool(out, object == Py_True);
    else if (PyFloat_Check(object))
        pack_double(out, PyFloat_AsDouble(object));
    else if (PyComplex_Check(object))
        pack_complex(out, object);
    else
        return packing->pack_other(packing, object);
    return true;
}

bool pack_object(struct packing *packing, PyObject *object)
{
    if (!object)
        return false;
    /* Only stops a cycle: the protocol's own limit is the daemon's to report. */
    if (packing->level == 2 * MAX_FRAME_LEVELS) {
        PyErr_SetString(PyExc_ValueError, "the value is nested too deeply, or contains itself");
        return false;
    }
    /* `convert` may run any code, which could take the object from its container. */
    OWNED *held = Py_NewRef(object);
    packing->level++;
    bool packed = pack_by_type(packing, held);
    packing->level--;
    return packed;
}

PyObject *finish_packing(struct packing *packing, bool packed)
{
    struct buffer *out = &packing->out;
    PyObject *bytes = NULL;
    if (packed && out->failed)
        PyErr_NoMemory();
    else if (packed)
        bytes = PyBytes_FromStringAndSize(out->data, (Py_ssize_t)out->length);
    buffer_free(out);
    return bytes;
}

static PyObject *to_sequence(const msgpack_object_array *array, bool frozen)
{
    PyObject *sequence = frozen ? PyTuple_New(array->size) : PyList_New(array->size);
    for (uint32_t i = 0; sequence && i < array->size; i++) {
        PyObject *item = to_python(&array->ptr[i], frozen);
        if (!item || (frozen ? PyTuple_SetItem : PyList_SetItem)(sequence, i, item) < 0)
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *to_dict(const msgpack_object_map *map, bool frozen)
{
    PyObject *dict = PyDict_New();
    for (uint32_t i = 0; dict && i < map->size; i++) {
        PyObject *key = to_python(&map->ptr[i].key, frozen);
        PyObject *value = key ? to_python(&map->ptr[i].val, frozen) : NULL;
        if (!value || PyDict_SetItem(dict, key, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dict;
}

PyObject *to_python(const msgpack_object *value, bool frozen)
{
    switch (value->type) {
    case MSGPACK_OBJECT_NIL:
        return Py_NewRef(Py_None);
    case MSGPACK_OBJECT_BOOLEAN:
        return PyBool_FromLong(value->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return PyLong_FromUnsignedLongLong(value->via.u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return PyLong_FromLongLong(value->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return PyFloat_FromDouble(value->via.f64);
    case MSGPACK_OBJECT_STR:
        return PyUnicode_DecodeUTF8(value->via.str.ptr, value->via.str.size, "replace");
    case MSGPACK_OBJECT_ARRAY:
        return to_sequence(&value->via.array, frozen);
    case MSGPACK_OBJECT_MAP:
        return to_dict(&value->via.map, frozen);
    default:
        return PyErr_Format(PyExc_ValueError, "the protocol has no binary or extension values");
    }
}

bool parse_bytes(struct parsed *parsed, PyObject *bytes)
{
    /* A usual reply fits, and malloc() keeps blocks of this size at hand. */
    enum { ZONE_BYTES = 1000 };
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0)
        return false;
    if (!msgpack_zone_init(&parsed->zone, ZONE_BYTES))
        return PyErr_NoMemory();
    if (msgpack_unpack(data, size, NULL, &parsed->zone, &parsed->value) == MSGPACK_UNPACK_SUCCESS)
        return true;
    msgpack_zone_destroy(&parsed->zone);
    PyErr_SetString(PyExc_ValueError, "not one MessagePack value");
    return false;
}
