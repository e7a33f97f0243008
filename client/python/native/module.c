/* MessagePack and libshardprop for Python. _native.pyi describes the functions. */
#include "client/python/native/specs.h"

#include "client/handle.h"
#include "client/python/native/candidates.h"

#include <math.h>

/* Python runs its signal handlers between waits of this length. */
enum { WAIT_SLICE_MS = 100 };

static const char CONNECTION[] = "shardprop.connection";

struct connection {
    struct shardprop *handle;
    bool embedded;
};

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

static void free_connection(struct connection *connection)
{
    shardprop_close(connection->handle);
    PyMem_Free(connection);
}

static void close_capsule(PyObject *capsule)
{
    free_connection(PyCapsule_GetPointer(capsule, CONNECTION));
}

static PyObject *raise_failure(const struct connection *connection)
{
    return PyErr_Format(PyExc_ConnectionError, "%s", shardprop_error(connection->handle));
}

static PyObject *open_connection(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path;
    Py_ssize_t length;
    int embedded;
    if (!PyArg_ParseTuple(args, "z#p", &path, &length, &embedded))
        return NULL;
    if (path && strlen(path) != (size_t)length)
        return PyErr_Format(PyExc_ValueError, "the socket's path holds a NUL");
    struct connection *connection = PyMem_Malloc(sizeof *connection);
    if (!connection)
        return PyErr_NoMemory();

    connection->embedded = embedded;
    PyThreadState *thread = PyEval_SaveThread();
    enum shardprop_status status = embedded ? shardprop_open_embedded(&connection->handle)
                                            : shardprop_open(&connection->handle, path);
    PyEval_RestoreThread(thread);

    PyObject *capsule = status == SHARDPROP_OK
                            ? PyCapsule_New(connection, CONNECTION, close_capsule)
                            : raise_failure(connection);
    if (!capsule)
        free_connection(connection);
    return capsule;
}

static enum shardprop_status receive(const struct connection *connection, int timeout_ms,
                                     struct shardprop_answer *answer)
{
    /* The embedded core answers in microseconds; winning the GIL back can take milliseconds. */
    if (connection->embedded)
        return shardprop_receive(connection->handle, timeout_ms, answer);
    PyThreadState *thread = PyEval_SaveThread();
    enum shardprop_status status = shardprop_receive(connection->handle, timeout_ms, answer);
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *await_answer(const struct connection *connection, double seconds)
{
    struct shardprop_answer answer;
    enum shardprop_status status;
    double left_ms = seconds * 1000;
    while ((status = receive(connection, (int)ceil(fmax(0, fmin(left_ms, WAIT_SLICE_MS))),
                             &answer)) == SHARDPROP_TIMEOUT) {
        left_ms -= WAIT_SLICE_MS;
        if (PyErr_CheckSignals() < 0)
            return NULL;
        if (left_ms <= 0)
            return PyErr_Format(PyExc_TimeoutError, "the daemon did not answer in time");
    }
    if (status != SHARDPROP_OK && status != SHARDPROP_REFUSED)
        return raise_failure(connection);
    OWNED *bytes = PyBytes_FromStringAndSize(answer.data, (Py_ssize_t)answer.size);
    return bytes ? PyTuple_Pack(2, status == SHARDPROP_OK ? Py_True : Py_False, bytes) : NULL;
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *method, *param;
    Py_ssize_t size;
    double seconds;
    if (!PyArg_ParseTuple(args, "Osy#d", &capsule, &method, &param, &size, &seconds))
        return NULL;
    const struct connection *connection = PyCapsule_GetPointer(capsule, CONNECTION);
    if (!connection)
        return NULL;
    uint32_t id;
    if (shardprop_send(connection->handle, method, param, size, &id) != SHARDPROP_OK)
        return raise_failure(connection);
    return await_answer(connection, seconds);
}

static PyObject *candidates(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *request;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "Oy#", &capsule, &request, &size))
        return NULL;
    const struct connection *connection = PyCapsule_GetPointer(capsule, CONNECTION);
    if (!connection)
        return NULL;
    if (!connection->embedded)
        return PyErr_Format(PyExc_ValueError, "only the embedded rules list candidates");
    return list_candidates(&connection->handle->responder, (struct text){request, size});
}

static PyMethodDef functions[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_O, NULL},
    {"connect", open_connection, METH_VARARGS, NULL},
    {"call", call, METH_VARARGS, NULL},
    {"candidates", candidates, METH_VARARGS, NULL},
    {"pack_question", pack_question, METH_VARARGS, NULL},
    {"unpack_answer", unpack_answer, METH_VARARGS, NULL},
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
