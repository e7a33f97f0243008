/* DTensor's specs to a request, and a reply to DTensor's specs: the part of a miss that is done for
 * each tensor. Nothing links against PyTorch. Its classes, and the code for all that is rare, come
 * from shardprop.torch in tuples whose fields are listed here. */
#pragma once

#include "client/python/native/codec.h"

/* _sharding.VOCABULARY */
enum word {
    SPEC_CLASS,
    META_CLASS,
    SIZE_CLASS,
    DTYPES,
    DTYPE_NAMES,
    KNOWN_LAYOUTS,
    LEARN_LAYOUT,
    LAYOUT_NAMED,
    WITH_ORIGINALS,
    KNOWN_MESHES,
    LEARN_MESH,
    DECLINED,
    PLAIN_VALUE,
    READ_SYMBOLS,
    WORD_COUNT,
};

/* _placements.Layout */
enum { LAYOUT_PLACEMENTS, LAYOUT_TEXTS, LAYOUT_ORDER, LAYOUT_IS_STRIDED, LAYOUT_NEEDS_ORIGINALS };

/* _meshes.KnownMesh */
enum {
    MESH_OBJECT,
    MESH_REAL,
    MESH_GROUP,
    MESH_SHAPE,
    MESH_DEVICE,
    MESH_DEVICES_PER_HOST,
    MESH_GET_COORDINATE,
    MESH_PACKED
};

/* DTensor's TensorMeta */
enum { META_SHAPE, META_STRIDE, META_DTYPE };

/* The fields of DTensorSpec, OpSchema, OpInfo and OutputSharding, each in the order of its
 * constructor, and then other attributes. */
enum attribute {
    SPEC_MESH,
    SPEC_PLACEMENTS,
    SPEC_META,
    SPEC_ORDER,
    SPEC_STRIDED_AS_ORDER,
    SPEC_HASH,
    SPEC_ATTRIBUTE_COUNT,

    SCHEMA_OP = SPEC_ATTRIBUTE_COUNT,
    SCHEMA_ARGS,
    SCHEMA_KWARGS,
    SCHEMA_INFO,

    INFO_MESH,
    INFO_SCHEMA,
    INFO_FLAT_ARGS,
    INFO_LOCAL_ARGS,
    INFO_LOCAL_KWARGS,
    INFO_TREE_SPEC,
    INFO_SHARDING,

    SHARDING_OUTPUT,
    SHARDING_SUGGESTION,
    SHARDING_FOLLOWS_SUGGESTION,
    SHARDING_REWRITES_VALUES,

    GET_COORDINATE,
    FORCES_PLANNER,
    NEEDS_PYTREE,
    LOCAL_TENSOR,
    TENSOR_SPEC,
    CALL_ARGS,
    ATTRIBUTE_COUNT,
};

extern PyObject *attributes[ATTRIBUTE_COUNT];

bool intern_attributes(void);

/* Borrows each word of the tuple. */
bool read_vocabulary(PyObject *tuple, PyObject *words[WORD_COUNT]);

/* base.__new__(class, argument), where `argument` may be NULL. It runs no constructor. */
PyObject *new_bare(PyTypeObject *base, PyObject *class, PyObject *argument);

/* An instance whose `count` attributes from `first` on have these values. It runs neither the
 * class's constructor nor its __setattr__. */
PyObject *new_with_fields(PyObject *class, enum attribute first, int count,
                          PyObject *const values[]);

/* Leaves the call to DTensor. Returns false. */
bool decline(PyObject *const words[WORD_COUNT], const char *reason);

/* _native.pyi describes them, and what they give. */
enum {
    QUESTION_REQUEST,
    QUESTION_SPECS,
    QUESTION_LAYOUTS,
    QUESTION_MESHES,
    QUESTION_HAS_ORIGINALS
};
enum { ANSWER_OUTPUTS, ANSWER_INPUTS, ANSWER_LOCAL_CALL, ANSWER_IS_CORRECTED };
PyObject *pack_question(PyObject *module, PyObject *args);
PyObject *unpack_answer(PyObject *module, PyObject *args);
