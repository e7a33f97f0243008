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
        [GET_COORDINATE] = "get_coordinate",
        [SCHEMA_OP] = "op",
        [SCHEMA_ARGS] = "args_schema",
        [SCHEMA_KWARGS] = "kwargs_schema",
        [FORCES_PLANNER] = "_FORCE_MIN_COST_REDISTRIBUTION_PLAN",
        [OUTPUT_SPEC] = "output_spec",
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
