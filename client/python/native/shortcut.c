/* The usual miss, from DTensor's OpSchema to its OutputSharding. Between a trainer's kernels the
 * caches are cold, and each Python frame costs as much as a warm rule. Anything unusual goes to the
 * general function in Python, with the reply if there is one. */
#include "client/python/native/shortcut.h"

#include "client/python/native/connection.h"
#include "client/python/native/op_info.h"
#include "client/python/native/specs.h"

/* _shortcut.Parts */
enum part {
    VOCABULARY,
    USUAL_OPS,
    SINGLE_DIM_STRATEGIES,
    MESH_STRATEGIES,
    PLANNER_GLOBALS,
    GET_DEFAULT_DTYPE,
    MORE_KEYS,
    IDLE_CONNECTIONS,
    TIMEOUT,
    SHARDING_CLASS,
    SHARDING_OF,
    SCHEMA_MAKER,
    COMPILES_ON_ONE_RANK,
    COUNTS_ADDRESS,
    IS_EMBEDDED,
    COUNT_MISSES,
    GENERAL,
};

/* _report.Counts */
struct counts {
    int64_t served, embedded, calls_in_stock;
};

/* _strategies.UsualOp */
enum { OP_STRATEGY, OP_NAME, OP_RELEASE, OP_RETURNS_TENSOR };

#define PART(part) PyTuple_GetItem(parts, part)

static struct counts *counts_in(PyObject *parts)
{
    return PyLong_AsVoidPtr(PART(COUNTS_ADDRESS));
}

static bool forces_planner(PyObject *parts)
{
    OWNED *value = PyObject_GetAttr(PART(PLANNER_GLOBALS), attributes[FORCES_PLANNER]);
    return !value || PyObject_IsTrue(value);
}

/* Borrowed. NULL unless DTensor would decide the op as it ships, as Strategies.check() tells. */
static PyObject *usual_op(PyObject *parts, PyObject *schema)
{
    OWNED *op = PyObject_GetAttr(schema, attributes[SCHEMA_OP]);
    OWNED *address = op ? PyLong_FromVoidPtr(op) : NULL;
    PyObject *usual = address ? PyDict_GetItemWithError(PART(USUAL_OPS), address) : NULL;
    if (!usual || forces_planner(parts) || counts_in(parts)->calls_in_stock)
        return NULL;
    PyObject *strategy = PyDict_GetItemWithError(PART(SINGLE_DIM_STRATEGIES), op);
    if (!strategy && !PyErr_Occurred())
        strategy = PyDict_GetItemWithError(PART(MESH_STRATEGIES), op);
    return strategy == PyTuple_GetItem(usual, OP_STRATEGY) ? usual : NULL;
}

static PyObject *question_of(PyObject *parts, PyObject *usual, PyObject *schema)
{
    OWNED *args = PyObject_GetAttr(schema, attributes[SCHEMA_ARGS]);
    OWNED *kwargs = args ? PyObject_GetAttr(schema, attributes[SCHEMA_KWARGS]) : NULL;
    OWNED *dtype = kwargs ? PyObject_CallNoArgs(PART(GET_DEFAULT_DTYPE)) : NULL;
    OWNED *arguments = dtype ? PyTuple_Pack(7, PART(VOCABULARY), PyTuple_GetItem(usual, OP_NAME),
                                            PyTuple_GetItem(usual, OP_RELEASE), args, kwargs, dtype,
                                            PART(MORE_KEYS))
                             : NULL;
    return arguments ? pack_question(NULL, arguments) : NULL;
}

/* Lends an idle connection as Connections.call_packed() does. Gives what `call` gives or the
 * OSError that it raises, or None if there is no connection. */
static PyObject *outcome_of(PyObject *parts, PyObject *request)
{
    PyObject *idle = PART(IDLE_CONNECTIONS);
    Py_ssize_t count = PyList_Size(idle);
    if (count <= 0)
        return Py_NewRef(Py_None);
    OWNED *connection = Py_NewRef(PyList_GetItem(idle, count - 1));
    if (PyList_SetSlice(idle, count - 1, count, NULL) < 0)
        return NULL;
    struct text bytes = {PyBytes_AsString(request), PyBytes_Size(request)};
    OWNED *outcome = exchange(connection, "propagate", bytes, PyFloat_AsDouble(PART(TIMEOUT)));
    if (outcome)
        return PyList_Append(idle, connection) < 0 ? NULL : Py_NewRef(outcome);
    if (!PyErr_ExceptionMatches(PyExc_OSError))
        return NULL;
    OWNED *type = NULL, *traceback = NULL;
    PyObject *error;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    return error;
}

/* Whether it keeps the op, and holds for a rank that knows its coordinate. */
static bool is_usual_local_call(PyObject *parts, PyObject *usual, PyObject *local_call)
{
    PyObject *name = PyDict_GetItem(local_call, attributes[SCHEMA_OP]);
    if (!name || PyUnicode_Compare(name, PyTuple_GetItem(usual, OP_NAME)))
        return false;
    OWNED *on_one_rank = PyObject_CallNoArgs(PART(COMPILES_ON_ONE_RANK));
    return on_one_rank == Py_False;
}

/* As _suggestion.with_local_call() for such a call. */
static PyObject *with_local_call(PyObject *parts, PyObject *schema, PyObject *local_call)
{
    PyObject *rewritten = PyDict_GetItem(local_call, attributes[CALL_ARGS]);
    OWNED *op = rewritten ? PyObject_GetAttr(schema, attributes[SCHEMA_OP]) : NULL;
    OWNED *given = op ? PyObject_GetAttr(schema, attributes[SCHEMA_ARGS]) : NULL;
    OWNED *kwargs = given ? PyObject_GetAttr(schema, attributes[SCHEMA_KWARGS]) : NULL;
    OWNED *args = kwargs ? PyTuple_New(PyTuple_Size(rewritten)) : NULL;
    for (Py_ssize_t i = 0; args && i < PyTuple_Size(args); i++) {
        PyObject *arg = PyTuple_GetItem(rewritten, i);
        if (!PyLong_CheckExact(arg) && !PyTuple_CheckExact(arg))
            arg = PyTuple_GetItem(given, i);
        if (!arg || PyTuple_SetItem(args, i, Py_NewRef(arg)) < 0)
            return NULL;
    }
    return args ? new_op_schema(PART(SCHEMA_MAKER), op, args, kwargs, Py_None) : NULL;
}

/* NULL, with or without an exception, if it is not DTensor's own answer. */
static PyObject *sharding_of(PyObject *parts, PyObject *usual, PyObject *schema, PyObject *question,
                             PyObject *reply)
{
    PyObject *specs = PyTuple_GetItem(question, QUESTION_SPECS);
    OWNED *originals = PyDict_New();
    OWNED *arguments = originals
                           ? PyTuple_Pack(6, PART(VOCABULARY), reply, specs,
                                          PyTuple_GetItem(question, QUESTION_LAYOUTS),
                                          PyTuple_GetItem(question, QUESTION_MESHES), originals)
                           : NULL;
    OWNED *answer = arguments ? unpack_answer(NULL, arguments) : NULL;
    if (!answer || PyTuple_GetItem(answer, ANSWER_IS_CORRECTED) == Py_True)
        return NULL;
    PyObject *outputs = PyTuple_GetItem(answer, ANSWER_OUTPUTS);
    PyObject *inputs = PyTuple_GetItem(answer, ANSWER_INPUTS);
    PyObject *local_call = PyTuple_GetItem(answer, ANSWER_LOCAL_CALL);
    bool rewrites = local_call != Py_None;
    if (inputs != Py_None || PyTuple_GetItem(usual, OP_RETURNS_TENSOR) != Py_True ||
        (rewrites && !is_usual_local_call(parts, usual, local_call)))
        return PyErr_Occurred() ? NULL
                                : PyObject_CallFunctionObjArgs(PART(SHARDING_OF), schema, specs,
                                                               outputs, inputs, local_call, NULL);
    OWNED *suggestion = rewrites ? with_local_call(parts, schema, local_call) : Py_NewRef(Py_None);
    PyObject *flag = rewrites ? Py_True : Py_False;
    PyObject *fields[] = {PyTuple_GetItem(outputs, 0), suggestion, flag, flag};
    return suggestion ? new_with_fields(PART(SHARDING_CLASS), SHARDING_OUTPUT, 4, fields) : NULL;
}

static bool count_served(PyObject *parts)
{
    enum { BATCH = 16 };
    static _Thread_local unsigned misses;
    struct counts *counts = counts_in(parts);
    counts->served++;
    counts->embedded += PART(IS_EMBEDDED) == Py_True;
    if (++misses % BATCH)
        return true;
    OWNED *counted = PyObject_CallFunction(PART(COUNT_MISSES), "i", BATCH);
    return counted;
}

static PyObject *go_the_general_way(PyObject *parts, PyObject *schema, PyObject *outcome)
{
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL;
    PyErr_Clear(); /* It will meet the same trouble, and knows what to do. */
    return PyObject_CallFunctionObjArgs(PART(GENERAL), schema, outcome, NULL);
}

static PyObject *answer_miss(PyObject *parts, PyObject *schema)
{
    OWNED *usual = Py_XNewRef(usual_op(parts, schema));
    OWNED *question = usual ? question_of(parts, usual, schema) : NULL;
    if (!question || PyTuple_GetItem(question, QUESTION_HAS_ORIGINALS) == Py_True)
        return go_the_general_way(parts, schema, Py_None);
    OWNED *outcome = outcome_of(parts, PyTuple_GetItem(question, QUESTION_REQUEST));
    if (!outcome)
        return NULL;
    bool is_reply = PyTuple_Check(outcome) && PyTuple_GetItem(outcome, 0) == Py_True;
    OWNED *sharding =
        is_reply ? sharding_of(parts, usual, schema, question, PyTuple_GetItem(outcome, 1)) : NULL;
    if (!sharding)
        return go_the_general_way(parts, schema, outcome);
    return count_served(parts) ? Py_NewRef(sharding) : NULL;
}

PyObject *make_shortcut(PyObject *Py_UNUSED(module), PyObject *parts)
{
    static PyMethodDef definition = {"answer_miss", answer_miss, METH_O, NULL};
    return PyTuple_GetItem(parts, GENERAL) ? PyCFunction_New(&definition, parts) : NULL;
}
