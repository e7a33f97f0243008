#include "client/python/native/specs.h"

PyObject *attributes[ATTRIBUTE_COUNT];

bool intern_attributes(void)
{
    static const char *const names[ATTRIBUTE_COUNT] = {
        [SPEC_MESH] = "mesh",
        [SPEC_PLACEMENTS] = "placements",
        [SPEC_META] = "tensor_meta",
        [SPEC_ORDER] = "shard_order",
        [SPEC_STRIDED_AS_ORDER] = "use_strided_shard_as_shard_order",
        [SPEC_HASH] = "_hash",
        [SCHEMA_OP] = "op",
        [SCHEMA_ARGS] = "args_schema",
        [SCHEMA_KWARGS] = "kwargs_schema",
        [SCHEMA_INFO] = "schema_info",
        [INFO_MESH] = "compute_mesh",
        [INFO_SCHEMA] = "schema",
        [INFO_FLAT_ARGS] = "flat_args_schema",
        [INFO_LOCAL_ARGS] = "local_args",
        [INFO_LOCAL_KWARGS] = "local_kwargs",
        [INFO_TREE_SPEC] = "args_tree_spec",
        [INFO_SHARDING] = "output_sharding",
        [SHARDING_OUTPUT] = "output_spec",
        [SHARDING_SUGGESTION] = "redistribute_schema",
        [SHARDING_FOLLOWS_SUGGESTION] = "needs_redistribute",
        [SHARDING_REWRITES_VALUES] = "use_val_from_redistribute_schema",
        [GET_COORDINATE] = "get_coordinate",
        [FORCES_PLANNER] = "_FORCE_MIN_COST_REDISTRIBUTION_PLAN",
        [NEEDS_PYTREE] = "needs_pytree",
        [LOCAL_TENSOR] = "_local_tensor",
        [TENSOR_SPEC] = "_spec",
        [CALL_ARGS] = "args",
    };
    for (int i = 0; i < ATTRIBUTE_COUNT; i++) {
        attributes[i] = PyUnicode_InternFromString(names[i]);
        if (!attributes[i])
            return false;
    }
    return true;
}

bool read_vocabulary(PyObject *tuple, PyObject *words[WORD_COUNT])
{
    for (int i = 0; i < WORD_COUNT; i++) {
        words[i] = PyTuple_GetItem(tuple, i);
        if (!words[i])
            return false;
    }
    return true;
}

bool decline(PyObject *const words[WORD_COUNT], const char *reason)
{
    PyErr_SetString(words[DECLINED], reason);
    return false;
}

PyObject *new_bare(PyTypeObject *base, PyObject *class, PyObject *argument)
{
    OWNED *arguments = PyTuple_Pack(argument != NULL, argument);
    newfunc create = (newfunc)PyType_GetSlot(base, Py_tp_new);
    return arguments ? create((PyTypeObject *)class, arguments, NULL) : NULL;
}

PyObject *new_with_fields(PyObject *class, enum attribute first, int count,
                          PyObject *const values[])
{
    PyObject *object = new_bare(&PyBaseObject_Type, class, NULL);
    for (int i = 0; object && i < count; i++)
        if (PyObject_GenericSetAttr(object, attributes[first + i], values[i]) < 0)
            Py_CLEAR(object);
    return object;
}
