/* MessagePack and libshardprop for Python. _native.pyi describes the functions. */
#include "client/python/native/specs.h"

#include "client/python/native/connection.h"
#include "client/python/native/op_info.h"
#include "client/python/native/shortcut.h"
#include "client/shardprop.h"

static PyObject *pack(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object, *convert = NULL;
    if (!PyArg_UnpackTuple(args, "pack", 1, 2, &object, &convert))
        return NULL;
    struct packing packing = {.pack_other = pack_converted, .convert = convert};
    return finish_packing(&packing, pack_object(&packing, object));
}

static PyObject *unpack(PyObject *Py_UNUSED(module), PyObject *bytes)
{
    struct parsed parsed;
    if (!parse_bytes(&parsed, bytes))
        return NULL;
    /* Before Python 3.12, a graph's many new maps would set off collections of the whole heap. */
    bool collects = PyGC_Disable();
    PyObject *object = to_python(&parsed.value, false);
    if (collects)
        PyGC_Enable();
    msgpack_zone_destroy(&parsed.zone);
    return object;
}

static PyMethodDef functions[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_O, NULL},
    {"connect", open_connection, METH_VARARGS, NULL},
    {"call", call_method, METH_VARARGS, NULL},
    {"candidates", ask_candidates, METH_VARARGS, NULL},
    {"pack_question", pack_question, METH_VARARGS, NULL},
    {"unpack_answer", unpack_answer, METH_VARARGS, NULL},
    {"shortcut", make_shortcut, METH_O, NULL},
    {"unwrapper", make_unwrapper, METH_O, NULL},
    {0},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "shardprop._native",
    .m_methods = functions,
};

SHARDPROP_API PyObject *PyInit__native(void)
{
    PyObject *module = intern_attributes() ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddStringConstant(module, "VERSION", SHARDPROP_VERSION) < 0)
        Py_CLEAR(module);
    return module;
}
