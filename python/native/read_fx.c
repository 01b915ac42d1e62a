// Copies an FX graph into the engine, in one walk that reads no type.
//
// This is most of the cost of a pass in which nothing fires, so Python code runs only for an input
// or attribute, and once for each distinct target or constant object.
#include "native.h"

#include <string.h>
#include <structmember.h>

// The attributes and keys of meta that are read of a node. Each is interned once for a walk.
typedef enum FxName {
    FX_NEXT,
    FX_OP,
    FX_TARGET,
    FX_ARGS,
    FX_KWARGS,
    FX_META,
    FX_VAL,
    FX_EXAMPLE_VALUE,
    FX_UNBACKED_BINDINGS,
    FX_INPUT_FLAGS,
    FX_NAME,
    FX_LIFTED,
    FX_COUNT,
} FxName;

static const char *const fx_name_texts[FX_COUNT] = {
    "_next",
    "op",
    "target",
    "_args",
    "_kwargs",
    "meta",
    "val",
    "example_value",
    "unbacked_bindings",
    "input_flags",
    "name",
    "rewright_lifted",
};

static const char *const form_names[] = {
    [RW_INPUT] = "placeholder",  [RW_ATTRIBUTE] = "get_attr", [RW_FUNCTION] = "call_function",
    [RW_METHOD] = "call_method", [RW_MODULE] = "call_module", [RW_OUTPUT] = "output",
};

// The first names are attributes that PyTorch declares as members of a node's struct.
enum { MEMBER_COUNT = FX_META + 1 };
enum { CACHE_LINE = 64, NODE_BYTES = 192 };

typedef struct FxReader {
    EngineCall *call;
    Encoder encoder;
    PyObject *order;
    bool in_full;
    PyObject *scalar_types;
    PyObject *fx_names[FX_COUNT];
    size_t offsets[MEMBER_COUNT]; // of each in a node, or 0 if it is no plain member
    IdentityMap forms;            // by a node's `op`
    IdentityMap targets; // each one's name, and 1 if it is an op, whose schema tells its result
} FxReader;

// One graph while it is read.
typedef struct Copy {
    rw_graph *graph;
    PyObject *nodes;
    PyObject *nested; // the set of attributes whose graphs have been added
    IdentityMap numbers;
} Copy;

// The attributes of a node, in the order of their names in FxName.
typedef struct Parts {
    PyObject *op, *target, *args, *kwargs;
} Parts;

static bool read_graph(FxReader *reader, PyObject *source, rw_graph *graph, PyObject *nodes);

static bool keep(FxReader *reader, PyObject *object) {
    return PyList_Append(reader->encoder.kept, object) == 0;
}

// Borrowed. NULL, with no exception, unless the attribute is a member of the node, and is set.
static PyObject *member(const FxReader *reader, const PyObject *node, FxName name) {
    if (Py_TYPE(node) != reader->encoder.node_type || !reader->offsets[name])
        return NULL;
    return *(PyObject *const *)((const char *)node + reader->offsets[name]);
}

static PyObject *attribute(const FxReader *reader, PyObject *node, FxName name) {
    PyObject *found = member(reader, node, name);
    if (!found)
        return PyObject_GetAttr(node, reader->fx_names[name]);
    Py_INCREF(found);
    return found;
}

static bool read_form(FxReader *reader, PyObject *op, rw_form *form) {
    const Identity *known = identity_map_find(&reader->forms, op);
    if (known) {
        *form = (rw_form)known->number;
        return true;
    }
    for (*form = RW_INPUT; *form <= RW_OUTPUT && PyUnicode_Check(op); (*form)++) {
        if (PyUnicode_CompareWithASCIIString(op, form_names[*form]) == 0)
            return keep(reader, op) &&
                   identity_map_add(&reader->forms, (Identity){.object = op, .number = *form});
    }
    PyErr_Format(PyExc_ValueError, "a node has the unknown op %R", op);
    return false;
}

static const Identity *read_function(FxReader *reader, PyObject *function) {
    const Identity *known = identity_map_find(&reader->targets, function);
    if (known)
        return known;
    PyObject *name = PyObject_CallMethod(reader->encoder.names, "target", "(O)", function);
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    bool ok = text && keep(reader, name) && keep(reader, function) &&
              identity_map_add(&reader->targets, (Identity){function, text, !!strstr(text, "::")});
    Py_XDECREF(name);
    return ok ? identity_map_find(&reader->targets, function) : NULL;
}

static bool read_keywords(Encoder *encoder, PyObject *kwargs, rw_value *values, rw_call *call) {
    const char **keywords =
        (const char **)encoder_allocate(encoder, call->keyword_count * sizeof(const char *));
    call->keywords = keywords;
    PyObject *key = NULL;
    PyObject *item = NULL;
    Py_ssize_t position = 0;
    for (uint32_t i = 0; keywords && i < call->keyword_count; i++) {
        if (!PyDict_Next(kwargs, &position, &key, &item)) {
            PyErr_SetString(PyExc_RuntimeError, "a node's keywords changed while it was read");
            return false;
        }
        keywords[i] = name_text(key);
        if (!keywords[i] || !encode(encoder, item, &values[i]))
            return false;
    }
    return keywords != NULL;
}

static bool read_arguments(Encoder *encoder, const Parts *parts, rw_call *call) {
    Py_ssize_t positional = PyTuple_Size(parts->args);
    Py_ssize_t named = PyDict_Size(parts->kwargs);
    if (positional < 0 || named < 0)
        return false;
    encoder_reset(encoder);
    rw_value *values = encoder_allocate(encoder, (size_t)(positional + named) * sizeof(rw_value));
    if (!values)
        return false;
    call->arguments = values;
    call->count = (uint32_t)(positional + named);
    call->keyword_count = (uint32_t)named;
    for (Py_ssize_t i = 0; i < positional; i++) {
        if (!encode(encoder, PyTuple_GetItem(parts->args, i), &values[i]))
            return false;
    }
    return !named || read_keywords(encoder, parts->kwargs, values + positional, call);
}

// 1 or 0; or -1, with an exception.
static int holds_number(const FxReader *reader, PyObject *meta) {
    PyObject *value = PyDict_GetItem(meta, reader->fx_names[FX_VAL]);
    if (!value)
        value = PyDict_GetItem(meta, reader->fx_names[FX_EXAMPLE_VALUE]);
    if (!value)
        return 0;
    PyObject *type = PyObject_Type(value);
    int found = PySet_Contains(reader->scalar_types, type);
    Py_DECREF(type);
    return found;
}

static bool binds_symbols(const FxReader *reader, PyObject *meta) {
    PyObject *bindings = PyDict_GetItem(meta, reader->fx_names[FX_UNBACKED_BINDINGS]);
    return bindings && PyDict_Check(bindings) && PyDict_Size(bindings) > 0;
}

static bool read_meta(const FxReader *reader, PyObject *node, bool may_be_number, unsigned *flags) {
    PyObject *meta = attribute(reader, node, FX_META);
    if (!meta)
        return false;
    int is_number = may_be_number ? holds_number(reader, meta) : 0;
    if (is_number > 0)
        *flags |= RW_SCALAR;
    if (is_number >= 0 && binds_symbols(reader, meta))
        *flags |= RW_PINNED;
    Py_DECREF(meta);
    return is_number >= 0;
}

static bool read_input_flags(FxReader *reader, PyObject *node, unsigned *flags) {
    PyObject *answer = PyObject_CallMethodObjArgs(reader->call->host,
                                                  reader->fx_names[FX_INPUT_FLAGS], node, NULL);
    if (!answer)
        return false;
    *flags |= (unsigned)PyLong_AsUnsignedLong(answer);
    Py_DECREF(answer);
    return !PyErr_Occurred();
}

// The attribute that an earlier pipeline made an input from.
static bool read_lifted(FxReader *reader, PyObject *node, const char **target) {
    PyObject *meta = attribute(reader, node, FX_META);
    PyObject *path = meta ? PyDict_GetItem(meta, reader->fx_names[FX_LIFTED]) : NULL;
    if (path && keep(reader, path))
        *target = name_text(path);
    Py_XDECREF(meta);
    return meta && (!path || *target);
}

static bool add_nested(FxReader *reader, Copy *copy, PyObject *source, const char *name) {
    rw_graph *graph = rw_graph_add_nested(reader->call->context, copy->graph, name);
    PyObject *nodes = graph ? PyList_New(0) : NULL;
    bool ok = nodes && read_graph(reader, source, graph, nodes);
    Py_XDECREF(nodes);
    return ok;
}

static bool read_nested(FxReader *reader, Copy *copy, PyObject *node, PyObject *name) {
    int seen = PySet_Contains(copy->nested, name);
    if (seen)
        return seen > 0;
    PyObject *source = PyObject_CallMethod(reader->call->host, "nested_graph", "(O)", node);
    bool ok = source && PySet_Add(copy->nested, name) == 0 &&
              (source == Py_None ||
               add_nested(reader, copy, source, PyUnicode_AsUTF8AndSize(name, NULL)));
    Py_XDECREF(source);
    return ok;
}

static bool read_call(FxReader *reader, PyObject *node, const Parts *parts, rw_call *call,
                      unsigned *flags) {
    bool has_schema = false;
    if (!read_form(reader, parts->op, &call->form))
        return false;
    if (call->form == RW_FUNCTION) {
        const Identity *function = read_function(reader, parts->target);
        if (!function)
            return false;
        call->target = function->text;
        has_schema = function->number;
    } else if (call->form != RW_INPUT && call->form != RW_OUTPUT) {
        call->target = name_text(parts->target);
        if (!call->target)
            return false;
    }
    if ((!has_schema || reader->in_full) &&
        !read_meta(reader, node, !has_schema && call->form != RW_OUTPUT, flags))
        return false;
    return call->form <= RW_ATTRIBUTE || read_arguments(&reader->encoder, parts, call);
}

static bool read_name(FxReader *reader, PyObject *node, const char **text) {
    PyObject *name = PyObject_GetAttr(node, reader->fx_names[FX_NAME]);
    *text = name && keep(reader, name) ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    Py_XDECREF(name);
    return *text != NULL;
}

static bool add_node(FxReader *reader, Copy *copy, PyObject *node, const Parts *parts) {
    rw_call call = {0};
    unsigned flags = 0;
    reader->encoder.nodes = &copy->numbers;
    if (!read_call(reader, node, parts, &call, &flags))
        return false;
    if (call.form <= RW_ATTRIBUTE && !read_input_flags(reader, node, &flags))
        return false;
    if (call.form == RW_INPUT && reader->in_full && !read_lifted(reader, node, &call.target))
        return false;
    if (call.form == RW_ATTRIBUTE && !read_nested(reader, copy, node, parts->target))
        return false;
    const char *name = NULL;
    if (reader->in_full && !read_name(reader, node, &name))
        return false;
    rw_node number = rw_graph_add(reader->call->context, copy->graph, &call, name, NULL, flags);
    return number && PyList_Append(copy->nodes, node) == 0 &&
           identity_map_add(&copy->numbers, (Identity){.object = node, .number = number});
}

static bool read_node(FxReader *reader, Copy *copy, PyObject *node) {
    Parts parts = {0};
    PyObject **members[] = {&parts.op, &parts.target, &parts.args, &parts.kwargs};
    size_t count = sizeof members / sizeof *members;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        *members[i] = attribute(reader, node, (FxName)(FX_OP + i));
        ok = *members[i] != NULL;
    }
    ok = ok && add_node(reader, copy, node, &parts);
    for (size_t i = 0; i < count; i++)
        Py_XDECREF(*members[i]);
    return ok;
}

// Most of the time would go in waiting for memory. So a node is fetched three turns ahead, its
// arguments two, and their items one. GCC drops a call of a function that only prefetches.
__attribute__((always_inline)) static inline void prefetch_ahead(const FxReader *reader,
                                                                 const PyObject *next) {
    PyObject *args = member(reader, next, FX_ARGS);
    for (Py_ssize_t i = 0; args && PyTuple_CheckExact(args) && i < Py_SIZE(args); i++)
        __builtin_prefetch(PyTuple_GetItem(args, i));
    const PyObject *second = member(reader, next, FX_NEXT);
    if (!second)
        return;
    __builtin_prefetch(member(reader, second, FX_ARGS));
    __builtin_prefetch(member(reader, second, FX_KWARGS));
    const char *third = (const char *)member(reader, second, FX_NEXT);
    for (size_t at = 0; third && at < NODE_BYTES; at += CACHE_LINE)
        __builtin_prefetch(third + at);
}

static bool read_as_listed(FxReader *reader, Copy *copy, PyObject *source) {
    PyObject *root = PyObject_GetAttrString(source, "_root");
    PyObject *node = root ? attribute(reader, root, FX_NEXT) : NULL;
    while (node && node != root) {
        PyObject *next = attribute(reader, node, FX_NEXT);
        if (next)
            prefetch_ahead(reader, next);
        if (next && !read_node(reader, copy, node))
            Py_CLEAR(next);
        Py_DECREF(node);
        node = next;
    }
    bool ok = node != NULL;
    Py_XDECREF(node);
    Py_XDECREF(root);
    return ok;
}

static bool read_in_order(FxReader *reader, Copy *copy, PyObject *source) {
    PyObject *nodes = PyObject_CallFunctionObjArgs(reader->order, source, NULL);
    bool ok = nodes && PyList_Size(nodes) >= 0;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(nodes); i++)
        ok = read_node(reader, copy, PyList_GetItem(nodes, i));
    Py_XDECREF(nodes);
    return ok;
}

static bool reserve_numbers(Copy *copy, PyObject *source) {
    PyObject *nodes = PyObject_GetAttrString(source, "nodes");
    Py_ssize_t count = nodes ? PyObject_Size(nodes) : -1;
    Py_XDECREF(nodes);
    return count >= 0 && identity_map_reserve(&copy->numbers, (size_t)count);
}

static bool read_graph(FxReader *reader, PyObject *source, rw_graph *graph, PyObject *nodes) {
    Copy copy = {.graph = graph, .nodes = nodes, .nested = PySet_New(NULL)};
    bool ok = copy.nested && reserve_numbers(&copy, source) &&
              (reader->order == Py_None ? read_as_listed : read_in_order)(reader, &copy, source);
    reader->encoder.nodes = NULL;
    identity_map_clear(&copy.numbers);
    Py_XDECREF(copy.nested);
    return ok;
}

// The reader's `kept` list owns the result.
static PyObject *kept(FxReader *reader, PyObject *object) {
    bool ok = object && keep(reader, object);
    Py_XDECREF(object);
    return ok ? object : NULL;
}

static size_t member_offset(PyTypeObject *type, const char *name) {
    for (; type; type = PyType_GetSlot(type, Py_tp_base)) {
        const PyMemberDef *at = PyType_GetSlot(type, Py_tp_members);
        for (; at && at->name; at++) {
            if ((at->type == T_OBJECT || at->type == T_OBJECT_EX) && strcmp(at->name, name) == 0)
                return (size_t)at->offset;
        }
    }
    return 0;
}

static bool find_members(FxReader *reader) {
    PyTypeObject *type = reader->encoder.node_type;
    for (size_t i = 0; i < MEMBER_COUNT; i++) {
        PyObject *descriptor = PyObject_GetAttr((PyObject *)type, reader->fx_names[i]);
        if (!descriptor && !PyErr_ExceptionMatches(PyExc_AttributeError))
            return false;
        PyErr_Clear();
        if (descriptor && Py_TYPE(descriptor) == &PyMemberDescr_Type)
            reader->offsets[i] = member_offset(type, fx_name_texts[i]);
        Py_XDECREF(descriptor);
    }
    return true;
}

static bool prepare(FxReader *reader, PyObject *names) {
    if (!encoder_init(&reader->encoder, names))
        return false;
    for (size_t i = 0; i < FX_COUNT; i++) {
        reader->fx_names[i] = kept(reader, PyUnicode_InternFromString(fx_name_texts[i]));
        if (!reader->fx_names[i])
            return false;
    }
    reader->scalar_types = kept(reader, PyObject_GetAttrString(names, "scalar_types"));
    if (reader->scalar_types)
        reader->encoder.node_type =
            (PyTypeObject *)kept(reader, PyObject_GetAttrString(names, "node_type"));
    return reader->encoder.node_type && find_members(reader);
}

ReadStatus read_fx(Mirror *mirror, EngineCall *call, PyObject *graph, PyObject *order) {
    FxReader reader = {.call = call, .order = order, .in_full = mirror->in_full};
    ReadStatus status = READ_DONE;
    if (!prepare(&reader, mirror->names) ||
        !read_graph(&reader, graph, mirror->graph, mirror->nodes))
        status = reader.encoder.met_later_node ? READ_UNSORTED : READ_FAILED;
    mirror->has_named_tuples = reader.encoder.met_named_tuple;
    identity_map_clear(&reader.forms);
    identity_map_clear(&reader.targets);
    encoder_clear(&reader.encoder);
    return status;
}
