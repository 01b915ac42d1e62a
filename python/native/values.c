// Numbers, strings and containers are converted here. Names.encode and Names.decode do the rest.
#include "native.h"

#include <string.h>

typedef struct Block {
    struct Block *previous;
    size_t used, capacity; // in values
    rw_value values[];
} Block;

enum { BLOCK_VALUES = 256 };

const char *name_text(PyObject *string) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(string, &size);
    if (!text || strlen(text) == (size_t)size)
        return text;
    PyErr_Format(PyExc_ValueError, "the name %R has a null character", string);
    return NULL;
}

bool encoder_init(Encoder *encoder, PyObject *names) {
    *encoder = (Encoder){.names = names, .kept = PyList_New(0)};
    return encoder->kept != NULL;
}

void encoder_reset(Encoder *encoder) {
    Block *block = encoder->blocks;
    if (!block)
        return;
    block->used = 0;
    while (block->previous) {
        Block *full = block->previous;
        block->previous = full->previous;
        PyMem_Free(full);
    }
}

void encoder_clear(Encoder *encoder) {
    encoder_reset(encoder);
    PyMem_Free(encoder->blocks);
    identity_map_clear(&encoder->constants);
    Py_XDECREF(encoder->kept);
    *encoder = (Encoder){0};
}

void *encoder_allocate(Encoder *encoder, size_t size) {
    size_t count = (size + sizeof(rw_value) - 1) / sizeof(rw_value);
    Block *block = encoder->blocks;
    if (!block || count > block->capacity - block->used) {
        size_t capacity = count + BLOCK_VALUES;
        block = PyMem_Malloc(sizeof(Block) + capacity * sizeof(rw_value));
        if (!block)
            return PyErr_NoMemory();
        *block = (Block){.previous = encoder->blocks, .capacity = capacity};
        encoder->blocks = block;
    }
    block->used += count;
    return &block->values[block->used - count];
}

static const Identity *learn_constant(Encoder *encoder, PyObject *object) {
    PyObject *answer = PyObject_CallMethod(encoder->names, "encode", "(O)", object);
    if (!answer)
        return NULL;
    Identity entry = {.object = object};
    bool ok = PyArg_ParseTuple(answer, "Is", &entry.number, &entry.text) &&
              PyList_Append(encoder->kept, answer) == 0 &&
              PyList_Append(encoder->kept, object) == 0 &&
              identity_map_add(&encoder->constants, entry);
    Py_DECREF(answer);
    return ok ? identity_map_find(&encoder->constants, object) : NULL;
}

static bool encode_constant(Encoder *encoder, PyObject *object, rw_value *value) {
    const Identity *known = identity_map_find(&encoder->constants, object);
    if (!known)
        known = learn_constant(encoder, object);
    if (!known)
        return false;
    *value =
        (rw_value){(rw_kind)known->number, (uint32_t)strlen(known->text), {.text = known->text}};
    return true;
}

static bool encode_node(Encoder *encoder, const PyObject *node, rw_value *value) {
    const Identity *known = identity_map_find(encoder->nodes, node);
    if (!known) {
        encoder->met_later_node = true;
        PyErr_SetString(PyExc_ValueError, "a node reads one that is not before it in its graph");
        return false;
    }
    *value = (rw_value){.kind = RW_NODE, .as.node = known->number};
    return true;
}

static bool encode_integer(Encoder *encoder, PyObject *object, rw_value *value) {
    int overflow = 0;
    *value = (rw_value){RW_INT, 0, {.integer = PyLong_AsLongLongAndOverflow(object, &overflow)}};
    return !overflow || encode_constant(encoder, object, value);
}

static bool encode_string(Encoder *encoder, PyObject *object, rw_value *value) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text && !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
        return false;
    if (!text || size > INT32_MAX) { // it has a lone surrogate, or no count can hold its size
        PyErr_Clear();
        return encode_constant(encoder, object, value);
    }
    *value = (rw_value){RW_STRING, (uint32_t)size, {.text = text}};
    return true;
}

static rw_value *make_items(Encoder *encoder, rw_kind kind, Py_ssize_t count, rw_value *value) {
    if (count > INT32_MAX) {
        PyErr_SetString(PyExc_OverflowError, "an argument has too many items");
        return NULL;
    }
    rw_value *items = encoder_allocate(encoder, (size_t)count * sizeof(rw_value));
    *value = (rw_value){kind, (uint32_t)count, {.items = items}};
    return items;
}

static bool encode_sequence(Encoder *encoder, PyObject *object, rw_value *value) {
    bool is_list = PyList_Check(object);
    encoder->met_named_tuple |= !is_list && !PyTuple_CheckExact(object);
    Py_ssize_t count = Py_SIZE(object);
    rw_value *items = make_items(encoder, is_list ? RW_LIST : RW_TUPLE, count, value);
    if (!items)
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = is_list ? PyList_GetItem(object, i) : PyTuple_GetItem(object, i);
        if (!item || !encode(encoder, item, &items[i]))
            return false;
    }
    return true;
}

static bool encode_dict(Encoder *encoder, PyObject *object, rw_value *value) {
    rw_value *items = make_items(encoder, RW_DICT, 2 * PyDict_Size(object), value);
    if (!items)
        return false;
    PyObject *key = NULL;
    PyObject *item = NULL;
    Py_ssize_t position = 0;
    uint32_t count = 0;
    for (; count < value->count && PyDict_Next(object, &position, &key, &item); count += 2) {
        if (!encode(encoder, key, &items[count]) || !encode(encoder, item, &items[count + 1]))
            return false;
    }
    value->count = count;
    return true;
}

static bool encode_slice(Encoder *encoder, PyObject *object, rw_value *value) {
    static const char *const parts[] = {"start", "stop", "step"};
    rw_value *items = make_items(encoder, RW_SLICE, 3, value);
    bool ok = items != NULL;
    for (size_t i = 0; ok && i < 3; i++) {
        PyObject *part = PyObject_GetAttrString(object, parts[i]);
        ok = part && encode(encoder, part, &items[i]);
        Py_XDECREF(part);
    }
    return ok;
}

// Naming a constant runs Python code, during which a list or dict could lose the items that values
// borrow from. Those of an FX node cannot change, and are subclasses.
static PyObject *steady(Encoder *encoder, PyObject *object) {
    if (!PyList_CheckExact(object) && !PyDict_CheckExact(object))
        return object;
    PyObject *copy = PyList_Check(object) ? PySequence_List(object) : PyDict_Copy(object);
    bool ok = copy && PyList_Append(encoder->kept, copy) == 0;
    Py_XDECREF(copy);
    return ok ? copy : NULL;
}

static bool encode_compound(Encoder *encoder, PyObject *object, rw_value *value) {
    object = steady(encoder, object);
    if (!object)
        return false;
    if (PyList_Check(object) || PyTuple_Check(object))
        return encode_sequence(encoder, object, value);
    if (PyDict_Check(object))
        return encode_dict(encoder, object, value);
    if (PySlice_Check(object))
        return encode_slice(encoder, object, value);
    if (encoder->node_type && PyObject_TypeCheck(object, encoder->node_type))
        return encode_node(encoder, object, value);
    return encode_constant(encoder, object, value);
}

// Subclasses of numbers and strings, such as enums, are opaque: they would not come back the same.
bool encode(Encoder *encoder, PyObject *object, rw_value *value) {
    if (Py_TYPE(object) == encoder->node_type)
        return encode_node(encoder, object, value);
    if (PyLong_CheckExact(object))
        return encode_integer(encoder, object, value);
    if (PyUnicode_CheckExact(object))
        return encode_string(encoder, object, value);
    if (PyFloat_CheckExact(object)) {
        *value = (rw_value){.kind = RW_REAL, .as.real = PyFloat_AsDouble(object)};
    } else if (PyBool_Check(object)) {
        *value = (rw_value){.kind = RW_BOOL, .as.integer = object == Py_True};
    } else if (object == Py_None || object == Py_Ellipsis) {
        *value = (rw_value){.kind = object == Py_None ? RW_NONE : RW_ELLIPSIS};
    } else {
        if (Py_EnterRecursiveCall(" while reading an argument"))
            return false;
        bool ok = encode_compound(encoder, object, value);
        Py_LeaveRecursiveCall();
        return ok;
    }
    return true;
}

PyObject *decode_tuple(PyObject *names, PyObject *resolve, const rw_value *items, size_t count) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = decode(names, resolve, &items[i]);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *dict_of_pairs(PyObject *items) {
    PyObject *dict = PyDict_New();
    for (Py_ssize_t i = 0; dict && i + 1 < PyTuple_Size(items); i += 2) {
        if (PyDict_SetItem(dict, PyTuple_GetItem(items, i), PyTuple_GetItem(items, i + 1)) < 0)
            Py_CLEAR(dict);
    }
    return dict;
}

static PyObject *decode_container(PyObject *names, PyObject *resolve, const rw_value *value) {
    PyObject *items = decode_tuple(names, resolve, value->as.items, value->count);
    if (!items || value->kind == RW_TUPLE)
        return items;
    PyObject *container = NULL;
    if (value->kind == RW_LIST)
        container = PySequence_List(items);
    else if (value->kind == RW_SLICE)
        container = PyObject_CallObject((PyObject *)&PySlice_Type, items);
    else
        container = dict_of_pairs(items);
    Py_DECREF(items);
    return container;
}

PyObject *decode(PyObject *names, PyObject *resolve, const rw_value *value) {
    switch (value->kind) {
    case RW_NONE:
        return Py_NewRef(Py_None);
    case RW_ELLIPSIS:
        return Py_NewRef(Py_Ellipsis);
    case RW_BOOL:
        return PyBool_FromLong(value->as.integer != 0);
    case RW_INT:
        return PyLong_FromLongLong(value->as.integer);
    case RW_REAL:
        return PyFloat_FromDouble(value->as.real);
    case RW_STRING:
        return PyUnicode_FromStringAndSize(value->as.text, value->count);
    case RW_NODE:
        return PyObject_CallFunction(resolve, "I", value->as.node);
    case RW_LIST:
    case RW_TUPLE:
    case RW_SLICE:
    case RW_DICT:
        return decode_container(names, resolve, value);
    case RW_UNKNOWN:
        return PyObject_CallMethod(names, "decode", "is", value->kind, "");
    default:
        return PyObject_CallMethod(names, "decode", "is", value->kind, value->as.text);
    }
}
