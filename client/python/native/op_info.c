/* Before each miss, DTensor parts a call's tensors into specs and local tensors, which in Python
 * takes as long as answering it. This does the calls whose tensors are all positional DTensors,
 * alone or in lists, and leaves the others to DTensor. */
#include "client/python/native/op_info.h"

#include "client/python/native/specs.h"

/* _op_info.Parts */
enum part {
    DTENSOR_CLASS,
    TENSOR_CLASS,
    OP_INFO_CLASS,
    SCHEMA_MAKER,
    SCHEMA_INFOS,
    SINGLE_DIM_SCHEMA_INFOS,
    TREE_SPEC_OF,
    STOCK,
};

#define PART(part) PyTuple_GetItem(parts, part)

PyObject *new_op_schema(PyObject *maker, PyObject *op, PyObject *args, PyObject *kwargs,
                        PyObject *info)
{
    enum { SCHEMA_CLASS, ADD_CACHE_KEY };
    OWNED *schema = new_with_fields(PyTuple_GetItem(maker, SCHEMA_CLASS), SCHEMA_OP, 4,
                                    (PyObject *[]){op, args, kwargs, info});
    OWNED *added =
        schema ? PyObject_CallFunctionObjArgs(PyTuple_GetItem(maker, ADD_CACHE_KEY), schema, NULL)
               : NULL;
    return added ? Py_NewRef(schema) : NULL;
}

static bool is_dtensor(PyObject *parts, PyObject *value)
{
    return Py_TYPE(value) == (PyTypeObject *)PART(DTENSOR_CLASS);
}

static bool is_tensor(PyObject *parts, PyObject *value)
{
    return PyType_IsSubtype(Py_TYPE(value), (PyTypeObject *)PART(TENSOR_CLASS));
}

/* Nobody can have registered these types as nodes of a pytree. */
static bool is_leaf(PyObject *parts, PyObject *value)
{
    return PyLong_CheckExact(value) || is_dtensor(parts, value) || PyFloat_CheckExact(value) ||
           PyBool_Check(value) || value == Py_None;
}

struct survey {
    bool is_usual;
    bool has_tensor_list;
    bool has_other_objects; /* such as a dtype */
};

static struct survey survey_call(PyObject *parts, PyObject *args, PyObject *kwargs)
{
    struct survey survey = {.is_usual = PyTuple_CheckExact(args) && PyDict_CheckExact(kwargs)};
    for (Py_ssize_t i = 0; survey.is_usual && i < PyTuple_Size(args); i++) {
        PyObject *arg = PyTuple_GetItem(args, i);
        if (PyList_CheckExact(arg)) {
            for (Py_ssize_t e = 0; e < PyList_Size(arg); e++) {
                survey.is_usual &= is_leaf(parts, PyList_GetItem(arg, e));
                survey.has_tensor_list |= is_dtensor(parts, PyList_GetItem(arg, e));
            }
        } else if (!is_leaf(parts, arg)) {
            survey.has_other_objects = true;
            survey.is_usual = !is_tensor(parts, arg) && !PyTuple_Check(arg) && !PyList_Check(arg);
        }
    }
    Py_ssize_t position = 0;
    for (PyObject *value; survey.is_usual && PyDict_Next(kwargs, &position, NULL, &value);)
        survey.is_usual = !is_tensor(parts, value);
    return survey;
}

/* The leaves of the arguments so far. */
struct leaves {
    PyObject *parts;
    PyObject *described, *local; /* lists, with a DTensor's spec and its local tensor */
    PyObject *first_spec;        /* borrowed */
};

/* Gives the value as the schema has it. */
static PyObject *add_leaf(struct leaves *leaves, PyObject *value)
{
    bool unwraps = is_dtensor(leaves->parts, value);
    OWNED *local = unwraps ? PyObject_GetAttr(value, attributes[LOCAL_TENSOR]) : Py_NewRef(value);
    OWNED *described =
        unwraps && local ? PyObject_GetAttr(value, attributes[TENSOR_SPEC]) : Py_XNewRef(local);
    if (!described || PyList_Append(leaves->local, local) < 0 ||
        PyList_Append(leaves->described, described) < 0)
        return NULL;
    if (unwraps && !leaves->first_spec)
        leaves->first_spec = described;
    return Py_NewRef(described);
}

static PyObject *add_list(struct leaves *leaves, PyObject *list)
{
    Py_ssize_t start = PyList_Size(leaves->described);
    for (Py_ssize_t e = 0; e < PyList_Size(list); e++) {
        OWNED *described = add_leaf(leaves, PyList_GetItem(list, e));
        if (!described)
            return NULL;
    }
    return PyList_GetSlice(leaves->described, start, PY_SSIZE_T_MAX);
}

static PyObject *add_args(struct leaves *leaves, PyObject *args, bool opens_lists)
{
    PyObject *described = PyTuple_New(PyTuple_Size(args));
    for (Py_ssize_t i = 0; described && i < PyTuple_Size(args); i++) {
        PyObject *arg = PyTuple_GetItem(args, i);
        PyObject *one =
            opens_lists && PyList_CheckExact(arg) ? add_list(leaves, arg) : add_leaf(leaves, arg);
        if (!one || PyTuple_SetItem(described, i, one) < 0)
            Py_CLEAR(described);
    }
    return described;
}

static PyObject *tree_spec_of(PyObject *parts, PyObject *args)
{
    OWNED *lengths = PyTuple_New(PyTuple_Size(args));
    for (Py_ssize_t i = 0; lengths && i < PyTuple_Size(args); i++) {
        PyObject *arg = PyTuple_GetItem(args, i);
        PyObject *length =
            PyList_CheckExact(arg) ? PyLong_FromSsize_t(PyList_Size(arg)) : Py_NewRef(Py_None);
        if (!length || PyTuple_SetItem(lengths, i, length) < 0)
            return NULL;
    }
    return lengths ? PyObject_CallObject(PART(TREE_SPEC_OF), lengths) : NULL;
}

/* The op's RuntimeSchemaInfo, or None. */
static PyObject *schema_info_of(PyObject *parts, PyObject *op)
{
    PyObject *info = PyDict_GetItemWithError(PART(SCHEMA_INFOS), op);
    if ((!info || info == Py_None) && !PyErr_Occurred())
        info = PyDict_GetItemWithError(PART(SINGLE_DIM_SCHEMA_INFOS), op);
    return PyErr_Occurred() ? NULL : Py_NewRef(info ? info : Py_None);
}

/* NULL with no exception if the call is not a usual one. */
static PyObject *usual_op_info(PyObject *parts, PyObject *op, PyObject *args, PyObject *kwargs)
{
    struct survey survey = survey_call(parts, args, kwargs);
    OWNED *info = survey.is_usual ? schema_info_of(parts, op) : NULL;
    if (!info)
        return NULL;
    OWNED *needs_pytree =
        info == Py_None ? Py_NewRef(Py_False) : PyObject_GetAttr(info, attributes[NEEDS_PYTREE]);
    bool opens_lists = survey.has_tensor_list || needs_pytree == Py_True;
    if (!needs_pytree || !PyBool_Check(needs_pytree) || (opens_lists && survey.has_other_objects))
        return NULL;

    OWNED *described = PyList_New(0), *local = PyList_New(0);
    struct leaves leaves = {parts, described, local, NULL};
    OWNED *schema_args = described && local ? add_args(&leaves, args, opens_lists) : NULL;
    if (!schema_args || !leaves.first_spec)
        return NULL;
    OWNED *schema_kwargs = PyDict_Copy(kwargs);
    OWNED *schema = schema_kwargs
                        ? new_op_schema(PART(SCHEMA_MAKER), op, schema_args, schema_kwargs, info)
                        : NULL;
    OWNED *mesh = schema ? PyObject_GetAttr(leaves.first_spec, attributes[SPEC_MESH]) : NULL;
    OWNED *local_args = mesh ? PyList_AsTuple(local) : NULL;
    OWNED *local_kwargs = local_args ? PyDict_Copy(kwargs) : NULL;
    if (!local_kwargs)
        return NULL;
    OWNED *tree_spec = opens_lists ? tree_spec_of(parts, args) : Py_NewRef(Py_None);
    PyObject *fields[] = {mesh, schema, described, local_args, local_kwargs, tree_spec, Py_None};
    return tree_spec ? new_with_fields(PART(OP_INFO_CLASS), INFO_MESH, 7, fields) : NULL;
}

static PyObject *unwrap_to_op_info(PyObject *parts, PyObject *call, PyObject *keywords)
{
    PyObject *op_info = PyTuple_Size(call) == 3 && !keywords
                            ? usual_op_info(parts, PyTuple_GetItem(call, 0),
                                            PyTuple_GetItem(call, 1), PyTuple_GetItem(call, 2))
                            : NULL;
    return op_info || PyErr_Occurred() ? op_info : PyObject_Call(PART(STOCK), call, keywords);
}

PyObject *make_unwrapper(PyObject *Py_UNUSED(module), PyObject *parts)
{
    static PyMethodDef definition = {"unwrap_to_op_info",
                                     (PyCFunction)(void (*)(void))unwrap_to_op_info,
                                     METH_VARARGS | METH_KEYWORDS, NULL};
    return PART(STOCK) ? PyCFunction_New(&definition, parts) : NULL;
}
