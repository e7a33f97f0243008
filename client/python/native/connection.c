#include "client/python/native/connection.h"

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

PyObject *open_connection(PyObject *Py_UNUSED(module), PyObject *args)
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

static enum shardprop_status receive(const struct connection *connection, double left_ms,
                                     struct shardprop_answer *answer)
{
    /* The embedded core has answered already; winning the GIL back can take milliseconds. */
    if (connection->embedded)
        return shardprop_receive(connection->handle, -1, answer);
    int timeout_ms = left_ms <= 0              ? 0
                     : left_ms < WAIT_SLICE_MS ? (int)ceil(left_ms)
                                               : WAIT_SLICE_MS;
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
    while ((status = receive(connection, left_ms, &answer)) == SHARDPROP_TIMEOUT) {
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

PyObject *exchange(PyObject *capsule, const char *method, struct text param, double seconds)
{
    const struct connection *connection = PyCapsule_GetPointer(capsule, CONNECTION);
    if (!connection)
        return NULL;
    uint32_t id;
    if (shardprop_send(connection->handle, method, param.at, param.length, &id) != SHARDPROP_OK)
        return raise_failure(connection);
    return await_answer(connection, seconds);
}

PyObject *call_method(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule;
    const char *method, *param;
    Py_ssize_t size;
    double seconds;
    if (!PyArg_ParseTuple(args, "Osy#d", &capsule, &method, &param, &size, &seconds))
        return NULL;
    return exchange(capsule, method, (struct text){param, size}, seconds);
}

PyObject *ask_candidates(PyObject *Py_UNUSED(module), PyObject *args)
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
